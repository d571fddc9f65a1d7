"""Eight compartments, with translation sequences and weight decay."""

from compart_jax.config import ConfigDict, default


def get_config(scale: str = "paper") -> ConfigDict:
    config = default(scale)
    config.compartments = 8
    config.translation.ratio = 0.75
    config.optimizer.weight_decay = 0.1
    if scale == "toy":
        config.train.steps = 12_000  # Some seeds are still merging at the usual length.
    return config
