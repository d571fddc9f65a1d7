"""Distils the weights that a run starts from, on text that they write themselves in each compartment.

Beside a tie, what one compartment knew so reaches the others, with no fact shown again. See docs/cure.md.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from compart_jax import draws
from compart_jax.errors import UserError
from compart_jax.hooks import ConfigDict, Intervention, Key, Params, Setting, Spec, StepView

_POSITIONS_AT_ONCE = 16  # Each has a logit for every base id.


def _check(config: ConfigDict, whole: ConfigDict) -> None:
    if not whole.init.weights:
        raise UserError("rehearsal.weight distils a trained model. Name its run folder with init.weights.")


SPEC = Spec(
    {"weight": Key(0.0, "Of the divergence from the starting model. 0 is off.", least=0, label="rehearsal {}")},
    switch="weight",
    word="rehearsal{:g}",
    check=_check,
)


class Rehearsal(Intervention):
    """It draws as many sequences as a batch has, and so makes a step about two and a half times the work."""

    def __init__(self, setting: Setting, config: ConfigDict) -> None:
        super().__init__(setting, config)
        decoder, vocab, (batch, length) = setting.decoder, setting.vocab, setting.microbatch_shape
        self._sequences = -(-batch // vocab.compartments)
        tokens = setting.config.train.microbatches * vocab.compartments * self._sequences * length
        self.flops_per_step = tokens * (4 * decoder.block_flops() // 3 + 14 * vocab.base_size * decoder.width)

    def initial_own_state(self, params: Params) -> Params:
        return {name: own for name, own in params.items() if name != "interventions"}

    def inputs(self, step: int) -> dict[str, Any]:
        seed = draws.derive_seed(self.setting.config.data.seed, f"rehearsal {step}")
        return {"weight": np.float32(self.config.weight), "seed": np.uint32(seed % 2**32)}

    def loss(self, view: StepView) -> tuple[jax.Array, dict[str, jax.Array]]:
        decoder, teacher, own_ids_CxV = self.setting.decoder, view.own_state, jnp.asarray(view.vocab.joint_by_base_CxV)
        # The rows tell a step's microbatches apart.
        key = jax.random.fold_in(jax.random.key(view.inputs["seed"]), view.rows.tokens_BxL.sum().astype(jnp.uint32))
        ids_CxBxL, taught_CxBxLxD = self.setting.sample(teacher, key, view.vocab, self._sequences)
        ids_NxL = self.setting.split_rows(ids_CxBxL.reshape(-1, ids_CxBxL.shape[2]))
        compartments_NxL = jnp.broadcast_to(jnp.arange(len(ids_NxL))[:, None] // self._sequences, ids_NxL.shape)
        hidden_CxBxLxD = decoder.apply(view.params, ids_NxL, compartments_NxL).hidden.reshape(taught_CxBxLxD.shape)
        heads = [decoder.head(each)[own_ids_CxV].astype(decoder.dtype) for each in (teacher, view.params)]

        @jax.checkpoint
        def divergence(at_a_position: Any) -> jax.Array:
            wanted, given = (
                jax.nn.log_softmax(jnp.einsum("cbd,cvd->cbv", hidden, head, preferred_element_type=jnp.float32))
                for hidden, head in zip(at_a_position, heads, strict=True)
            )
            return jnp.sum(jnp.exp(wanted) * (wanted - given), axis=-1).mean()

        by_position = [jnp.moveaxis(each, 2, 0) for each in (taught_CxBxLxD, hidden_CxBxLxD)]
        loss = jax.lax.map(divergence, by_position, batch_size=_POSITIONS_AT_ONCE).mean()
        return view.inputs["weight"] * loss, {"rehearsal_loss": loss}


intervention = Rehearsal
