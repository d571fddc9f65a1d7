"""Copies compartment 0's embedding, head and vector to the others. After `init.weights`, that is post hoc."""

import jax.numpy as jnp

from compart_jax.hooks import Intervention, Key, Params, Spec

SPEC = Spec(
    {
        "duplicate": Key(
            False,
            "Copies compartment 0's embedding, head and vector to the others before training.",
            label="init duplication",
        )
    },
    section="init",
    switch="duplicate",
    word="duplicated",
    order=0,
    label_after_training="post-hoc duplication",
    fills_compartments=True,
)


class Duplication(Intervention):
    def initialize(self, params: Params) -> Params:
        vocab = self.setting.vocab
        ids_CxV = vocab.encode(jnp.arange(vocab.base_size), jnp.arange(vocab.compartments)[:, None])
        copied = {name: params[name].at[ids_CxV].set(params[name][ids_CxV[0]]) for name in self.setting.decoder.tables}
        if (vectors := params.get("compartment_vectors")) is not None:
            copied["compartment_vectors"] = jnp.broadcast_to(vectors[0], vectors.shape)
        return params | copied


intervention = Duplication
