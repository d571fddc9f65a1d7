"""All that a run carries from one step to the next, and how it lies on the mesh."""

from typing import TYPE_CHECKING, Any, NamedTuple

import jax
from jax.sharding import Mesh

from compart_jax.distributed import sharding
from compart_jax.model import Params

if TYPE_CHECKING:
    import optax


class State(NamedTuple):
    params: Params  # The model's, and under "interventions" those of each that has its own.
    adam: "optax.ScaleByAdamState"
    own_states: dict[str, Any]  # By intervention, as are the states of their Optax transformations.
    optax_states: dict[str, Any]


class Own(NamedTuple):
    """What one intervention has learnt and kept."""

    params: Params
    state: Any


def shardings(mesh: Mesh, shapes: State) -> State:
    """An intervention's array lies like a parameter of its shape, if there is one, and else is whole everywhere."""
    params, adam = sharding.of_parameters(mesh, shapes[:2])
    by_shape = dict(zip((x.shape for x in jax.tree.leaves(shapes.params)), jax.tree.leaves(params), strict=True))
    return State(params, adam, *jax.tree.map(lambda x: by_shape.get(x.shape, sharding.replicated(mesh)), shapes[2:]))
