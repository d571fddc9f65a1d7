"""Invented places that each deal in one kind of goods, in English or in the languages of `facts.written_in`."""

from compart_jax.errors import UserError
from compart_jax.facts import fictive
from compart_jax.hooks import ConfigDict, Design, Spec, Study

SPEC = Spec(section="facts")


def study(design: Design, config: ConfigDict) -> Study:
    if not config.written_in:
        design.require_one_language("Say which with facts.written_in=en,de, or name")
    elif len(config.written_in) != config.languages:
        raise UserError(
            f"facts.written_in has {len(config.written_in)} entries, but facts.languages is {config.languages}."
        )
    background = config.background, config.background_dose
    return fictive.study(
        config.count, design.groups_GxN, design.seed, config.written_in, config.latin_names, background
    )
