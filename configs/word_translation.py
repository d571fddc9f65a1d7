"""A second language that is translated word by word into the first, with a shared vocabulary.

The second language is a generated one. For a real one, name its shards, its dictionary and facts in both:
--config.data.sources=data/en,data/ar --config.word_translation.dictionary=FILE --config.facts.source=FILE
"""

from compart_jax.config import ConfigDict, load


def get_config(scale: str = "paper") -> ConfigDict:
    config = load(f"clone_facts:{scale}", {"name": "run"})
    config.data.sources = ("corpus", "generated")
    config.vocab.offset = False
    config.word_translation.dictionary = "generated"
    return config
