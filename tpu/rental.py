"""The life of one TPU: creating it, waiting for it, noticing its loss, and deleting it."""

import contextlib
import os
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from cloud import Cloud, GcloudError, run
from messages import Failure, UserError, say

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
PATIENCE_POLLS = 40
# One call can take minutes, because gcloud itself tries ssh ten times.
_PATIENCE_SECONDS = 900
_LEAST_RETRIES = 2
_MOST_DELETE_FAILURES = 8
# Google Cloud refuses to delete a request that is between states, and provisioning can take hours.
_UNDELETABLE_STATES = ("CREATING", "PROVISIONING", "SUSPENDING", "DELETING")
_SERVING_QUOTA = (
    " A v5litepod-8 draws on the quota for serving, which often allows 4 chips. "
    "Try v5litepod-4, or v5litepod-16, which draws on the quota for training."
)

_Result = TypeVar("_Result")


class Lost(Failure):
    """The TPU was preempted or broke down. A new one can continue the job."""


class Unreachable(Failure):
    """Google Cloud says that the TPU is up, but ssh keeps failing."""


@contextlib.contextmanager
def _uninterrupted() -> Iterator[None]:
    """Holds signals back. A creation or deletion that is cut short may leave a TPU that nobody knows of."""
    previous = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous)


class Rental:
    def __init__(self, cloud: Cloud, name: str, poll_seconds: float) -> None:
        self.cloud = cloud
        self.name = name
        self.poll_seconds = poll_seconds
        # The label of the one request that may be deleted. The name is not enough: someone else may take it.
        self.launch: str | None = None
        self.has_been_active = False

    def pause(self) -> None:
        time.sleep(self.poll_seconds)

    def create(self, flags: Sequence[str]) -> None:
        hint = _SERVING_QUOTA if "--accelerator-type=v5litepod-8" in flags else ""
        say(f"Creating {self.name} in {self.cloud.zone}.")
        self.launch = os.urandom(8).hex()
        for _ in range(PATIENCE_POLLS):
            try:
                with _uninterrupted():
                    run(self.cloud.create_command(self.name, self.launch, flags))
                return
            except GcloudError as error:
                refusal = f"Google Cloud did not create {self.name}:\n{error}"
            if not self.has_been_active:
                raise UserError(f"{refusal}\nCheck the zone, the accelerator type and the project's quota.{hint}")
            # These flags have worked before, and the quota of a preempted TPU may take a while to come back.
            self.pause()
            with contextlib.suppress(GcloudError):
                if (request := self.cloud.requests().get(self.name)) and request.launch == self.launch:
                    return
        raise Failure(refusal)

    def check(self) -> tuple[str, int]:
        """Gives the state and, once it is ACTIVE, the number of hosts. Raises if the TPU is gone."""
        request = self.cloud.requests().get(self.name)
        deleted = Failure(f"Someone deleted {self.name}, so it is not created again. The same command resumes.")
        if not request or request.launch != self.launch or request.state == "DELETING":
            self.launch = None
            raise deleted
        ending = request.state in ("SUSPENDING", "SUSPENDED")
        if ending and request.ended_by_user:
            raise deleted
        if request.state == "FAILED":
            kind = Lost if self.has_been_active else Failure
            raise kind(f"Google Cloud could not provide {self.name}, or --queue-hours ran out: {request.error}")
        if ending:
            raise Lost(f"{self.name} was preempted.")
        if request.state != "ACTIVE":
            return request.state, 0
        self.has_been_active = True
        state, hosts = self.cloud.node(self.name)
        if state in ("PREEMPTED", "TERMINATED"):
            raise Lost(f"{self.name} was preempted.")
        return state, hosts

    def _check_when_online(self) -> tuple[str, int]:
        """Waits for as long as gcloud fails: the job needs no launcher, and nothing could be deleted anyway."""
        warned = False
        while True:
            try:
                return self.check()
            except GcloudError as error:
                if not warned:
                    say(f"No answer about {self.name}, which may still be billed. Trying until there is one.\n{error}")
                warned = True
                self.pause()

    def confirm_alive(self) -> None:
        self._check_when_online()

    def wait_until_active(self) -> int:
        """Gives the number of hosts."""
        shown = None
        while True:
            state, hosts = self._check_when_online()
            if state != shown:
                say(f"{self.name} is {state}.")
            if hosts:
                return hosts
            shown = state
            self.pause()

    def persist(self, call: Callable[[], _Result]) -> _Result:
        """Repeats a call that needs ssh until it works, the TPU is gone, or patience ends."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        for poll in range(PATIENCE_POLLS):
            try:
                return call()
            except GcloudError as error:
                trouble = str(error)
            failed_at = time.monotonic()
            self.confirm_alive()
            if poll == 0:
                say(f"ssh failed; trying again.\n{trouble}")
            # Time without a network here is not the TPU's fault.
            deadline += time.monotonic() - failed_at
            if time.monotonic() > deadline and poll >= _LEAST_RETRIES:
                break
            self.pause()
        hint = "\nCheck that the firewall admits port 22." if "timed out" in trouble else ""
        raise Unreachable(f"{self.name} cannot be reached over ssh. gcloud said:\n{trouble}{hint}")

    def delete(self) -> None:
        """Returns only once the request is gone."""
        launch, self.launch = self.launch, None
        if launch is None:
            return
        failures, shown = 0, None
        with _uninterrupted():
            while True:
                try:
                    request = self.cloud.requests().get(self.name)
                    if not request or request.launch != launch:
                        return
                    if shown is None:
                        say(f"Deleting {self.name}. This takes minutes, and Ctrl-C does not cut it short.")
                    if request.state not in _UNDELETABLE_STATES:
                        shown = request.state
                        run(self.cloud.delete_command(self.name))
                        say(f"Deleted {self.name}.")
                        return
                    if request.state != shown:
                        say(f"Waiting while it is {request.state}. Ctrl-\\ quits, and leaves the deletion to you.")
                    shown = request.state
                except GcloudError as error:
                    failures += 1
                    if failures == _MOST_DELETE_FAILURES:
                        # Said here, because a signal that was held back would replace the exception.
                        say(f"{self.name} MAY STILL BE BILLED. Delete it with: {self.launcher_command('delete')}")
                        raise Failure(f"Could not delete {self.name}:\n{error}") from None
                time.sleep(self.poll_seconds * (1 + failures))

    def launcher_command(self, action: str) -> str:
        return f"python tpu/launch.py {action} {self.name} --zone={self.cloud.zone} --project={self.cloud.project}"
