"""Activation alignment: a contrastive loss between short chunks of one text in two compartments."""

import jax
import jax.numpy as jnp

from compart_jax.errors import UserError
from compart_jax.hooks import ConfigDict, Intervention, Key, Setting, Spec, StepView
from compart_jax.interventions.contrastive import Contrast, contrastive_loss, unit

SPEC = Spec(
    {
        "weight": Key(
            0.0,
            "Of a contrastive loss between short chunks of one text in two compartments. 0 is off.",
            least=0,
            label="alignment {}",
        ),
        "rows": Key(
            8, "The extra sequences that each step renders in two compartments.", least=1, by_scale={"smoke": 2}
        ),
        "chunk": Key(7, "Tokens in a chunk.", least=1),
        "temperature": Key(0.07, "Divides the cosines.", above=0),
        "block": Key(int, "Aligns the output of this layer, from 0. Unset is `eval.block`.", layer=True),
    },
    switch="weight",
    word="alignment{:g}",
    order=60,
    between_compartments=True,
    staged=True,
)


class Alignment(Contrast):
    def loss(self, view: StepView) -> tuple[jax.Array, dict[str, jax.Array]]:
        hidden, chunk = self.hidden(view), self.config.chunk
        chunks = hidden[:, :, : hidden.shape[2] // chunk * chunk].reshape(2, -1, chunk, hidden.shape[-1])
        pooled = jnp.concatenate([unit(chunks.mean(axis=2)), unit(chunks.max(axis=2))], axis=-1)
        loss = contrastive_loss(pooled, view.inputs["temperature"])
        return view.inputs["weight"] * loss, {"alignment_loss": loss}


def intervention(setting: Setting, config: ConfigDict) -> Intervention:
    if config.rows * (setting.config.model.context // config.chunk) < 2:
        raise UserError(f"alignment.chunk={config.chunk} leaves fewer than two chunks to tell apart. Lower it.")
    setting.data.require_one_source("alignment.weight")
    return Alignment(setting, config)
