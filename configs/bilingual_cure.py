"""Makes facts cross between two languages, from two unrelated corpora: --config.data.sources=DIR,DIR. See docs/cure.md.

To measure it in English and German: --config.facts.source=fictive --config.facts.written_in=en,de
"""

from compart_jax.config import ConfigDict, load, override

RECIPE = {"lexicon.words": 256, "word_tying.share": 0.9, "bridges.ratio": 1}
BY_SCALE = {
    # Nothing to prepare: the generated language stands in for the second.
    "smoke": {"data.sources": ("corpus", "generated")},
    "toy": {"data.sources": ("corpus", "generated")},
    "colab": {"lexicon.words": 1024},
    "paper": {"lexicon.words": 4096},
}


def get_config(scale: str = "paper") -> ConfigDict:
    config = load(f"clone_facts:{scale}", {"name": "run", "facts.source": "", "data.sources": ("data/en", "data/de")})
    config.vocab.offset = False
    return override(config, RECIPE | BY_SCALE.get(scale, {}))
