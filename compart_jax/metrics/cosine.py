"""How alike the hidden states of one text are in two compartments, averaged over tokens and distinct pairs."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from compart_jax.distributed import sharding
from compart_jax.hooks import Metric, Params, Setting, VocabMap

# The paper's batch is 64 rows of 64 tokens.
_TOKENS = 64 * 64


class Cosine(Metric):
    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        tokens = setting.data.sources[0].validation(min(64, max(1, _TOKENS // setting.config.model.context)))
        self._inputs = setting.vocab, tokens
        self._by_block = setting.jit(self._cosines)

    def __call__(self, params: Params) -> dict[str, Any]:
        inputs = sharding.put(self._inputs, sharding.replicated(self.setting.mesh))
        by_block = np.asarray(self._by_block(params, *inputs)).tolist()
        return {"cosine": by_block[self.setting.config.eval.block], "cosine_by_layer": by_block}

    def _cosines(self, params: Params, vocab: VocabMap, tokens_BxL: jax.Array) -> jax.Array:
        decoder, count = self.setting.decoder, vocab.compartments

        def add_compartment(compartment: jax.Array, totals: tuple) -> tuple:
            ids = sharding.split_rows(self.setting.mesh, vocab.encode(tokens_BxL, compartment))
            hidden = jnp.stack(decoder.apply(params, ids, jnp.full_like(ids, compartment)).blocks)
            unit = hidden / optax.safe_norm(hidden, 1e-12, axis=-1, keepdims=True)
            earlier_units, cosines = totals
            return earlier_units + unit, cosines + (earlier_units * unit).sum(-1).mean((1, 2))

        zeros = jnp.zeros((decoder.layers, *tokens_BxL.shape, decoder.width)), jnp.zeros(decoder.layers)
        return jax.lax.fori_loop(0, count, add_compartment, zeros)[1] / (count * (count - 1) / 2)


def metric(setting: Setting) -> Metric | None:
    return Cosine(setting) if setting.config.compartments > 1 else None
