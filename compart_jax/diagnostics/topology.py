"""TPU slices by the names that Google Cloud gives them, and devices that stand for them in the compiler."""

import dataclasses
import math
import re
from typing import Any, NamedTuple

from compart_jax.errors import UserError, suggest


class _Generation(NamedTuple):
    compiler_name: str
    gibibytes: float  # Of a chip's memory, as much as the compiler lets a program have.
    cores: int  # Of a chip. A slice's name counts cores, and JAX makes one device of a chip.
    shapes: str


_PLANES = "1x1 2x2 2x4 4x4 4x8 8x8 8x16 16x16"
_BOXES = "2x2x1 2x2x2 2x2x4 2x4x4 4x4x4 4x4x8 4x8x8 8x8x8 8x8x16 8x16x16"
_GENERATIONS = {
    "v4": _Generation("v4", 30.75, 2, _BOXES),
    "v5e": _Generation("v5e", 15.75, 1, _PLANES),
    "v5p": _Generation("v5", 95.74, 2, _BOXES),
    "v6e": _Generation("v6e", 31.25, 1, _PLANES),
}


@dataclasses.dataclass(frozen=True)
class Topology:
    generation: _Generation
    shape: tuple[int, ...]
    slices: int

    @property
    def chips(self) -> int:
        return math.prod(self.shape) * self.slices

    @property
    def memory_bytes(self) -> int:
        return int(self.generation.gibibytes * 2**30)

    @property
    def wraps(self) -> tuple[bool, ...]:
        """Which axes close into rings: all in a slice of whole 4x4x4 cubes, and those of 16 chips in a plane."""
        if len(self.shape) == 3:
            return (min(self.shape) >= 4,) * 3
        return (*(side == 16 for side in self.shape), False)

    def devices(self) -> list[Any]:
        """Devices that can be compiled for, and cannot run anything."""
        from jax.experimental import topologies

        try:
            return topologies.get_topology_desc(
                f"{self.generation.compiler_name}:{'x'.join(map(str, self.shape))}",
                platform="tpu",
                chip_config_name="megacore" if self.generation.cores == 2 else "default",
                chips_per_host_bounds=(1, 1, 1) if self.shape == (1, 1) else (2, 2, 1),
                num_slices=self.slices,
                wrap=self.wraps,
            ).devices
        except RuntimeError as error:
            if "not installed" not in str(error):
                raise
            raise UserError(
                "Compiling for a TPU needs its compiler, libtpu, which runs on x86-64 Linux without a TPU. "
                'Install it with: pip install "jax[tpu]"'
            ) from None


def find(name: str, slices: int = 1) -> Topology:
    known = {}
    for prefix, generation in _GENERATIONS.items():
        for text in generation.shapes.split():
            shape = tuple(map(int, text.split("x")))
            known[f"{prefix}-{math.prod(shape) * generation.cores}"] = Topology(generation, shape, slices)
    if slices < 1:
        raise UserError(f"--slices must be at least 1, not {slices}.")
    usual = re.sub("^v5litepod", "v5e", name.lower())
    if usual in known:
        return known[usual]
    prefix = usual.partition("-")[0]
    sizes = [each for each in known if each.startswith(f"{prefix}-")]
    cure = f"Choose from: {', '.join(sizes)}." if sizes else suggest(prefix, _GENERATIONS)
    raise UserError(f"There is no topology '{name}'. A name is a generation and a size, as in v5e-256. {cure}")
