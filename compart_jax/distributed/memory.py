"""What to change when a step does not fit its devices."""

import contextlib
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ml_collections import ConfigDict

from compart_jax.errors import ReportedError

if TYPE_CHECKING:  # `aot` uses this module in a process that must not import JAX.
    from jax.sharding import Mesh

# As XLA words it for a CPU, a GPU and a TPU. A full disk and a busy bucket are RESOURCE_EXHAUSTED too.
_OUT_OF_MEMORY = re.compile(
    r"(out of memory(?! in memory space vmem)|would exceed memory|failed to allocate|attempting to (allocate|reserve))",
    re.IGNORECASE,
)


class OutOfMemoryError(ReportedError):
    """A device had too little memory for the run."""


def is_shortage(message: str) -> bool:
    return bool(_OUT_OF_MEMORY.search(message))


def activation_advice(train: ConfigDict, remat: bool, devices: int) -> list[str]:
    """Flags that hold fewer activations and leave the results as they are. `train` is the config's section."""
    advice = [] if remat else ["--config.model.remat=true, to recompute the layers' activations"]
    if (sequences := train.batch_size // (devices * train.microbatches)) > 1:
        parts = train.microbatches * next(n for n in range(2, sequences + 1) if sequences % n == 0)
        advice.append(
            f"--config.train.microbatches={parts} or more, to hold fewer than {sequences:,} sequences on a device"
        )
    return advice


@contextlib.contextmanager
def explained(train: ConfigDict, remat: bool, mesh: "Mesh") -> Iterator[None]:
    """Turns XLA's error for a lack of memory into a message that names the keys to change."""
    try:
        yield
    except (RuntimeError, ValueError) as error:
        cause = next((line for line in str(error).splitlines() if is_shortage(line)), None)
        if cause is None:
            raise
        advice = activation_advice(train, remat, mesh.size)
        if (copies := mesh.shape["data"]) > 1:
            advice.append(f"--config.mesh.fsdp={copies * mesh.shape['fsdp']}, to share each parameter more widely")
        lines = [f"The step does not fit the memory of this {mesh.devices.flat[0].device_kind}: {cause.strip()[:200]}"]
        if advice:
            lines += ["These save memory and leave the results as they are:", *(f"  {each}" for each in advice)]
        lines.append("A smaller train.batch_size, model.context or model.size saves memory too, but is another run.")
        if mesh.devices.flat[0].platform == "gpu":
            lines.append("Another program may be using the GPU: nvidia-smi lists them.")
        raise OutOfMemoryError("\n".join(lines)) from error
