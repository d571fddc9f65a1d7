"""Each token shares its first dimensions with its copies in the other compartments."""

import math

import jax
import jax.numpy as jnp
import numpy as np

from compart_jax.errors import UserError
from compart_jax.hooks import ConfigDict, Intervention, Key, Params, Spec, VocabMap

_TABLES = {"input": ("embedding",), "head": ("head",)}


def _check(config: ConfigDict, whole: ConfigDict) -> None:
    if not whole.vocab.offset:
        raise UserError("soft_mapping.share needs vocab.offset=true: without it the compartments have the same ids.")
    if config.tables != "both" and whole.model.tied_head:
        raise UserError("With model.tied_head the input and the head are one table. Use soft_mapping.tables=both.")


def _describe(config: ConfigDict, whole: ConfigDict) -> dict[str, str]:
    """Where every dimension is shared, the loss and the cosine follow in part from the construction."""
    notes, count = {}, whole.compartments
    if round(config.share * whole.model.width) == whole.model.width:
        if config.tables != "input" and not whole.vocab.shared_mass:
            notes["loss"] = (
                f"the loss includes ln {count} = {math.log(count):.2f}, since a token's copies have one logit"
            )
        if config.tables != "head" and not whole.model.compartment_vectors:
            notes["cosine"] = "1 by construction, since a text has the same input in every compartment"
    return notes


SPEC = Spec(
    {
        "share": Key(
            0.0,
            "The fraction of embedding dimensions that compartments share. 0 is off.",
            least=0,
            most=1,
            label="soft mapping {}",
            axis="share of the dimensions that are shared",
        ),
        "tables": Key(
            "both",
            "Where they share them: in the `input`, in the `head`, or in `both`.",
            choices=("both", "input", "head"),
            label="in {}",
        ),
    },
    switch="share",
    word="soft{:g}",
    order=40,
    between_compartments=True,
    check=_check,
    describe=_describe,
)


class SoftMapping(Intervention):
    def inputs(self, step: int) -> np.int32:
        return np.int32(round(self.config.share * self.setting.decoder.width))

    def initialize(self, params: Params) -> Params:
        return self.tie(params, self.setting.vocab, self.inputs(0))

    def tie(self, params: Params, vocab: VocabMap, inputs: np.int32 | jax.Array) -> Params:
        decoder = self.setting.decoder
        originals = vocab.encode(vocab.base_by_joint, 0)
        originals = jnp.concatenate([originals, jnp.arange(vocab.size, decoder.table_rows)])
        is_shared_D = jnp.arange(decoder.width) < inputs
        names = _TABLES.get(self.config.tables, decoder.tables)
        return params | {name: jnp.where(is_shared_D, params[name][originals], params[name]) for name in names}


intervention = SoftMapping
