"""How alike the hidden states of one text are in two compartments, averaged over tokens and distinct pairs."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from compart_jax.hooks import ConfigDict, Measure, Metric, Params, Setting, Spec, VocabMap

SPEC = Spec(
    measures={
        "cosine": Measure(
            "Cosine",
            "{:z.2f}",
            axis="cosine between compartments",
            caption="Cosine between the hidden states of one text in two compartments, at layer eval.block.",
        )
    },
    order=0,
)

# The paper's batch is 64 sequences of 64 tokens.
_TOKENS = 64 * 64


class Cosine(Metric):
    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        tokens = setting.data.sources[0].validation(min(64, max(1, _TOKENS // setting.config.model.context)))
        self._inputs = setting.vocab, tokens
        self._by_layer = setting.jit(self._cosines)

    def __call__(self, params: Params) -> dict[str, Any]:
        inputs = self.setting.replicate(self._inputs)
        by_layer = np.asarray(self._by_layer(params, *inputs)).tolist()
        return {"cosine": by_layer[self.setting.config.eval.block], "cosine_by_layer": by_layer}

    def _cosines(self, params: Params, vocab: VocabMap, tokens_BxL: jax.Array) -> jax.Array:
        decoder, count = self.setting.decoder, vocab.compartments

        def add_compartment(compartment: jax.Array, totals: tuple) -> tuple:
            ids = self.setting.split_rows(vocab.encode(tokens_BxL, compartment))
            hidden = jnp.stack(decoder.apply(params, ids, jnp.full_like(ids, compartment)).blocks)
            unit = hidden / optax.safe_norm(hidden, 1e-12, axis=-1, keepdims=True)
            earlier_units, cosines = totals
            return earlier_units + unit, cosines + (earlier_units * unit).sum(-1).mean((1, 2))

        zeros = jnp.zeros((decoder.layers, *tokens_BxL.shape, decoder.width)), jnp.zeros(decoder.layers)
        return jax.lax.fori_loop(0, count, add_compartment, zeros)[1] / (count * (count - 1) / 2)


def metric(setting: Setting, config: ConfigDict) -> Metric | None:
    return Cosine(setting) if setting.config.compartments > 1 else None
