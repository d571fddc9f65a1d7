"""Eight compartments whose embeddings start afresh at intervals, as in Chen et al. (2023)."""

from compart_jax.config import ConfigDict, default

# Each divides its scale's steps, so that a run ends just before a reset.
EVERY = {"smoke": 10, "toy": 1000, "laptop": 1000, "colab": 1000, "paper": 1000}


def get_config(scale: str = "paper") -> ConfigDict:
    config = default(scale)
    config.compartments = 8
    config.active_forgetting.every = EVERY[scale]
    return config
