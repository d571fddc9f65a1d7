"""Eight compartments, with half of the sequences showing one text in two of them."""

from compart_jax.config import ConfigDict, default


def get_config(scale: str = "paper") -> ConfigDict:
    config = default(scale)
    config.compartments = 8
    config.translation.ratio = 0.5
    return config
