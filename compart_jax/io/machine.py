"""What this process has to work with: its cores and its screen."""

import os
import sys


def cores() -> list[int]:
    """Those that this process may use, which a scheduler can make fewer than the machine's."""
    return sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else list(range(os.cpu_count() or 1))


def can_redraw() -> bool:
    """Whether a progress bar can draw over itself, as in a terminal or a notebook and not in a log file."""
    return sys.stderr.isatty() or "ipykernel" in sys.modules
