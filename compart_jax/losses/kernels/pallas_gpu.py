"""The loss as Pallas kernels for a GPU, through Triton. R: positions in a chunk, T: ids in a tile.

Programs run in no order, so each loops over all that it sums. A narrow model's gradients are summed in registers.
A wide model's do not fit there: a kernel writes the gradient of the logits for a batch of chunks, and XLA multiplies.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import triton

from compart_jax.losses.kernels import pallas_tiles as tiles
from compart_jax.losses.kernels.interface import Combine, NonTargets, Positions

# Triton's matmuls take sides that are powers of two, from this one on.
_SMALLEST_SIDE = 16
# Bytes of one row: the most that a program holds whole, and what it takes at a time of a longer one.
_NARROW_BYTES, _PART_BYTES = 512, 128


@dataclasses.dataclass(frozen=True)
class PallasGpu:
    """A `Kernel`. A program keeps `staying` positions or ids, and meets `passing` of the others at a time.

    `stages` is how many of those it loads ahead, and `most_stored` bounds the gradients of logits that a wide model
    keeps at a time.
    """

    staying: int = 64
    passing: int = 64
    stages: int = 2
    interpret: bool = False
    most_stored: int = 2**28

    def __call__(
        self, positions: Positions, head_VxD: jax.Array, used_rows: jax.Array, combine: Combine, with_grads: bool
    ) -> NonTargets:
        count, item = len(positions.targets_N), head_VxD.dtype.itemsize
        part = max(_SMALLEST_SIDE, pl.next_power_of_2(head_VxD.shape[1]))
        narrow = part * item <= _NARROW_BYTES
        blocks, side = _Blocks(self, part if narrow else _PART_BYTES // item), max(self.staying, self.passing)
        head = tiles.pad(head_VxD, side, blocks.part)
        used_rows = jnp.minimum(used_rows, len(head_VxD)).astype(jnp.int32).reshape(1)
        batches = pl.cdiv(count, max(side, self.most_stored // len(head))) if with_grads and not narrow else 1
        positions = jax.tree.map(lambda x: tiles.pad(x, batches * side), positions)
        positions = positions._replace(hidden_NxD=tiles.pad(positions.hidden_NxD, 1, blocks.part))

        sums = blocks.sweep_ids(positions, head, used_rows, with_rows=with_grads and narrow)
        found, log_totals_N = tiles.settle(sums, positions, combine)
        inputs = positions.hidden_NxD, positions.targets_N, log_totals_N, positions.weights_N
        if with_grads and narrow:
            found = found._replace(head_grad_VxD=blocks.head_grad(used_rows, head, *inputs))
        elif with_grads:
            found = NonTargets(found.log_sum_N, *_wide_grads(blocks, used_rows, head, inputs, batches))
        return tiles.trim(found, count, head_VxD.shape)


@dataclasses.dataclass(frozen=True)
class _Blocks:
    """Blocks of logits, each summed over `part` columns of the width at a time."""

    sizes: PallasGpu
    part: int

    def sweep_ids(self, positions: Positions, head_VxD: jax.Array, used_rows: jax.Array, with_rows: bool) -> tiles.Sums:
        count, width = positions.hidden_NxD.shape
        shapes = [(count, 1), (count, 1), (count, width)][: 3 if with_rows else 2]
        outputs = [jax.ShapeDtypeStruct(shape, jnp.float32) for shape in shapes]
        call = self._call(_sweep_ids_kernel, count // self.sizes.staying, outputs)
        shift_Nx1, total_Nx1, *weighted_rows = call(used_rows, head_VxD, positions.hidden_NxD, positions.targets_N)
        return tiles.Sums(shift_Nx1[:, 0], total_Nx1[:, 0], *weighted_rows)

    def head_grad(self, used_rows: jax.Array, head_VxD: jax.Array, *inputs: jax.Array) -> jax.Array:
        output = jax.ShapeDtypeStruct(head_VxD.shape, jnp.float32)
        return self._call(_head_grad_kernel, len(head_VxD) // self.sizes.staying, output)(used_rows, head_VxD, *inputs)

    def logit_grads(self, used_rows: jax.Array, head_VxD: jax.Array, *inputs: jax.Array) -> jax.Array:
        output = jax.ShapeDtypeStruct((len(head_VxD), len(inputs[0])), head_VxD.dtype)
        # One axis, because CUDA allows the others only 65,535 programs.
        programs = output.size // (self.sizes.staying * self.sizes.passing)
        return self._call(_logit_grads_kernel, programs, output)(used_rows, head_VxD, *inputs)

    def _call(self, kernel: Callable, programs: int, outputs: Any) -> Callable:
        options = triton.CompilerParams(num_warps=self.sizes.staying // 16, num_stages=self.sizes.stages)
        return pl.pallas_call(
            functools.partial(kernel, self),
            outputs,
            grid=(programs,),
            compiler_params=options,
            interpret=self.sizes.interpret,
        )

    def staying(self, index: jax.Array) -> Any:
        return pl.dslice(index * self.sizes.staying, self.sizes.staying)

    def passing(self, index: jax.Array) -> Any:
        return pl.dslice(index * self.sizes.passing, self.sizes.passing)

    def matmul_with(self, left: Any, left_index: jax.Array, right: Any) -> Callable[[jax.Array], jax.Array]:
        """Gives the blocks of `left @ right.T` for a staying block of `left`, by the index of the passing one."""
        if left.shape[1] == self.part:
            kept = left[self.staying(left_index), :]
            return lambda index: tiles.matmul(kept, right[self.passing(index), :], (1, 1))

        def in_parts(index: jax.Array) -> jax.Array:
            def add_part(part: jax.Array, total: jax.Array) -> jax.Array:
                columns = pl.dslice(part * self.part, self.part)
                factors = left[self.staying(left_index), columns], right[self.passing(index), columns]
                return total + tiles.matmul(*factors, (1, 1))

            return lax.fori_loop(0, left.shape[1] // self.part, add_part, self.zeros(self.sizes.passing))

        return in_parts

    def zeros(self, columns: int) -> jax.Array:
        return jnp.zeros((self.sizes.staying, columns), jnp.float32)


def _wide_grads(
    blocks: _Blocks, used_rows: jax.Array, head_VxD: jax.Array, inputs: tuple[jax.Array, ...], batches: int
) -> tuple[jax.Array, jax.Array]:
    def add_batch(head_grad_VxD: jax.Array, batch: list[jax.Array]) -> tuple[jax.Array, jax.Array]:
        grads_VxN = blocks.logit_grads(used_rows, head_VxD, *batch)
        return head_grad_VxD + tiles.matmul(grads_VxN, batch[0], (1, 0)), tiles.matmul(grads_VxN, head_VxD, (0, 0))

    split = [x.reshape(batches, -1, *x.shape[1:]) for x in inputs]
    head_grad_VxD, hidden_grads = lax.scan(add_batch, jnp.zeros(head_VxD.shape, jnp.float32), split)
    return hidden_grads.reshape(inputs[0].shape), head_grad_VxD


def _sweep_ids_kernel(blocks: _Blocks, used_rows: Any, head: Any, hidden: Any, targets: Any, *outputs: Any) -> None:
    chunk, side, used = pl.program_id(0), blocks.sizes.passing, used_rows[0]
    targets_Rx1, logits_of = targets[blocks.staying(chunk)][:, None], blocks.matmul_with(hidden, chunk, head)

    def add_tile(tile: jax.Array, sums: tiles.Sums) -> tiles.Sums:
        logits_RxT = tiles.mask(logits_of(tile), tile * side, targets_Rx1, used, id_axis=1)
        return tiles.add_tile(sums, logits_RxT, head[blocks.passing(tile), : blocks.part], id_axis=1)

    empty = tiles.Sums(blocks.zeros(1) + tiles.FIRST_SHIFT, *(blocks.zeros(ref.shape[1]) for ref in outputs[1:]))
    for ref, value in zip(outputs, lax.fori_loop(0, head.shape[0] // side, add_tile, empty), strict=False):
        ref[blocks.staying(chunk), :] = value


def _logit_grads_of_tile(
    blocks: _Blocks, tile: jax.Array, used_rows: Any, head: Any, hidden: Any, *vectors: Any
) -> Callable[[jax.Array], jax.Array]:
    """Gives the TxR gradients of a tile's logits, by the index of the chunk."""
    logits_of, used = blocks.matmul_with(head, tile, hidden), used_rows[0]

    def of_chunk(chunk: jax.Array) -> jax.Array:
        targets, log_totals, weights = (ref[blocks.passing(chunk)][None] for ref in vectors)
        logits_TxR = tiles.mask(logits_of(chunk), tile * blocks.sizes.staying, targets, used, id_axis=0)
        return tiles.logit_grads(logits_TxR, log_totals, weights, head.dtype)

    return of_chunk


def _head_grad_kernel(blocks: _Blocks, *refs: Any) -> None:
    *inputs, head_grad = refs
    tile, hidden = pl.program_id(0), inputs[2]
    grads_of = _logit_grads_of_tile(blocks, tile, *inputs)

    def add_chunk(chunk: jax.Array, grad_TxD: jax.Array) -> jax.Array:
        return grad_TxD + tiles.matmul(grads_of(chunk), hidden[blocks.passing(chunk), :], (1, 0))

    chunks = hidden.shape[0] // blocks.sizes.passing
    head_grad[blocks.staying(tile), :] = lax.fori_loop(0, chunks, add_chunk, blocks.zeros(blocks.part))


def _logit_grads_kernel(blocks: _Blocks, *refs: Any) -> None:
    *inputs, grads_VxN = refs
    chunks = grads_VxN.shape[1] // blocks.sizes.passing
    tile, chunk = lax.div(pl.program_id(0), chunks), lax.rem(pl.program_id(0), chunks)
    grads_VxN[blocks.staying(tile), blocks.passing(chunk)] = _logit_grads_of_tile(blocks, tile, *inputs)(chunk)
