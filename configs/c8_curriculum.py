"""Eight compartments, of which the first trains alone for a while."""

from compart_jax.config import ConfigDict, default

STEPS_ALONE = {"smoke": 10, "toy": 1250, "laptop": 1000, "colab": 1500, "paper": 250_000}


def get_config(scale: str = "paper") -> ConfigDict:
    config = default(scale)
    config.compartments = 8
    config.curriculum.steps = STEPS_ALONE[scale]
    return config
