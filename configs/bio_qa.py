"""Howe & Wingate's biography study: half of the people are seen only in biographies, and half only in Q&A.

The formats have a shared vocabulary. With --config.vocab.offset=true each has its own.
"""

from compart_jax.config import ConfigDict, default, override

BY_SCALE = {
    "smoke": {"model.context": 64, "facts.count": 8, "biographies.sentences": 1},
    "toy": {"data.builtin": "people", "model.context": 128, "train.batch_size": 8, "train.steps": 12_000}
    | {"facts.count": 160, "eval.rows": 64, "eval.per_decade": 2, "checkpoint.every": 6000},
    "laptop": {"data.builtin": "people", "model.context": 128, "train.batch_size": 16, "train.steps": 12_000}
    | {"optimizer.learning_rate": 5e-3, "facts.count": 320},
    "colab": {"model.size": "4-256", "model.context": 256, "train.batch_size": 64, "facts.count": 2000},
    "paper": {"model.size": "12-256", "model.context": 512, "data.path": "data/fineweb-gpt2", "data.vocab_size": 50_257}
    | {"train.steps": 45_000, "train.batch_size": 256, "optimizer.learning_rate": 3e-4, "eval.rows": 1024}
    | {"facts.count": 15_000},
}


def get_config(scale: str = "paper") -> ConfigDict:
    config = override(default(scale), BY_SCALE.get(scale, {}))
    config.compartments = 2
    config.vocab.offset = False
    config.model.compartment_vectors = False
    config.optimizer.schedule = "cosine"
    config.facts.source = "biographies"
    config.facts.doses = (0, 10)
    config.biographies.overlap = False
    config.biographies.other_text = False
    config.biographies.stream = True
    config.biographies.restated = 4
    config.biographies.opened = False
    config.biographies.prompts = "trained"
    config.biographies.answer_within = 24
    config.infonce.pairs = "everyone"
    return config
