"""The source of `toy` scale: an order-2 Markov chain, small enough to fill a model in minutes, and of known entropy.

Each pair of ids has four successors. A sequence starts with two uniform ids, and no text ever repeats.
"""

import functools
import hashlib

import numpy as np

from compart_jax import draws
from compart_jax.errors import UserError

PROBABILITIES = np.array([0.55, 0.25, 0.12, 0.08])
DEFAULT_VOCAB_SIZE = 20
# The table of successors grows with the cube of V while it is drawn.
_MOST_IDS = 256
_COUNTED_TOKENS = 2**18
# Drawn at once, since a position takes as long for many sequences as for few.
_BLOCK_ROWS = 1024


class MarkovChain:
    """Every seed has the same chain and the same validation text. Each `reader` draws other text from it."""

    def __init__(self, vocab_size: int, length: int, seed: int, reader: int = 0) -> None:
        if not len(PROBABILITIES) < vocab_size <= _MOST_IDS:
            raise UserError(f"The Markov chain takes a data.vocab_size of 5 to {_MOST_IDS}, not {vocab_size:,}.")
        self._size, self._length, self._seed, self._reader = vocab_size, length, seed, reader
        self._successors_VxVx4 = _successors(vocab_size)
        self._block = functools.lru_cache(8)(self._draw_block)
        self.fingerprint = hashlib.sha256(f"order-2 Markov chain 1, V = {vocab_size}".encode()).hexdigest()

    def rows(self, purpose: str, places: np.ndarray) -> np.ndarray:
        blocks, within = np.divmod(np.asarray(places, np.int64), _BLOCK_ROWS)
        rows = np.empty((len(blocks), self._length), np.int32)
        for block in set(blocks.tolist()):
            rows[blocks == block] = self._block(purpose, block)[within[blocks == block]]
        return rows

    def validation(self, most: int) -> np.ndarray:
        return self._draw(0, "validation", np.arange(most))

    def token_counts(self) -> np.ndarray:
        text = self._draw(0, "counts", np.arange(max(1, _COUNTED_TOKENS // self._length)))
        return np.bincount(text.ravel(), minlength=self._size)

    def loss(self, tokens_BxL: np.ndarray) -> float:
        """Of the chain itself on its own text, in nats a token: the floor for any model's."""
        candidates = self._successors_VxVx4[tokens_BxL[:, :-2], tokens_BxL[:, 1:-1]]
        nats = -np.log((candidates == tokens_BxL[:, 2:, None]) @ PROBABILITIES).sum(axis=1) + np.log(self._size)
        return float(nats.mean() / (tokens_BxL.shape[1] - 1))

    def _draw_block(self, purpose: str, block: int) -> np.ndarray:
        return self._draw(self._seed, f"{purpose} {self._reader}", block * _BLOCK_ROWS + np.arange(_BLOCK_ROWS))

    def _draw(self, seed: int, purpose: str, indices: np.ndarray) -> np.ndarray:
        positions_BxL = np.asarray(indices, np.int64)[:, None] * self._length + np.arange(self._length)
        uniform_BxL = draws.uniform(seed, f"markov {purpose}", positions_BxL)
        ranks_BxL = np.searchsorted(np.cumsum(PROBABILITIES)[:-1], uniform_BxL, "right")
        tokens = (uniform_BxL * self._size).astype(np.int32)
        for at in range(2, self._length):
            tokens[:, at] = self._successors_VxVx4[tokens[:, at - 2], tokens[:, at - 1], ranks_BxL[:, at]]
        return tokens


@functools.cache
def _successors(size: int) -> np.ndarray:
    order = draws.bits(0, "markov successors", np.arange(size**3)).reshape(size, size, size)
    return np.argsort(order, axis=-1)[..., : len(PROBABILITIES)]
