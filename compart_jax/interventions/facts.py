"""Gives some sequences of each batch to facts, so that each is seen exactly as often as its dose.

Facts are data, so the keys `facts.*` belong to the config's core, and this file needs no `SPEC`.
"""

import numpy as np

from compart_jax import draws
from compart_jax.errors import UserError
from compart_jax.facts.packing import UNFILLED, FactRows
from compart_jax.hooks import Intervention, Rows, Setting


class Facts(Intervention):
    # A fact in a mixed or translated sequence would be seen in two languages.
    runs_last = True

    def __init__(self, setting: Setting, fact_rows: FactRows) -> None:
        super().__init__(setting)
        self._fact_rows, train = fact_rows, setting.config.train
        if fact_rows.count > train.steps * train.batch_size:
            raise UserError(
                f"The doses of these facts fill {fact_rows.count:,} rows, and the run has only "
                f"{train.steps * train.batch_size:,}. Lower facts.doses or facts.count, or raise train.steps "
                f"to at least {-(-fact_rows.count // train.batch_size):,}."
            )

    def rows(self, rows: Rows, step: int, numbers: np.ndarray) -> Rows:
        config = self.setting.config
        first, stop = (at * self._fact_rows.count // config.train.steps for at in (step, step + 1))
        ranks = draws.permutation(config.facts.seed, f"fact rows {step}", config.train.batch_size)[numbers]
        chosen = np.flatnonzero(ranks < stop - first)
        indices = first + ranks[chosen]
        packed, languages = self._fact_rows.at(indices)
        tokens, compartments = (each.copy() for each in rows)
        for language in np.unique(languages).tolist():
            compartment, own = language % config.compartments, languages == language
            text = self.setting.data.sources[compartment].rows("after facts", indices[own])
            tokens[chosen[own]] = np.where(packed[own] == UNFILLED, text, packed[own])
            compartments[chosen[own]] = compartment
        return Rows(tokens, compartments)


def intervention(setting: Setting) -> Intervention | None:
    config, study, tokenizer = setting.config, setting.data.study, setting.data.tokenizer
    if not (study and tokenizer and config.train.steps):
        return None
    return Facts(setting, FactRows(study, tokenizer, config.facts.seed, config.model.context))
