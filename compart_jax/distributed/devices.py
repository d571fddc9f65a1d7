"""Starts JAX's back end, and knows what its devices can do."""

import contextlib
import ctypes
import functools
import math
import os
import platform
import re
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from typing import Any

import jax
from etils import epath
from jax.experimental.compilation_cache import compilation_cache

from compart_jax.distributed import hosts
from compart_jax.errors import UserError
from compart_jax.io import machine, screen, storage

# Dense TFLOP/s of one JAX device in bfloat16 and in full float32, from the makers' data sheets. The first pattern that
# matches whole words of a device's kind holds. A part of a GPU (MIG) and a TPU's float32 have no stated peak.
_PEAK_TERAFLOPS: dict[str, tuple[float | None, float | None]] = {
    "MIG|TPU v4 lite": (None, None),
    "TPU v4": (275, None), "TPU v5 lite|TPU v5e": (197, None), "TPU v5p?": (459, None), "TPU v6e?": (918, None),
    "T4": (None, 8.1), "L4": (121, 30.3), "L40S": (362, 91.6), "A100": (312, 19.5),
    "H100 PCIe": (756, 51), "H[12]00 NVL": (835, 60), "H100|G?H200": (989, 67), "B200": (2250, 75), "GB200": (2500, 80),
}  # fmt: skip
_MOST_CPU_DEVICES = 8
# Ampere's.
_BFLOAT16_CAPABILITY = 8.0
_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8
_LLVM_LEVEL = "xla_backend_optimization_level"
_COMPILER_OPTIONS: dict[str, dict[str, Any]] = {
    "cpu": {"xla_cpu_prefer_vector_width": 512},
    "gpu": {
        # For results that repeat bit for bit: no atomic sums, and no kernel chosen by how a timing fell.
        "xla_gpu_deterministic_ops": True,
        "xla_gpu_exclude_nondeterministic_ops": True,
        # Without this, such a scatter is a loop over its indices.
        "xla_gpu_enable_scatter_determinism_expander": True,
        # XLA's own matmuls are slow untuned, and cuBLAS's are not.
        "xla_gpu_enable_triton_gemm": False,
        # The scheduler puts work off, and so keeps activations, until memory reaches this percentage of nine tenths of
        # the GPU's. Its default of 95 is more than the three quarters that JAX takes.
        "xla_gpu_memory_limit_slop_factor": 80,
    },
}


@functools.cache
def start() -> bool:
    """Sets JAX up and joins the hosts, once. Returns whether the CPU's cores were made devices here."""
    # A thread keeps the arena that it first had, so this has to come before the back end's threads if it can.
    if jax.config.values["jax_platforms"] == "cpu" or not machine.may_have_accelerator():
        _keep_freed_memory()
    joined = hosts.join()
    # Hosts may differ in their cores, and each must bring as many devices.
    split_cores = not joined and _split_cores()
    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
        if jax.process_count() == 1:  # Several hosts take `sharing_compiled`.
            compilation_cache.set_cache_dir(str(storage.cache_folder() / "compiled"))
    if not hosts.is_process_zero():
        screen.mute()
    if jax.default_backend() == "cpu":
        _keep_freed_memory()
        if warning := unused_gpu_warning():
            screen.log.warning(warning)
    if jax.process_count() > 1 and not joined:
        raise UserError(f"This is one of {jax.process_count()} hosts. Set COMPART_JAX_DISTRIBUTED=1 on each of them.")
    return split_cores


@contextlib.contextmanager
def sharing_compiled(workdir: epath.Path) -> Iterator[None]:
    """Keeps several hosts' compiled programs in a folder that all of them read, since JAX lets only the first write.

    A cache that is set already holds: the user's, a single host's, or that of the sweep around a run.
    """
    if jax.process_count() == 1 or jax.config.values["jax_compilation_cache_dir"] is not None:
        yield
        return
    # XLA's own caches for a GPU would go there too, and it cannot write to a bucket.
    jax.config.update("jax_persistent_cache_enable_xla_caches", "none")
    compilation_cache.set_cache_dir(str(workdir / ".compiled"))
    compilation_cache.reset_cache()
    try:
        yield
    finally:
        compilation_cache.set_cache_dir(None)
        compilation_cache.reset_cache()


