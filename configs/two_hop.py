"""Facts of two hops between clone languages, with both hops in one language or one in each. See docs/ladder.md."""

from compart_jax.config import ConfigDict, load, override

BY_SCALE = {
    "smoke": {"facts.count": 64, "facts.doses": (0, 1), "train.steps": 40},
    "toy": {"facts.count": 1024, "facts.doses": (0, 96), "train.steps": 3000, "data.documents": "any"},
    "laptop": {"facts.count": 512, "facts.doses": (0, 100), "train.steps": 3000},
}


def get_config(scale: str = "paper") -> ConfigDict:
    config = load(f"clone_facts:{scale}", {"name": "run", "facts.source": "two_hop", "facts.doses": (0, 200)})
    config.optimizer.weight_decay = 0.6  # With less, the teachers are learnt by heart and little composes.
    return override(config, BY_SCALE.get(scale, {}))
