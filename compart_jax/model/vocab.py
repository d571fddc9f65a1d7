"""The one map between a compartment's base ids and the model's joint ids."""

import dataclasses
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from ml_collections import ConfigDict

from compart_jax import draws

# The base id of the marker, the one token that belongs to no compartment.
MARKER = -1


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class VocabMap:
    """Joint ids come in blocks of V, one a compartment (or one for all), and end with the marker."""

    joint_by_base_CxV: np.ndarray | jax.Array
    base_by_joint: np.ndarray | jax.Array

    @property
    def compartments(self) -> int:
        return self.joint_by_base_CxV.shape[0]

    @property
    def base_size(self) -> int:
        return self.joint_by_base_CxV.shape[1]

    @property
    def size(self) -> int:
        return self.base_by_joint.shape[0]

    @property
    def marker(self) -> int:
        return self.size - 1

    @property
    def blocks(self) -> int:
        return self.marker // self.base_size

    def copies_of(self, base: int | None) -> tuple[int, ...]:
        """One base id's joint id in each compartment."""
        return () if base is None else tuple(np.asarray(self.joint_by_base_CxV)[:, base].tolist())

    @jax.jit
    def encode(self, base: ArrayLike, compartments: ArrayLike) -> jax.Array:
        """Joint int32 ids. The two arguments broadcast."""
        base = jnp.asarray(base).astype(jnp.int32)
        return jnp.where(base == MARKER, self.marker, jnp.asarray(self.joint_by_base_CxV)[compartments, base])

    @jax.jit
    def decode(self, joint: ArrayLike) -> tuple[jax.Array, jax.Array]:
        """Base ids and their compartments. Shared tokens and the marker belong to compartment 0."""
        joint = jnp.asarray(joint).astype(jnp.int32)
        return jnp.asarray(self.base_by_joint)[joint], joint % self.marker // self.base_size


def build(config: ConfigDict, compartments: int, base_size: int, shared_tokens: Sequence[int] = ()) -> VocabMap:
    """`config` is the `vocab` section. `shared_tokens` keep compartment 0's ids everywhere."""
    blocks = compartments if config.offset else 1
    joint_CxV = np.empty((compartments, base_size), np.int32)
    base_by_joint = np.full(blocks * base_size + 1, MARKER, np.int32)
    for compartment in range(compartments):
        order = np.arange(base_size)
        if config.permute and compartment > 0:
            order = draws.permutation(config.permutation_seed, f"vocabulary {compartment}", base_size)
        joint_CxV[compartment] = order + compartment % blocks * base_size
        base_by_joint[joint_CxV[compartment]] = np.arange(base_size)
    shared = np.asarray(shared_tokens, np.int64)
    joint_CxV[:, shared] = joint_CxV[0, shared]
    return VocabMap(joint_CxV, base_by_joint)


def tokens_by_mass(counts: np.ndarray, mass: float, end: str) -> list[int]:
    """The fewest tokens from the 'frequent' or the 'rare' end that make up `mass` of the text."""
    order = np.argsort(-counts if end == "frequent" else counts, kind="stable")
    mass_before = np.cumsum(counts[order]) - counts[order]
    return sorted(order[(mass_before < mass * counts.sum()) | (mass >= 1)].tolist())
