"""Two real languages, half and half, from a folder of pairs: --config.data.pairs=DIR. See docs/languages.md.

The two share a vocabulary; --config.vocab.offset=true gives each its own. To add facts in English and German:
--config.facts.source=fictive --config.facts.written_in=en,de
"""

from compart_jax.config import ConfigDict, load, override

BY_SCALE = {
    # Nothing to prepare: the generated language stands in for the second.
    "smoke": {"data.pairs": "generated"},
    # Statements in other scripts take several times the tokens.
    "laptop": {"facts.count": 256, "facts.doses": (0, 10, 40, 200), "facts.background": 0},
}


def get_config(scale: str = "paper") -> ConfigDict:
    config = load(f"clone_facts:{scale}", {"name": "run", "facts.source": "", "data.pairs": "data/pairs"})
    config.data.documents = "any"
    config.vocab.offset = False
    # A language that is trained alone is also read halfway, where it has seen as many of its own tokens.
    config.optimizer.schedule = "constant"
    return override(config, BY_SCALE.get(scale, {}))
