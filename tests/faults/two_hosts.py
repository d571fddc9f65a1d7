"""What each of two hosts does for `test_hosts`: many runs in one process, as in a sweep. It prints each outcome."""

import os
import pathlib
import signal
import sys
from unittest import mock

import jax

from compart_jax import config
from compart_jax.data.sources import Text
from compart_jax.distributed import devices
from compart_jax.io import cli
from compart_jax.train import train
from tests.faults import processes, tiny

# The paper's interventions in a small model. Both hosts, and the test itself, train this.
OVERRIDES = {
    "model.size": "2-32",
    "model.context": 16,
    "translation.ratio": 0.25,
    # Adam magnifies rounding. At smoke scale's rate, a hundred times the paper's, InfoNCE's loss drifts by 1.5e-4.
    "optimizer.learning_rate": 2e-4,
    "train.steps": 50,
    "train.batch_size": 16,
    "eval.per_decade": 2,
    "log.every": 1,
    "checkpoint.every": 25,
}


def load(corpus, **overrides):
    return config.load("c8_infonce:smoke", OVERRIDES | {"data.path": str(corpus)} | overrides)


def main(corpus, root):
    devices.start()
    second, exists = jax.process_index() == 1, os.path.exists

    def attempt(name, folder, **overrides):
        processes.attempt(name, lambda: train(load(corpus, **overrides), root / folder, quiet=True))

    attempt("missing data", "unused", **({"data.path": str(root / "nowhere")} if second else {}))
    attempt("other flags", "unused", seed=int(second))
    # The second host looks for the first one's files on a disk of its own.
    with mock.patch.object(os.path, "exists", lambda path: not (second and "apart" in str(path)) and exists(path)):
        attempt("own disks", "apart")
    with tiny.during(17, lambda _: second and os.kill(os.getpid(), signal.SIGTERM)):
        attempt("signal", "run")
    with mock.patch.object(Text, "rows", autospec=True, side_effect=Text.rows) as rows:
        attempt("resumed", "run")
    indices = [place for call in rows.call_args_list if call.args[1] == "train" for place in call.args[2].tolist()]
    processes.report("rows", 0, indices)
    attempt("finished", "run")
    with tiny.during(53, lambda _: second and 1 / 0):
        attempt("bug", "run", **{"train.steps": 60})


if __name__ == "__main__":
    cli.run(lambda: main(*map(pathlib.Path, sys.argv[1:])))
