"""The kernels that can compute the exact loss, and the block sizes worth trying with each."""

from typing import NamedTuple

from compart_jax.errors import UserError
from compart_jax.losses.kernels import interface, xla


class Choice(NamedTuple):
    name: str  # `xla` or `pallas`.
    sizes: tuple[int, ...] = ()  # The kernel's first arguments. Empty means its defaults for the platform.

    def __str__(self) -> str:
        return f"{self.name} {'x'.join(map(str, self.sizes))}".strip()

    @classmethod
    def parse(cls, text: str) -> "Choice":
        name, _, sizes = text.partition(" ")
        return cls(name, tuple(int(size) for size in sizes.split("x") if size))

    def kernel(self, platform: str) -> interface.Kernel:
        if self.name != "pallas":
            return xla.Tiled(self.sizes[0], self.sizes[1]) if self.sizes else xla.Tiled.for_platform(platform)
        if platform not in ("cpu", "gpu", "tpu"):
            raise UserError(f"train.kernel=pallas has no kernel for the platform '{platform}'. Use train.kernel=xla.")
        # Pallas is slow to import, and a run on a CPU does not need it.
        from compart_jax.losses.kernels import pallas_gpu, pallas_tpu

        if platform == "gpu":
            return pallas_gpu.PallasGpu(*self.sizes)  # type: ignore[arg-type]
        return pallas_tpu.PallasTpu(interpret=platform == "cpu")


_CANDIDATES = {
    "gpu": ("xla", "xla 4096x32768", "pallas 64x64x2", "pallas 128x64x2", "pallas 128x128x2"),
    "tpu": ("xla", "xla 4096x2048", "pallas"),
}


def untuned(setting: str) -> Choice:
    """For a value of `train.kernel`, where nothing has been timed."""
    return Choice("pallas" if setting == "pallas" else "xla")


def candidates(platform: str) -> list[Choice]:
    """What `train.kernel=auto` times. The first is the untuned choice."""
    return [Choice.parse(text) for text in _CANDIDATES.get(platform, ("xla",))]
