"""Joins the hosts of a job, when the environment asks for it or this is a host of a TPU pod."""

import os
import sys
from typing import Any

import jax

from compart_jax.distributed.hosts import jax_internals, watch
from compart_jax.errors import ReportedError, UserError, first_line

_DETECT = "COMPART_JAX_DISTRIBUTED"
_COORDINATOR, _COUNT, _INDEX = _EXPLICIT = (
    "COMPART_JAX_COORDINATOR",
    "COMPART_JAX_HOST_COUNT",
    "COMPART_JAX_HOST_INDEX",
)
_TIMEOUT = "COMPART_JAX_HOST_TIMEOUT"
_DEFAULT_TIMEOUT_SECONDS = 100


def join() -> bool:
    """Returns whether this process is part of a distributed job. It must come before any use of a device."""
    timeout = _whole_number(_TIMEOUT, least=1) if os.environ.get(_TIMEOUT) else _DEFAULT_TIMEOUT_SECONDS
    if not jax.distributed.is_initialized():
        options = _options()
        if options is None:
            return False
        _initialize(options, timeout)
    watch.start(timeout)
    return True


def _options() -> dict[str, Any] | None:
    if any(os.environ.get(name) for name in _EXPLICIT):
        return _explicit_options()
    detect = os.environ.get(_DETECT, "")
    if detect not in ("", "0", "1"):
        raise UserError(f"{_DETECT} is '{detect}'. Set it to 1 or 0.")
    return {} if detect == "1" or (not detect and jax_internals.on_a_pod()) else None


def _explicit_options() -> dict[str, Any]:
    if missing := [name for name in _EXPLICIT if not os.environ.get(name)]:
        raise UserError(f"{missing[0]} is not set. To join hosts by hand, set all of {', '.join(_EXPLICIT)}.")
    address, count, index = os.environ[_COORDINATOR], _whole_number(_COUNT, least=1), _whole_number(_INDEX, least=0)
    name, _, port = address.rpartition(":")
    if not (name and port.isdecimal() and 0 < int(port) < 2**16):
        raise UserError(f"{_COORDINATOR} is '{address}'. Set it to ADDRESS:PORT, with the address of host 0.")
    if index >= count:
        raise UserError(f"{_INDEX} is {index}, but {count} hosts have the indices 0 to {count - 1}.")
    return {
        "coordinator_address": address,
        "num_processes": count,
        "process_id": index,
        "cluster_detection_method": "deactivate",
        # By default the coordinator listens on every interface.
        "coordinator_bind_address": address if name in ("localhost", "127.0.0.1", "[::1]") else None,
    }


def _whole_number(name: str, least: int) -> int:
    text = os.environ[name]
    if not text.isdecimal() or int(text) < least:
        raise UserError(f"{name} is '{text}'. Set it to a whole number of at least {least}.")
    return int(text)


def _initialize(options: dict[str, Any], timeout: int) -> None:
    # That service would take over SIGTERM. `training.signals` does its job, for Ctrl-C too.
    jax.config.update("jax_enable_preemption_service", False)
    print(f"Waiting up to {3 * timeout} s for all hosts to join.", file=sys.stderr, flush=True)
    try:
        # JAX aborts when it misses a host, so its limit comes after that of `watch`, which explains itself.
        jax.distributed.initialize(
            **options, initialization_timeout=3 * timeout, heartbeat_timeout_seconds=2 * timeout + 30
        )
    except ValueError as error:
        raise UserError(f"No cluster was found ({error}) Unset {_DETECT}, or set {', '.join(_EXPLICIT)}.") from None
    except RuntimeError as error:
        raise ReportedError(f"The hosts could not be joined: {first_line(error)}") from error
