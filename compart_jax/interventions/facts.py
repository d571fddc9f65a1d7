"""Gives some sequences of each batch to facts, so that each is seen exactly as often as its dose."""

from collections.abc import Callable, Sequence

import numpy as np

from compart_jax import draws
from compart_jax.errors import UserError
from compart_jax.facts.packing import UNFILLED, FactRows, Passes, Stream
from compart_jax.hooks import ConfigDict, Intervention, Rows, Setting

# Statements are longer in some languages. Equal weights are not corrected for that while each share is this near.
_NEAR_EQUAL = 0.06
_ALONE = "{} cannot act where the model reads nothing but each fact's documents. Set biographies.other_text=true."


class Facts(Intervention):
    """Facts are a fixed fraction of each compartment's sequences, and corpus text makes up the rest of its weight."""

    # A fact in a mixed or translated sequence would be seen in two languages.
    runs_last = True

    def __init__(self, setting: Setting, fact_rows: FactRows) -> None:
        super().__init__(setting)
        self._fact_rows, config = fact_rows, setting.config
        # How many of each language's sequences come before each step. None while the weights stay the same.
        self._due_SxN: np.ndarray | None = None
        shares_C = np.divide(config.data.weights, sum(config.data.weights))
        self._text_C = self._fractions_of_text(shares_C * config.train.steps)
        if np.ptp(shares_C) == 0 and abs(self._text_C - self._text_C.mean()).max() < _NEAR_EQUAL:
            self._text_C = np.ones_like(shares_C)

    def foresee_weights(self, shares_at: Callable[[int], Sequence[float]]) -> None:
        config, counts_N = self.setting.config, self._fact_rows.counts_N
        trained_SxC = np.cumsum([np.zeros(config.compartments), *map(shares_at, range(config.train.steps))], axis=0)
        self._text_C = self._fractions_of_text(trained_SxC[-1])
        trained_SxN = trained_SxC[:, np.arange(len(counts_N)) % config.compartments]
        self._due_SxN = (counts_N * (trained_SxN / np.maximum(trained_SxN[-1], 1e-12))).astype(np.int64)
        if np.diff(self._due_SxN.sum(axis=1)).max() > config.train.batch_size:
            raise UserError("The doses of these facts overfill a batch. Lower facts.doses, or raise train.steps.")

    def _fractions_of_text(self, batches_C: np.ndarray) -> np.ndarray:
        """Of each compartment's sequences, which add up to this many batches, the fraction that holds no facts."""
        train, counts_N = self.setting.config.train, self._fact_rows.counts_N
        needed_C = np.bincount(np.arange(len(counts_N)) % len(batches_C), counts_N, len(batches_C))
        filled_C = needed_C / np.maximum(batches_C * train.batch_size, 1e-12)
        if filled_C[full := filled_C.argmax()] >= 1:
            longer = f", or raise train.steps to at least {int(filled_C[full] * train.steps) + 1:,}"
            raise UserError(
                f"The doses of these facts fill {needed_C[full]:,.0f} rows of compartment {full}, and its weight gives "
                f"it {batches_C[full] * train.batch_size:,.0f} in the whole run. Lower facts.doses or facts.count, "
                f"give it more weight{longer if batches_C[full] else ''}."
            )
        return 1 - filled_C

    def compartment_weights(self, step: int, weights_C: np.ndarray) -> np.ndarray:
        return weights_C * self._text_C

    def _indices(self, step: int) -> np.ndarray:
        if self._due_SxN is not None:
            return self._fact_rows.indices_between(*self._due_SxN[step : step + 2])
        return np.arange(*(at * self._fact_rows.count // self.setting.config.train.steps for at in (step, step + 1)))

    def rows(self, rows: Rows, step: int, numbers: np.ndarray) -> Rows:
        config, indices = self.setting.config, self._indices(step)
        ranks = draws.permutation(config.facts.seed, f"fact rows {step}", config.train.batch_size)[numbers]
        chosen = np.flatnonzero(ranks < len(indices))
        indices = indices[ranks[chosen]]
        packed, languages = self._fact_rows.at(indices)
        tokens, compartments = (each.copy() for each in rows)
        for language in set(languages.tolist()):
            compartment, own = language % config.compartments, languages == language
            text = self.setting.data.sources[compartment].rows("after facts", indices[own])
            tokens[chosen[own]] = np.where(packed[own] == UNFILLED, text, packed[own])
            compartments[chosen[own]] = compartment
        return Rows(tokens, compartments)


class FactsAlone(Intervention):
    """Fills every sequence with facts."""

    runs_last = True

    def __init__(self, setting: Setting, passes: Passes | Stream) -> None:
        super().__init__(setting)
        self._passes = passes
        if len(set(setting.config.data.weights)) > 1:
            raise UserError(_ALONE.format("data.weights"))

    def foresee_weights(self, shares_at: Callable[[int], Sequence[float]]) -> None:
        raise UserError(_ALONE.format("A curriculum or another schedule of weights"))

    def rows(self, rows: Rows, step: int, numbers: np.ndarray) -> Rows:
        config = self.setting.config
        tokens, languages = self._passes.at(step * config.train.batch_size + numbers)
        return Rows(tokens.astype(np.int32), (languages % config.compartments).astype(np.int32))


def intervention(setting: Setting, config: ConfigDict) -> Intervention | None:
    study, tokenizer = setting.data.study, setting.data.tokenizer
    if not (study and tokenizer and setting.config.train.steps and config.shown):
        return None
    to_pack = study, tokenizer, config.seed, setting.config.model.context
    if study.alone:
        return FactsAlone(setting, (Stream if study.streams else Passes)(*to_pack))
    return Facts(setting, FactRows(*to_pack))
