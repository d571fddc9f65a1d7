"""Lays statements out as sequences of tokens. A statement is a document of its own, and only a stream cuts it."""

import functools
import sys
from collections.abc import Sequence

import numpy as np

from compart_jax import draws
from compart_jax.errors import UserError
from compart_jax.facts.study import Study
from compart_jax.text.tokenizers import Tokenizer

# Stands where no further statement fits in a sequence.
UNFILLED = -2
_TOKENIZED_AT_ONCE = 2**14
MAX_EXPOSURES = 20_000_000  # Each is worded and tokenized before the run starts.


def encode(tokenizer: Tokenizer, texts: Sequence[str], length: int) -> list[np.ndarray]:
    """Each text after the id that opens a document, as it is trained on and asked."""
    start = np.array([tokenizer.start_of_document])
    encoded = [np.concatenate([start, ids], dtype=np.int32) for ids in tokenizer.encode_batch(texts)]
    for text, ids in zip(texts, encoded, strict=True):
        if len(ids) > length:
            raise UserError(f"'{text[:100]}' takes {len(ids)} tokens, more than model.context={length}. Raise that.")
    return encoded


def stack(encoded: Sequence[np.ndarray], length: int, padding: int) -> np.ndarray:
    rows = np.full((len(encoded), length), padding, np.int32)
    for row, ids in zip(rows, encoded, strict=True):
        row[: len(ids)] = ids
    return rows


def _check_exposures(count: int) -> None:
    if count > MAX_EXPOSURES:
        raise UserError(
            f"These facts have {count:,} exposures, more than the limit of {MAX_EXPOSURES:,}. "
            "Lower facts.doses or facts.count."
        )


