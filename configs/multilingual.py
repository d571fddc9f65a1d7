"""English and Chinese, half and half. Name your own two with --config.data.sources=FOLDER,FOLDER.

compartmented  as it stands: the second language has ids of its own
shared         --config.vocab.offset=false
first only     --config.vocab.offset=false --config.data.weights=1,0
"""

from compart_jax.config import ConfigDict, default, override

WIKIPEDIA = {"data.sources": ("data/wikipedia-en", "data/wikipedia-zh"), "data.vocab_size": 151_936}
BY_SCALE = {
    # Nothing to prepare: noise stands in for the second language.
    "smoke": {"data.sources": ("corpus", "unigram")},
    "toy": {"data.sources": ("corpus", "unigram")},
    "laptop": {"data.sources": ("data/en", "data/zh"), "train.steps": 1000},
    "colab": WIKIPEDIA | {"model.size": "4-64", "model.context": 128, "train.batch_size": 32, "train.steps": 3000},
    "paper": WIKIPEDIA
    | {"model.size": "12-256", "model.context": 512, "train.batch_size": 256, "train.steps": 12_000}
    | {"optimizer.learning_rate": 3e-4, "eval.rows": 1024, "checkpoint.every": 1000},
}


def get_config(scale: str = "paper") -> ConfigDict:
    config = override(default(scale), BY_SCALE[scale])
    config.compartments = 2
    # With no vector to name the language, the three conditions differ in their ids and their data alone.
    config.model.compartment_vectors = False
    config.optimizer.schedule = "cosine"
    return config
