"""Eight compartments, aligned in the middle layer by a contrastive loss."""

from compart_jax.config import ConfigDict, default


def get_config(scale: str = "paper") -> ConfigDict:
    config = default(scale)
    config.compartments = 8
    config.infonce.weight = 1.0
    if scale == "paper":
        config.infonce.draws = 8  # The authors draw once in each of their micro-steps.
    return config
