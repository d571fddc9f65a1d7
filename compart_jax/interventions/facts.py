"""Gives some sequences of each batch to facts, so that each is seen exactly as often as its dose.

Facts are data, so the keys `facts.*` belong to the config's core, and this file needs no `SPEC`.
"""

import functools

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


class FactsAlone(Intervention):
    """Fills every sequence with facts, in a new order in each pass over them."""

    runs_last = True

    def __init__(self, setting: Setting, fact_rows: FactRows) -> None:
        super().__init__(setting)
        self._fact_rows, seed = fact_rows, setting.config.facts.seed
        self._order = functools.lru_cache(2)(lambda epoch: draws.permutation(seed, f"pass {epoch}", fact_rows.count))

    def rows(self, rows: Rows, step: int, numbers: np.ndarray) -> Rows:
        config = self.setting.config
        epochs, within = np.divmod(step * config.train.batch_size + numbers, self._fact_rows.count)
        indices = [self._order(epoch)[index] for epoch, index in zip(epochs.tolist(), within.tolist(), strict=True)]
        packed, languages = self._fact_rows.at(np.array(indices))
        tokens = np.where(packed == UNFILLED, self.setting.data.end_of_document or 0, packed)
        compartments = np.repeat(languages[:, None] % config.compartments, tokens.shape[1], axis=1)
        return Rows(tokens.astype(np.int32), compartments.astype(np.int32))


def intervention(setting: Setting) -> Intervention | None:
    config, study, tokenizer = setting.config, setting.data.study, setting.data.tokenizer
    if not (study and tokenizer and config.train.steps):
        return None
    alone = config.facts.source == "biographies" and not config.biographies.other_text
    return (FactsAlone if alone else Facts)(
        setting, FactRows(study, tokenizer, config.facts.seed, config.model.context)
    )
