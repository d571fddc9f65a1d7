"""The smallest run that has every part of a checkpoint and of an evaluation. Also a config file."""

import contextlib
import os
import struct
from unittest import mock

from compart_jax import config
from compart_jax.io import records
from compart_jax.training.loop import Loop
from compart_jax.training.many_steps import ManySteps

_SETTINGS = {
    "compartments": 2,
    "model.size": "1-8",
    "model.head_size": 8,
    "model.context": 8,
    "train.steps": 30,
    "train.batch_size": 4,
    "eval.rows": 4,
    "eval.per_decade": 8,
    "checkpoint.every": 10,
    "mesh.vocab": 1,
}


def get_config(scale="smoke"):
    return config.override(config.default(scale), _SETTINGS)


def load(corpus, **overrides):
    """`train__steps=5` stands for `train.steps`."""
    return config.load(f"{__file__}:smoke", _dotted(corpus, overrides))


def command(corpus, workdir, **overrides):
    flags = [f"--config.{key}={value}" for key, value in _dotted(corpus, overrides).items()]
    return ["compart_jax.main", f"--config={__file__}:smoke", f"--workdir={workdir}", *flags]


def curve(folder):
    """Every row of a run without its timing, which is all that may differ between two runs of one config."""
    return [{key: row[key] for key in row if key != "tokens_per_second"} for row in records.read_metrics(folder)]


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


def tensorboard_curve(folder, tag):
    """Reads the events as TensorBoard does, which drops what a restart supersedes."""
    from tensorboardX.proto import event_pb2

    points = []
    for path in sorted((folder / "tensorboard").iterdir()):
        rest = path.read_bytes()
        while rest:
            (size,) = struct.unpack_from("<Q", rest)
            event, rest = event_pb2.Event.FromString(rest[12 : 12 + size]), rest[16 + size :]
            if event.HasField("session_log"):
                points = [point for point in points if point[0] < event.step]
            points += [(event.step, value.simple_value) for value in event.summary.value if value.tag == tag]
    return points


def _dotted(corpus, overrides):
    return {"data.path": os.fspath(corpus)} | {key.replace("__", "."): value for key, value in overrides.items()}


@contextlib.contextmanager
def during(step, act):
    """Calls `act` as that step begins. It may return a state to go on with."""
    update, pauses = ManySteps.__call__, Loop._pauses

    def acting(self, state, batches, done):
        return update(self, (done == step - 1 and act(state)) or state, batches, done)

    def around_the_step(self, end, steps_here):
        return end in (step - 1, step) or pauses(self, end, steps_here)

    with mock.patch.object(ManySteps, "__call__", acting), mock.patch.object(Loop, "_pauses", around_the_step):
        yield
