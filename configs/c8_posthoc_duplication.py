"""A trained `baseline` run, copied into eight compartments and trained on. Run `baseline` first."""

from compart_jax.config import ConfigDict, default

STEPS = {"smoke": 10, "toy": 1250, "laptop": 1000, "colab": 1500, "paper": 30_000}


def get_config(scale: str = "paper") -> ConfigDict:
    config = default(scale)
    config.compartments = 8
    config.init.weights = f"runs/baseline-{scale}"
    config.init.duplicate = True
    config.train.steps = STEPS[scale]
    return config
