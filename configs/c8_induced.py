"""Eight ciphers of disjoint documents, tied by a map that is found from their text alone. See docs/cure.md."""

from compart_jax.config import ConfigDict, default


def get_config(scale: str = "paper") -> ConfigDict:
    config = default(scale)
    config.compartments = 8
    config.vocab.permute = True
    config.data.documents = "disjoint"
    config.induced.tie = True
    return config
