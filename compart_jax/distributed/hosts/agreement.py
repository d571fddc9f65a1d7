"""Lets the hosts share small values and mistakes. Every host must make the same calls in the same order."""

import contextlib
import itertools
import json
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import jax

from compart_jax import errors
from compart_jax.distributed.hosts import watch

_Value = TypeVar("_Value")
_rounds = itertools.count()


def is_process_zero() -> bool:
    """Whether this is the host that writes the records and the screen."""
    return jax.process_index() == 0


def gather(value: _Value) -> list[_Value]:
    """Each host's JSON value, the first host's first."""
    return _exchange(value, None) if watch.current else [value]


def from_process_zero(function: Callable[[], _Value]) -> _Value:
    """Calls `function` on the first host alone. All get its JSON result, or its error."""
    with together():
        value = function() if is_process_zero() else None
    return gather(value)[0]  # type: ignore[return-value]


@contextlib.contextmanager
def together() -> Iterator[None]:
    """All hosts leave the block together, and if it raised on one, it raises on all. Collectives need `lockstep`."""
    try:
        yield
    except (Exception, errors.StoppedBySignal) as error:
        if watch.current and watch.current.announced:
            watch.current.leave()  # A caller that caught the error would go on without the others.
        if watch.current:
            _exchange(None, errors.outcome(error))
        raise
    gather(None)


def _exchange(value: Any, failure: tuple[int, str] | None) -> list[Any]:
    assert watch.current
    host, key = watch.current, f"compart_jax/round/{next(_rounds)}"
    host.client.key_value_set(f"{key}/{host.index}", json.dumps([jax.process_index(), host.index, failure, value]))
    try:
        host.client.wait_at_barrier(key, 1000 * (host.timeout if failure else watch.PATIENCE_SECONDS))
    except jax.errors.JaxRuntimeError:
        host.announce(*(failure or (1, "error: The hosts fell out of step. Give all of them the same command.")))
        host.leave()
    entries = sorted(json.loads(entry) for _, entry in host.client.key_value_dir_get(key))
    for _, index, other, _ in entries:
        if other and not failure:
            raise _relayed(index, *other)
    return [entry[-1] for entry in entries]


def _relayed(host: int, status: int, message: str) -> BaseException:
    if status > 128:
        return errors.StoppedBySignal(message, status - 128)
    kind = errors.UserError if status == errors.UserError.exit_status else errors.ReportedError
    return kind(f"On host {host}: {message.removeprefix('error: ')}")