class FactRows:
    """All exposures, in the order of training. A fact with dose d is seen once in each d-th of them."""

    def __init__(self, study: Study, tokenizer: Tokenizer, seed: int, length: int) -> None:
        self._study, self._tokenizer, self._seed, self._length = study, tokenizer, seed, length
        common, total = int(np.gcd.reduce(study.doses_FxN, axis=None)), int(study.doses_FxN.sum())
        enough = (n for n in range(1, common) if common % n == 0 and total <= n * study.most_packed)
        repeats = next(enough, max(common, 1))
        _check_exposures(total // repeats)
        packed = [self._pack(language, doses // repeats) for language, doses in enumerate(study.doses_FxN.T)]
        order = np.argsort(np.concatenate([times for _, times in packed]), kind="stable")
        self._rows = np.concatenate([rows for rows, _ in packed])[order]
        self._languages = np.repeat(np.arange(len(packed)), [len(rows) for rows, _ in packed])[order]
        self._places = [np.flatnonzero(self._languages == language) for language in range(len(packed))]
        self.count = repeats * len(order)
        self.counts_N = repeats * np.array([len(places) for places in self._places])

    def indices_between(self, starts_N: np.ndarray, stops_N: np.ndarray) -> np.ndarray:
        """The indices of each language's own sequences, from its start to its stop."""
        indices = []
        for places, start, stop in zip(self._places, starts_N, stops_N, strict=True):
            repeats, within = np.divmod(np.arange(start, stop), max(len(places), 1))
            indices.append(repeats * len(self._rows) + places[within])
        return np.concatenate(indices)

    def at(self, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The sequences at these indices, from 0 to `count`, and the language of each."""
        return self._rows[indices % len(self._rows)], self._languages[indices % len(self._rows)]

    def _pack(self, language: int, doses_F: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """One language's sequences, and the time of each, from 0 to 1."""
        facts = np.repeat(np.arange(len(doses_F)), doses_F)
        exposures = np.arange(len(facts)) - np.repeat(np.cumsum(doses_F) - doses_F, doses_F)
        times = (exposures + draws.uniform(self._seed, f"times {language}", np.arange(len(facts)))) / doses_F[facts]
        order = np.argsort(times, kind="stable")
        rows: list[np.ndarray] = []
        row_times, used = [], self._length
        for start in range(0, len(order), _TOKENIZED_AT_ONCE):
            part = order[start : start + _TOKENIZED_AT_ONCE]
            told = zip(facts[part].tolist(), exposures[part].tolist(), strict=True)
            texts = [self._study.statement(fact, language, exposure) for fact, exposure in told]
            for time, ids in zip(times[part], encode(self._tokenizer, texts, self._length), strict=True):
                if used + len(ids) > self._length:
                    rows.append(np.full(self._length, UNFILLED, np.int32))
                    row_times.append(time)
                    used = 0
                rows[-1][used : used + len(ids)] = ids
                used += len(ids)
                rows[-1][used : used + 1] = self._tokenizer.end_of_document
                used += self._tokenizer.start_of_document != self._tokenizer.end_of_document
        return np.array(rows, np.int32).reshape(-1, self._length), np.array(row_times)


class Passes:
    """The sequences of `FactRows` over and over, in a new order each time."""

    def __init__(self, study: Study, tokenizer: Tokenizer, seed: int, length: int) -> None:
        self._rows, self._end = FactRows(study, tokenizer, seed, length), tokenizer.end_of_document
        self._order = functools.lru_cache(2)(lambda epoch: draws.permutation(seed, f"pass {epoch}", self._rows.count))

    def at(self, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """BxL tokens, and the language of each."""
        places = [self._order(epoch)[index] for epoch, index in (divmod(x, self._rows.count) for x in indices.tolist())]
        packed, languages = self._rows.at(np.array(places))
        return np.where(packed == UNFILLED, self._end, packed), np.broadcast_to(languages[:, None], packed.shape)


class Stream:
    """All statements of all languages over and over, in a new order each time, and cut anywhere."""

    def __init__(self, study: Study, tokenizer: Tokenizer, seed: int, length: int) -> None:
        _check_exposures(int(study.doses_FxN.sum()))
        told = [(*place, exposure) for place, dose in np.ndenumerate(study.doses_FxN) for exposure in range(dose)]
        documents = [tokenizer.encode_documents([study.statement(*each)]) for each in told]
        self._tokens, self._languages = np.concatenate(documents), np.array([language for _, language, _ in told])
        self._sizes, self._seed, self._length = np.array(list(map(len, documents))), seed, length
        self._shuffled = functools.lru_cache(2)(self._shuffle)

    def at(self, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """BxL tokens, and the language of each."""
        places_BxL = indices.astype(np.int64)[:, None] * self._length + np.arange(self._length)
        epochs, within = np.divmod(places_BxL, len(self._tokens))
        tokens, languages = np.empty_like(within), np.empty_like(within)
        for epoch in np.unique(epochs).tolist():
            (order, ends, shifts), own = self._shuffled(epoch), epochs == epoch
            ranks = np.searchsorted(ends, within[own], "right")
            tokens[own], languages[own] = self._tokens[within[own] + shifts[ranks]], self._languages[order[ranks]]
        return tokens, languages

    def _shuffle(self, epoch: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The documents in order, where each ends in this pass, and how much later it does in `_tokens`."""
        order = draws.permutation(self._seed, f"pass {epoch}", len(self._sizes))
        ends = np.cumsum(self._sizes[order])
        return order, ends, np.cumsum(self._sizes)[order] - ends


class Pairs:
    """Statements of one fact in languages 0 and 1, for the facts that have a dose in both, or in `either`."""

    def __init__(self, study: Study, tokenizer: Tokenizer, seed: int, length: int, either: bool = False) -> None:
        self._study, self._tokenizer, self._seed, self._length = study, tokenizer, seed, length
        self._facts = np.flatnonzero((np.any if either else np.all)(study.doses_FxN[:, :2], axis=1))
        self.count = len(self._facts)

    def at(self, step: int, rows: int) -> tuple[np.ndarray, np.ndarray]:
        """2 x rows x L tokens, for distinct facts, and which of the tokens are no padding."""
        facts = self._facts[draws.permutation(self._seed, f"pairs {step}", self.count)[:rows]].tolist()
        doses = self._study.doses_FxN[:, :2]
        doses = np.where(doses, doses, doses.max(axis=1, keepdims=True))
        texts = [self._study.statement(fact, side, step % doses[fact, side]) for side in (0, 1) for fact in facts]
        # Where training cuts statements too, one that is too long is no fault.
        encoded = encode(self._tokenizer, texts, sys.maxsize if self._study.streams else self._length)
        tokens = stack([ids[: self._length] for ids in encoded], self._length, UNFILLED).reshape(2, rows, -1)
        return np.maximum(tokens, 0), tokens != UNFILLED
