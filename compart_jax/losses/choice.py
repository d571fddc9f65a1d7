"""Which kernel computes the exact loss."""

from compart_jax.errors import UserError
from compart_jax.losses.kernels import interface, xla


def kernel(name: str, platform: str) -> interface.Kernel:
    """The kernel for `train.kernel`. `auto` takes Pallas only where it has been measured faster: nowhere so far."""
    if name != "pallas":
        return xla.Tiled.for_platform(platform)
    if platform not in ("cpu", "gpu", "tpu"):
        raise UserError(f"train.kernel=pallas has no kernel for the platform '{platform}'. Use train.kernel=xla.")
    # Pallas is slow to import, and most runs do not need it.
    from compart_jax.losses.kernels import pallas_gpu, pallas_tpu

    return pallas_gpu.PallasGpu() if platform == "gpu" else pallas_tpu.PallasTpu(interpret=platform == "cpu")
