"""`train.kernel=auto`: times the candidates once for a device and a shape, and remembers the fastest right one."""

import contextlib
import hashlib
import json
import math
import pathlib
from collections.abc import Callable
from typing import Any

import jax
from jax.sharding import Mesh

import compart_jax
from compart_jax.distributed import hosts
from compart_jax.errors import ReportedError, UserError
from compart_jax.io import storage
from compart_jax.losses import choice
from compart_jax.losses.choice import Choice
from compart_jax.losses.trial import KernelTrial
from compart_jax.model import Decoder

_FORMAT_VERSION = 1
# Of a device in a microbatch. Fewer take well under a millisecond with any kernel, which would not repay the timing.
_FEWEST_LOGITS = 2**26
# The part of a device's memory that a faster kernel may take beyond what the untuned one does.
_SPARE_MEMORY = 1 / 16


def fastest(mesh: Mesh, decoder: Decoder, shape: tuple[int, int], say: Callable[[str], None]) -> Choice:
    """For microbatches of `shape`, sequences by positions. Every host calls it, and gets the same choice."""
    device = mesh.devices.flat[0]
    candidates = choice.candidates(device.platform)
    if len(candidates) == 1 or math.prod(shape) * decoder.vocab_size < _FEWEST_LOGITS * mesh.size:
        return candidates[0]
    case = {
        "device": device.device_kind,
        "mesh": dict(mesh.shape),
        "shape": [*shape, decoder.width, decoder.vocab_size],
        "dtype": decoder.dtype,
        "candidates": list(map(str, candidates)),
        "versions": [compart_jax.__version__, jax.__version__],
    }
    path = storage.cache_folder() / "kernels" / f"{hashlib.sha256(json.dumps(case).encode()).hexdigest()[:16]}.json"
    known = hosts.from_process_zero(lambda: _read(path))
    if known and known in case["candidates"]:
        return Choice.parse(known)

    say(f"Timing {len(candidates)} loss kernels, once for this device and shape.")
    trial = KernelTrial(mesh, decoder, shape)
    findings = {str(each): trial(each.kernel(device.platform)) for each in candidates}
    best = _best(findings, hosts.gather((mesh.local_devices[0].memory_stats() or {}).get("bytes_limit"))[0])
    for name, found in findings.items():
        if not found["ok"] and "refusal" not in found:
            say(f"The kernel {name} disagrees with the plain loss here, and is not used.")
    # Where the untuned kernel could not run, the device was short of memory, and the timings may not last.
    if hosts.is_process_zero() and "refusal" not in findings[str(candidates[0])]:
        _write(path, {"format_version": _FORMAT_VERSION, "choice": best, "case": case, "findings": findings})
    return Choice.parse(best)


def _best(findings: dict[str, dict[str, Any]], memory_bytes: int | None) -> str:
    """The first of `findings` is the untuned kernel's."""
    untuned = next(iter(findings.values()))
    right = {name: found for name, found in findings.items() if found["ok"]}
    if not right and "refusal" in untuned:
        return next(iter(findings))  # Training meets the same error, and explains it.
    if not right:
        raise ReportedError("No loss kernel agrees with the plain loss on this device. Run compart_jax.selfcheck.")
    room = min(found["scratch_bytes"] for found in right.values()) + _SPARE_MEMORY * (memory_bytes or math.inf)
    return min(
        (name for name in right if right[name]["scratch_bytes"] <= room), key=lambda name: right[name]["seconds"]
    )


def _read(path: pathlib.Path) -> str | None:
    try:
        return storage.read_versioned_json(path, _FORMAT_VERSION).get("choice")
    except (OSError, UserError):
        return None


def _write(path: pathlib.Path, record: dict[str, Any]) -> None:
    # Without its cache, the next run only has to time again.
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        storage.write_json(path, record)
