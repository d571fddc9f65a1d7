"""Ends every host when one fails or falls silent, even a host that is stuck in a collective.

JAX's own heartbeat ends them too, but with SIGABRT and a C++ stack, and it cannot pass on a host's error message. It is
left the one case that this cannot cover: the loss of the coordinator's host.
"""

import atexit
import contextlib
import json
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from typing import NoReturn

import jax

from compart_jax import errors
from compart_jax.distributed.hosts import jax_internals

# How long a host waits for others that are alive but busy.
PATIENCE_SECONDS = 1800
_POLL_SECONDS = 0.5
# For the main thread to close its files and leave by itself.
_GRACE_SECONDS = 3
_FAREWELL_SECONDS = 10
_ENDING, _GONE, _BEATS = "compart_jax/ending", "compart_jax/gone", "compart_jax/beats"


class Watch:
    """A thread that talks to the key-value store of JAX's coordinator, which needs no device."""

    def __init__(self, timeout: int) -> None:
        self.client, self.index, self.count = jax_internals.coordinator()
        self.timeout = timeout
        self.announced: tuple[int, str] | None = None
        self._finished, self._leaving = threading.Event(), threading.Lock()
        self._thread = threading.Thread(target=self._watch, name="host watch", daemon=True)
        self._thread.start()

    def announce(self, status: int, message: str) -> None:
        """The first ending that any host announces is that of all."""
        self.announced = self.announced or (status, message)
        with contextlib.suppress(jax.errors.JaxRuntimeError):
            self.client.key_value_set(_ENDING, json.dumps([self.index, *self.announced]))

    def leave(self) -> NoReturn:
        """Skips Python's shutdown, in which JAX and Orbax would wait for the other hosts."""
        with self._leaving:
            ending = self._get(_ENDING)
            host, status, message = json.loads(ending) if ending else (self.index, *(self.announced or (1, "")))
            origin = "" if self.announced == (status, message) else f"Host {host} ended the job:\n"
            with contextlib.suppress(OSError, jax.errors.JaxRuntimeError):
                sys.stdout.flush()
                print(origin + message, file=sys.stderr, flush=True)
            with contextlib.suppress(jax.errors.JaxRuntimeError):
                self._say_farewell()
            os._exit(status)

    def finish(self) -> None:
        """At Python's exit, keeps watch until every host has got as far."""
        if error := getattr(sys, "last_value", None):
            leave(*errors.outcome(error))
        try:
            self.client.wait_at_barrier("compart_jax/finished", PATIENCE_SECONDS * 1000)
        except jax.errors.JaxRuntimeError:
            leave(1, f"error: Host {self.index} finished, but the others did not. Give all hosts the same command.")
        self._finished.set()
        self._thread.join()

    def _say_farewell(self) -> None:
        # JAX aborts a process whose coordinator has gone, so the coordinator goes last.
        gone = self.client.key_value_increment(_GONE, 1)
        if self.index == 0:
            deadline = time.monotonic() + _FAREWELL_SECONDS
            while gone < self.count and time.monotonic() < deadline:
                time.sleep(0.1)
                gone = self.client.key_value_increment(_GONE, 0)
            time.sleep(_POLL_SECONDS)

    def _watch(self) -> None:
        neighbour, last_beat, silent_polls = (self.index + 1) % self.count, None, 0
        while not self._finished.wait(_POLL_SECONDS):
            with contextlib.suppress(jax.errors.JaxRuntimeError):
                self.client.key_value_increment(f"{_BEATS}/{self.index}", 1)
            beat = self._get(f"{_BEATS}/{neighbour}")
            # Polls are counted rather than seconds, so that a host which was itself suspended blames nobody.
            last_beat, silent_polls = beat, silent_polls + 1 if beat == last_beat else 0
            if silent_polls * _POLL_SECONDS > self.timeout:
                self.announce(1, _lost(f"Host {neighbour} has been silent for {self.timeout} s"))
            if self.announced or self._get(_ENDING):
                time.sleep(_GRACE_SECONDS)
                self.leave()

    def _get(self, key: str) -> str | None:
        try:
            return self.client.key_value_try_get(key)
        except jax.errors.JaxRuntimeError:
            return None


current: Watch | None = None


def start(timeout: int) -> None:
    global current
    if current is None and jax_internals.coordinator()[2] > 1:
        current = Watch(timeout)
        atexit.register(current.finish)
        if threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            signal.signal(signal.SIGTERM, _stop_between_runs)


def leave(status: int, message: str) -> None:
    """Ends this host and all others with a message. On a single host it only returns."""
    if current:
        current.announce(status, message)
        current.leave()


@contextlib.contextmanager
def lockstep() -> Iterator[None]:
    """For code with collectives, in which the others would wait for ever for a host that fails. It ends the job."""
    try:
        yield
    except (errors.DivergedError, errors.StoppedBySignal):  # Every host raises these, at the same step.
        raise
    except BaseException as error:
        if current:
            # Gloo carries the collectives between CPUs.
            cut_off = "gloo" in str(error).lower()
            current.announce(*((1, _lost("Another host has gone")) if cut_off else errors.outcome(error)))
        raise


def _lost(what: str) -> str:
    return f"error: {what}. The same command continues from the last checkpoint."


def _stop_between_runs(number: int, _: object) -> NoReturn:
    raise errors.StoppedBySignal("Stopped, with nothing to save. The same command continues.", number)
