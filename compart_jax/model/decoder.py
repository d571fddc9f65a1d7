"""The decoder as a value with pure methods. It stops before the head, which belongs to the fused loss."""

import dataclasses
import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import traverse_util
from ml_collections import ConfigDict

from compart_jax.model import layers
from compart_jax.model.attention import Attend, Attention
from compart_jax.model.layers import BlockConfig
from compart_jax.model.vocab import VocabMap

Params = dict[str, Any]
# Reads the embedding's rows for some ids.
LookUp = Callable[[jax.Array, jax.Array], jax.Array]

# One row for each joint id.
TABLES = ("embedding", "head")
# Tables are padded with unused zero rows, so that any usual vocabulary axis divides them.
TABLE_MULTIPLE = 128


def flatten(params: Params) -> dict[str, Any]:
    """Each leaf under a name such as `block_0/qkv/kernel`."""
    return traverse_util.flatten_dict(params, sep="/")


def unflatten(flat: dict[str, Any]) -> Params:
    return traverse_util.unflatten_dict(flat, sep="/")


class Outputs(NamedTuple):
    blocks: list[jax.Array]  # The float32 residual stream after each block, BxLxD.
    hidden: jax.Array  # What the head reads: the last of them normalised, in the compute type.


@dataclasses.dataclass(frozen=True)
class Decoder:
    vocab_size: int
    compartments: int
    layers: int
    width: int
    head_size: int = 32
    compartment_vectors: bool = True
    dtype: str = "float32"
    remat: bool = False
    kv_heads: int | None = None
    norm: str = "layernorm"
    mlp: str = "gelu"
    mlp_width: int | None = None
    tied_head: bool = False
    document_ends: tuple[int, ...] = ()  # The joint ids that attention does not look back past.
    attend: Attend = Attention()
    read_rows: LookUp = operator.getitem
    heads: int | None = None
    norm_epsilon: float = 1e-5
    qk_norm: bool = False
    biases: tuple[str, ...] = ()
    parallel_residual: bool = False
    rope_base: float = 10_000.0
    rope_fraction: float = 1.0
    rope_scaling: tuple[float, ...] = ()
    cpu_norm: bool = False  # Takes the LayerNorm of `cpu_layers`.

    @classmethod
    def from_config(cls, model: ConfigDict, vocab: VocabMap, end_of_document: int | None = None) -> "Decoder":
        """`model` is the config's section of that name, and `end_of_document` a base id."""
        shape = {key: value for key, value in model.items() if key not in ("context", "mask_documents")}
        document_ends = vocab.copies_of(end_of_document if model.mask_documents else None)
        return cls(vocab.size, vocab.compartments, document_ends=document_ends, **shape)

    @property
    def tables(self) -> tuple[str, ...]:
        """The names of those that it has. The last serves as the head."""
        return TABLES[:1] if self.tied_head else TABLES

    def head(self, params: Params) -> Any:
        return params[self.tables[-1]]

    @property
    def table_rows(self) -> int:
        return math.ceil(self.vocab_size / TABLE_MULTIPLE) * TABLE_MULTIPLE

    def init(self, key: jax.Array) -> Params:
        """One key gives the same blocks, and the same compartment 0, at every c."""
        ids = jnp.zeros((1, 2), jnp.int32)
        return _Network(self).init(key, ids, ids, self.layers)["params"]

    def shapes(self) -> Params:
        return jax.eval_shape(lambda: self.init(jax.random.key(0)))

    def apply(
        self,
        params: Params,
        ids_BxL: jax.Array,
        compartments_BxL: jax.Array | None,
        blocks: int | None = None,
        look_up: LookUp | None = None,
    ) -> Outputs:
        """Runs all blocks, or the first `blocks`. Without compartments, no compartment vector is added."""
        network = _Network(self, look_up or self.read_rows)
        return cast(Outputs, network.apply({"params": params}, ids_BxL, compartments_BxL, blocks or self.layers))

    def logits(self, params: Params, hidden: jax.Array) -> jax.Array:
        """Full float32 logits, for a few positions. Training and evaluation never form them."""
        head = self.head(params)[: self.vocab_size].astype(hidden.dtype)
        return jnp.matmul(hidden, head.T, preferred_element_type=jnp.float32)

    def parameter_count(self) -> int:
        padding = len(self.tables) * (self.table_rows - self.vocab_size) * self.width
        return sum(leaf.size for leaf in jax.tree.leaves(self.shapes())) - padding

    def block_flops(self, blocks: int | None = None) -> int:
        """FLOPs per token, forward and backward: 6 for each weight of a matmul."""
        block = self.block
        in_attention = 2 * (block.heads + block.kv_heads) * block.head_size
        in_mlp = (3 if block.mlp == "swiglu" else 2) * block.mlp_width
        return 6 * self.width * (in_attention + in_mlp) * (blocks or self.layers)

    @property
    def block(self) -> BlockConfig:
        heads = self.heads or self.width // self.head_size
        values: dict[str, Any] = vars(self) | {
            "heads": heads,
            "kv_heads": self.kv_heads or heads,
            "mlp_width": self.mlp_width or 4 * self.width,
            "residual_std": layers.INIT_STD / math.sqrt(2 * self.layers),
        }
        return BlockConfig(**{field.name: values[field.name] for field in dataclasses.fields(BlockConfig)})


class _Network(nn.Module):
    shape: Decoder
    look_up: LookUp = operator.getitem

    @nn.compact
    def __call__(self, ids_BxL: jax.Array, compartments_BxL: jax.Array | None, blocks: int) -> Outputs:
        shape = self.shape
        embedding, *_ = (self.param(name, self._init_table) for name in shape.tables)
        x_BxLxD = self.look_up(jnp.asarray(embedding), ids_BxL)
        if shape.compartment_vectors and compartments_BxL is not None:
            init = nn.initializers.normal(layers.INIT_STD)
            vectors = self.param("compartment_vectors", init, (shape.compartments, shape.width))
            x_BxLxD += shape.read_rows(jnp.asarray(vectors), compartments_BxL)

        block = nn.remat(layers.Block) if shape.remat else layers.Block
        documents_BxL, outputs = self._documents(ids_BxL), []
        for index in range(blocks):
            x_BxLxD = block(shape.block, name=f"block_{index}")(x_BxLxD, documents_BxL)
            outputs.append(x_BxLxD)
        return Outputs(outputs, layers.norm(shape.block, "final_norm")(x_BxLxD).astype(shape.dtype))

    def _documents(self, ids_BxL: jax.Array) -> jax.Array | None:
        """Numbers each position's document. An end-of-document id opens the next one, whose start it predicts."""
        if not self.shape.document_ends:
            return None
        # A sequence that opens with the marker, the last id, is one document whatever it holds.
        is_unmarked = ids_BxL[:, :1] != self.shape.vocab_size - 1
        return jnp.cumsum(jnp.isin(ids_BxL, jnp.array(self.shape.document_ends)) & is_unmarked, axis=1)

    def _init_table(self, key: jax.Array) -> jax.Array:
        shape = self.shape
        used = jnp.arange(shape.table_rows)[:, None] < shape.vocab_size
        return jnp.where(used, layers.INIT_STD * jax.random.normal(key, (shape.table_rows, shape.width)), 0.0)
