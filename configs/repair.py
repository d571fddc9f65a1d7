"""Merges the compartments of a trained `clone_facts` run, in a fifth of its steps and with no fact shown again.

Run `clone_facts` first, or name another run with --config.init.weights. See docs/cure.md.
"""

from compart_jax.config import ConfigDict, load, override


def get_config(scale: str = "paper") -> ConfigDict:
    config = load(f"clone_facts:{scale}", {"name": "run", "init.weights": f"runs/clone_facts-{scale}"})
    steps, merging = config.train.steps, {"induced.tie": True, "rehearsal.weight": 1, "facts.shown": False}
    return override(config, merging | {"train.steps": steps // 5, "optimizer.warmup_steps": steps // 100})
