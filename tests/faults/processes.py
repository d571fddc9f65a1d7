"""Starts real processes as the hosts of one job, on loopback."""

import contextlib
import json
import os
import pathlib
import signal
import socket
import subprocess
import sys
import tempfile
from typing import NamedTuple

from compart_jax import errors
from compart_jax.io import storage

_ROOT = pathlib.Path(__file__).parents[2]
# Only a hang takes this long.
_LIMIT_SECONDS = 900


class Ended(NamedTuple):
    status: int  # As a shell gives it: 128 + the signal that killed it.
    output: str


def run(command, hosts=1, devices=1, faults=None, environment=None, prefix=()):
    """Runs a module with its flags on every host. `faults` maps a host to its fault (see `confined`)."""
    shared = _environment(devices) | (environment or {})
    if hosts > 1:
        shared |= {"COMPART_JAX_COORDINATOR": f"127.0.0.1:{_free_port()}", "COMPART_JAX_HOST_COUNT": str(hosts)}

    faults, words = faults or {}, [*prefix, sys.executable, "-m", "tests.faults.confined", *map(str, command)]
    with contextlib.ExitStack() as stack:
        started = []
        for index in range(hosts):
            own = {"COMPART_JAX_HOST_INDEX": str(index)} if hosts > 1 else {}
            own |= {"FAULT": json.dumps(faults[index])} if index in faults else {}
            log = stack.enter_context(tempfile.TemporaryFile("w+", errors="replace"))
            # Through `cat`, since a limit on the size of files would cut the log short too.
            copier = stack.enter_context(subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=log))
            process = subprocess.Popen(words, cwd=_ROOT, env=shared | own, stdout=copier.stdin, stderr=copier.stdin)
            stack.callback(process.kill)
            started.append((process, copier, log))
        for index, (process, _, _) in enumerate(started):
            if faults.get(index, {}).get("signal") != signal.SIGSTOP:
                process.wait(_LIMIT_SECONDS)
        return [_ended(*parts) for parts in started]


def report(name, status, value):
    """In a started process: passes an outcome to `outcomes`."""
    print(f"\noutcome {json.dumps([name, status, value])}\n", end="", flush=True)


def attempt(name, function):
    """Reports what a function returns, or the exit status and the message with which it would end a command."""
    try:
        report(name, 0, function())
    except (errors.ReportedError, errors.StoppedBySignal) as error:
        report(name, *errors.outcome(error))


def outcomes(ended):
    """For each name, what each host reported."""
    found = {}
    for line in "\n".join(host.output for host in ended).splitlines():
        if line.startswith("outcome "):
            name, *outcome = json.loads(line.removeprefix("outcome "))
            found.setdefault(name, []).append(outcome)
    return found


def _ended(process, copier, log):
    process.kill()
    status = process.wait()
    copier.communicate()
    log.seek(0)
    return Ended(128 - status if status < 0 else status, log.read())


def _environment(devices):
    # Nothing else is inherited, so no credentials, proxies or cluster settings are.
    inherited = {name: os.environ[name] for name in ("PATH", "TMPDIR", "LANG", "LD_LIBRARY_PATH") if name in os.environ}
    cache = storage.cache_folder()
    return inherited | {
        "HOME": str(cache / "home"),
        "COMPART_JAX_CACHE": str(cache),
        "PYTHONPYCACHEPREFIX": str(cache / "bytecode"),
        "JAX_PLATFORMS": "cpu",
        "JAX_NUM_CPU_DEVICES": str(devices),
        "XLA_FLAGS": f"--xla_cpu_collective_call_terminate_timeout_seconds={_LIMIT_SECONDS} "
        + os.environ.get("XLA_FLAGS", ""),
        "TPU_SKIP_MDS_QUERY": "1",
        "NO_GCE_CHECK": "true",
    }


def _free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