def _split_cores() -> bool:
    """XLA shares small operations between threads poorly. With a device for each core, each runs its own loops."""
    flags = os.environ.get("XLA_FLAGS", "")
    if jax.config.values["jax_num_cpu_devices"] > 0 or "device_count" in flags:
        return False
    cores = len(machine.cores())
    try:
        jax.config.update("jax_num_cpu_devices", min(2 ** int(math.log2(cores)), _MOST_CPU_DEVICES))
    except RuntimeError:  # A notebook has used JAX already.
        return False
    # By default XLA aborts when one core waits 40 s for another, as after Ctrl-Z or a laptop's sleep.
    os.environ["XLA_FLAGS"] = f"--xla_cpu_collective_call_terminate_timeout_seconds=10000000 {flags}"
    return True


def _keep_freed_memory() -> None:
    """XLA allocates a step's scratch memory anew each time. Left to itself, glibc unmaps it, and every page faults."""
    if platform.libc_ver()[0] == "glibc":
        for option, value in ((_M_ARENA_MAX, 1), (_M_MMAP_MAX, 0), (_M_TRIM_THRESHOLD, 2**31 - 1)):
            ctypes.CDLL(None).mallopt(option, value)


def unused_gpu_warning() -> str | None:
    """For a JAX that runs on the CPU: what to say if there is an NVIDIA GPU, and the user did not turn it off."""
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if hidden or jax.config.values["jax_platforms"] or not (program := shutil.which("nvidia-smi")):
        return None
    try:
        query = [program, "--query-gpu=name", "--format=csv,noheader"]
        names = subprocess.run(query, capture_output=True, text=True, timeout=10, check=True).stdout.splitlines()
    except (OSError, subprocess.SubprocessError):
        return None
    if not names:
        return None
    return (
        f"this machine has a GPU ({names[0].strip()}), but JAX runs on the CPU. On Linux or WSL, install the extra "
        f'.[cuda], or run pip install "jax[cuda12]=={jax.__version__}". To stay on the CPU, set JAX_PLATFORMS=cpu.'
    )


def default_scale() -> str:
    """The largest scale that suits the devices."""
    start()
    return "laptop" if jax.default_backend() == "cpu" else "paper"


def devices(rows: int) -> Sequence[Any]:
    """The devices for batches of `rows`. Of cores that `start` split, it takes as many as divide them."""
    if start() and jax.default_backend() == "cpu" and jax.process_count() == 1:
        return jax.devices()[: math.gcd(rows, jax.device_count())]
    return jax.devices()


def memory_bytes() -> int | None:
    """As much of one device's memory as JAX may take."""
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")


def compiler_options(device: Any) -> dict[str, Any]:
    options = dict(_COMPILER_OPTIONS.get(device.platform, {}))
    if device.platform == "cpu" and _LLVM_LEVEL not in os.environ.get("XLA_FLAGS", ""):
        options[_LLVM_LEVEL] = 1  # Higher ones compile more slowly, and make no step faster.
    return options


def cuda_capability(device: Any) -> float | None:
    """Of an NVIDIA GPU, such as 7.5 for a T4. An AMD GPU gives a name in its place."""
    try:
        return float(device.compute_capability) if device.platform == "gpu" else None
    except ValueError:
        return None


def matmul_dtype(device: Any, wanted: str) -> str:
    """`model.dtype`, or float32 on a device that could only emulate bfloat16."""
    if device.platform == "cpu":
        return "float32" if machine.lacks_bfloat16() else wanted
    return "float32" if (cuda_capability(device) or math.inf) < _BFLOAT16_CAPABILITY else wanted


def peak_flops(device: Any, dtype: str) -> float | None:
    """The device's peak in FLOP/s, where it is known."""
    known = (peaks for name, peaks in _PEAK_TERAFLOPS.items() if re.search(rf"\b({name})\b", device.device_kind))
    peak = next(known, (None, None))[dtype == "float32"]
    return peak and peak * 1e12
