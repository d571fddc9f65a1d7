"""An unbiased estimate of the exact loss and of its gradient, at a cost that barely grows with c.

    exact = own + (exact - own)

`own` is the cross-entropy within the target's own block of ids and the marker, and every position pays for it. The
rest teaches the model which compartment it is in. It is computed at a few random positions of a sequence, and scaled
up.
"""

import dataclasses
import functools

import jax
import jax.numpy as jnp
from jax import lax
from jax.sharding import Mesh
from jax.sharding import PartitionSpec as P

from compart_jax.distributed.sharding import ALL_AXES, ROWS
from compart_jax.losses import exact
from compart_jax.losses.kernels import xla
from compart_jax.losses.kernels.interface import MASKED, NonTargets, Positions

# The sampled positions cost one part in this many of the own blocks' FLOPs.
_OWN_TO_SAMPLED = 4


@dataclasses.dataclass(frozen=True)
class FastLoss:
    """For a head of `blocks` times `block_size` ids, and then the marker."""

    mesh: Mesh
    blocks: int
    block_size: int
    kernel: xla.Tiled

    @property
    def marker(self) -> int:
        return self.blocks * self.block_size

    def samples_per_row(self, length: int) -> int:
        return max(1, length // (_OWN_TO_SAMPLED * self.blocks))

    def total(
        self, hidden_BxLxD: jax.Array, head_VxD: jax.Array, targets: jax.Array, weights: jax.Array, offsets_B: jax.Array
    ) -> jax.Array:
        """Equals `ExactLoss.total` on average over offsets that are uniform in [0, L)."""
        in_specs, out_specs = (ROWS, P(), ROWS, ROWS, ROWS), (P(), ROWS, P())
        on_mesh = jax.shard_map(
            self._on_device, mesh=self.mesh, in_specs=in_specs, out_specs=out_specs, check_vma=False
        )
        return exact.with_own_gradient(on_mesh)(hidden_BxLxD, head_VxD, targets, weights, offsets_B)

    def _on_device(
        self, hidden: jax.Array, head_VxD: jax.Array, targets: jax.Array, weights: jax.Array, offsets_B: jax.Array
    ) -> exact.LossAndGrads:
        rows, length = targets.shape
        samples = self.samples_per_row(length)
        columns = (offsets_B[:, None] + jnp.arange(samples) * length // samples) % length
        picked = (jnp.arange(rows)[:, None] * length + columns).reshape(-1)

        everywhere = exact.flat_positions(hidden, head_VxD, targets, weights)
        sampled = jax.tree.map(lambda x: x[picked], everywhere)
        sampled = sampled._replace(weights_N=sampled.weights_N * (length / samples))
        found = self.kernel(sampled, head_VxD, jnp.int32(self.marker + 1), lambda log_sum: log_sum, with_grads=True)
        sampled_loss, sampled_grad, head_grad = exact.add_targets(self.mesh, sampled, head_VxD, found)

        own_weights_N = everywhere.weights_N.at[picked].add(-sampled.weights_N, unique_indices=True)
        own = everywhere._replace(weights_N=own_weights_N)
        own_loss, hidden_grad, head_grad = exact.add_targets(
            self.mesh, own, head_VxD, self._own_non_targets(own, head_VxD, head_grad)
        )
        hidden_grad = hidden_grad.at[picked].add(sampled_grad, unique_indices=True).reshape(hidden.shape)
        return lax.psum(own_loss + sampled_loss, ALL_AXES), hidden_grad, lax.psum(head_grad, ALL_AXES)

    def _own_non_targets(self, positions: Positions, head_VxD: jax.Array, head_grad_VxD: jax.Array) -> NonTargets:
        """The non-targets in each target's block and the marker. Their gradient is added to `head_grad_VxD`."""
        count, hidden_NxD = len(positions.targets_N), positions.hidden_NxD.astype(jnp.float32)
        marker_row_D = head_VxD[self.marker].astype(jnp.float32)
        marker_logits_N = jnp.where(positions.targets_N == self.marker, MASKED, (hidden_NxD * marker_row_D).sum(-1))
        chunk = min(self.kernel.chunk, count)
        members, chunk_blocks, chunks = _group(self._blocks_of(positions.targets_N), self.blocks, chunk)

        def window(block: jax.Array) -> xla.Window:
            start = block * self.block_size
            return xla.Window(head_VxD, start, self.block_size, start + self.block_size, self.kernel.tile)

        def one_chunk(index: jax.Array, state: tuple) -> tuple:
            buffers, found = state
            part, marker_logits_R = jax.tree.map(
                lambda x: x.at[members[index]].get(mode="fill", fill_value=0), (positions, marker_logits_N)
            )
            with_marker = functools.partial(jnp.logaddexp, marker_logits_R)
            buffers, new = xla.chunk_non_targets(part, window(chunk_blocks[index]), with_marker, buffers)
            return buffers, jax.tree.map(
                lambda old, x: old.at[members[index]].set(x, mode="drop", unique_indices=True), found, new
            )

        buffers = dataclasses.replace(
            window(jnp.int32(0)).buffers(chunk, self.kernel.as_bits), head_grad_VxD=head_grad_VxD
        )
        empty = NonTargets(jnp.zeros(count), jnp.zeros(hidden_NxD.shape))
        buffers, found = lax.fori_loop(0, chunks, one_chunk, (buffers, empty))

        log_total_N = jnp.logaddexp(found.log_sum_N, positions.target_logits_N)
        marker_grad_Nx1 = (positions.weights_N * jnp.exp(marker_logits_N - log_total_N))[:, None]
        head_grad_VxD = buffers.head_grad_VxD.at[self.marker].add((marker_grad_Nx1 * hidden_NxD).sum(0))
        return NonTargets(found.log_sum_N, found.hidden_grad_NxD + marker_grad_Nx1 * marker_row_D, head_grad_VxD)

    def _blocks_of(self, targets_N: jax.Array) -> jax.Array:
        # Before a marker, the probability that is not the marker's lies in the block of the text so far.
        last_word = lax.cummax(jnp.where(targets_N == self.marker, 0, jnp.arange(len(targets_N))))
        return jnp.minimum(targets_N[last_word] // self.block_size, self.blocks - 1)


def _group(blocks_N: jax.Array, blocks: int, chunk: int) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Deals positions into chunks of one block each: their members (from N on if empty), blocks and number."""
    count = len(blocks_N)
    rank_NxC = jnp.cumsum(jax.nn.one_hot(blocks_N, blocks, dtype=jnp.int32), axis=0)
    chunks_C = -(-rank_NxC[-1] // chunk)
    first_chunk_C = jnp.cumsum(chunks_C) - chunks_C
    slots_N = first_chunk_C[blocks_N] * chunk + rank_NxC[jnp.arange(count), blocks_N] - 1
    most = count // chunk + blocks
    # The empty slots name different positions past the end, so that no scatter has an index twice.
    members = (count + jnp.arange(most * chunk)).at[slots_N].set(jnp.arange(count), unique_indices=True)
    members = members.reshape(most, chunk)
    return members, blocks_N.at[members[:, 0]].get(mode="clip"), chunks_C.sum()
