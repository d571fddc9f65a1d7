"""What this process has to work with: its processor and its screen."""

import os
import pathlib
import sys

_PROCESSORS = pathlib.Path("/proc/cpuinfo")


def cores() -> list[int]:
    """Those that this process may use, which a scheduler can make fewer than the machine's."""
    return sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else list(range(os.cpu_count() or 1))


def lacks_bfloat16() -> bool:
    """Whether Linux lists none of the processor's instructions for it: `avx512_bf16`, `amx_bf16`, or Arm's `bf16`."""
    return _PROCESSORS.exists() and "bf16" not in _PROCESSORS.read_text()


def can_redraw() -> bool:
    """Whether a progress bar can draw over itself, as in a terminal or a notebook and not in a log file."""
    return sys.stderr.isatty() or "ipykernel" in sys.modules
