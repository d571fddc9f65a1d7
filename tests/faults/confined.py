"""Runs a module as `python -m` does, confined to loopback, and with the fault that $FAULT describes.

FAULT is JSON. It strikes `delay` seconds after step `step`, where 0 is the start. It is one of:
  signal      the process sends it to itself
  file_limit  writes past this size of a file fail
  fill        this small disk is filled, at first but for `spare` bytes, and kept full
"""

import contextlib
import functools
import ipaddress
import json
import os
import resource
import runpy
import shutil
import sys
import threading

# However fast the machine, a run gets no further than this before its fault strikes.
MOST_STEPS_AFTER = 12


def _refuse_other_hosts(event, arguments):
    if event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    elif event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if host not in (None, "localhost") and not (host[0] in "1:" and ipaddress.ip_address(host).is_loopback):
        raise RuntimeError(f"A test tried to reach {host}.")


def _keep_collectives_on_loopback():
    from jax._src.lib import _jax

    _jax.make_gloo_tcp_collectives = functools.partial(_jax.make_gloo_tcp_collectives, hostname="127.0.0.1")


def _fill(disk, spare):
    free = shutil.disk_usage(disk).free
    assert os.path.ismount(disk) and free < 2**26, "Only a disk made for the test may be filled."
    with contextlib.suppress(OSError), open(os.path.join(disk, "filler"), "ab", buffering=0) as file:
        file.write(bytes(max(0, free - spare)))


def _arm(step, delay=0.0, signal=None, file_limit=None, fill=None, spare=0):
    from compart_jax.training.checkpoint import Checkpoints
    from compart_jax.training.many_steps import ManySteps

    def strike():
        if signal:
            os.kill(os.getpid(), signal)
        elif fill:
            _fill(fill, spare)
        else:
            resource.setrlimit(resource.RLIMIT_FSIZE, (file_limit, file_limit))

    timer, update, open_checkpoints = threading.Timer(delay, strike), ManySteps.__call__, Checkpoints.__init__
    timer.daemon, steps_since = True, []

    def armed_open(*arguments):
        if step == 0:
            timer.start()
        open_checkpoints(*arguments)

    def armed_update(self, state, batches, first):
        calls = []
        for done, batch in enumerate(batches, first):
            state, made = one_step(self, state, batch, done)
            calls += made
        return state, calls

    def one_step(self, state, batch, done):
        if timer.ident is None and done >= step:
            timer.start()
        if timer.ident is not None:
            steps_since.append(done)
            if not delay or len(steps_since) > MOST_STEPS_AFTER:
                timer.join()
            if fill and len(steps_since) > MOST_STEPS_AFTER:
                _fill(fill, 0)
        return update(self, state, [batch], done)

    ManySteps.__call__, Checkpoints.__init__ = armed_update, armed_open


if __name__ == "__main__":
    sys.addaudithook(_refuse_other_hosts)
    _keep_collectives_on_loopback()
    if "STORAGE_EMULATOR_HOST" in os.environ:
        from compart_jax.training import lock

        lock.LEASE_SECONDS = 2.0
    if "FAULT" in os.environ:
        _arm(**json.loads(os.environ["FAULT"]))
    del sys.argv[0]
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
