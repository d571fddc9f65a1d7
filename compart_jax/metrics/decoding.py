"""Greedy decoding of many prompts at once, over the mesh."""

import jax
import jax.numpy as jnp
import numpy as np

from compart_jax.hooks import Params, Rows, Setting, VocabMap
from compart_jax.metrics import scoring


class Greedy:
    def __init__(self, setting: Setting) -> None:
        self._setting = setting
        self._next_tokens = scoring.InBatches(setting, self._likeliest)

    def __call__(self, params: Params, rows: Rows, lengths_B: np.ndarray, stops_B: np.ndarray) -> np.ndarray:
        """The sequences, each continued from its length to its stop with its own compartment's likeliest ids."""
        tokens, lengths_B = rows.tokens_BxL.copy(), lengths_B.copy()
        while len(going := np.flatnonzero(lengths_B < stops_B)):
            inputs = Rows(tokens[going], rows.compartments_BxL[going]), lengths_B[going].astype(np.int32)
            tokens[going, lengths_B[going]] = self._next_tokens(params, *inputs)
            # Nothing after the end of a document is read.
            ended = tokens[going, lengths_B[going]] == self._setting.data.end_of_document
            lengths_B[going] = np.where(ended, stops_B[going], lengths_B[going] + 1)
        return tokens

    def _likeliest(self, params: Params, vocab: VocabMap, rows: Rows, lengths_B: jax.Array) -> jax.Array:
        decoder = self._setting.decoder
        hidden = decoder.apply(params, vocab.encode(*rows), rows.compartments_BxL).hidden
        logits = decoder.logits(params, jnp.take_along_axis(hidden, lengths_B[:, None, None] - 1, axis=1)[:, 0])
        own_ids_BxV = jnp.asarray(vocab.joint_by_base_CxV)[rows.compartments_BxL[:, 0]]
        return jnp.take_along_axis(logits, own_ids_BxV, axis=1).argmax(axis=1)
