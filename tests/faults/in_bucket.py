"""What a process that is pointed at the stand-in does for `test_bucket`. It prints each outcome."""

import signal

import numpy as np

from compart_jax.data.order import RowOrder
from compart_jax.data.read_ahead import ReadAhead
from compart_jax.data.stream import TokenStream
from compart_jax.io import shards, storage
from compart_jax.train import train
from compart_jax.training import checkpoint
from tests.faults import bucket, processes, tiny

ROOT = f"gs://{bucket.NAME}"
# It divides neither a block nor a shard.
ROW_LENGTH = 96


def attempt(name, workdir, **overrides):
    processes.attempt(name, lambda: train(tiny.load(f"{ROOT}/data", **overrides), workdir))


def take_over(_):
    from google.cloud.storage import Client

    from compart_jax.training import lock

    lock.LEASE_SECONDS = 0.0
    Client(project=None).bucket(bucket.NAME).blob("usurped/.lock").upload_from_string("{}")


def read_an_epoch():
    stream = TokenStream(
        [shards.read_header(path) for path in shards.split_paths(storage.as_path(f"{ROOT}/big"), "train")]
    )
    rows = len(stream) // ROW_LENGTH
    order, wrong = RowOrder(0, "train", rows, ROW_LENGTH), 0
    reader = ReadAhead(stream, order, 0, ROW_LENGTH)
    for indices in np.array_split(np.arange(rows), 20):
        numbers = order.rows_at(indices)
        wrong += int((reader.rows_at(indices) != numbers[:, None] * ROW_LENGTH + np.arange(ROW_LENGTH)).sum())
    processes.report("epoch", wrong, rows)


if __name__ == "__main__":
    read_an_epoch()
    attempt("no bucket", "gs://absent/run")
    attempt("forbidden", f"{ROOT}/forbidden")
    attempt("in use", f"{ROOT}/busy")
    attempt("unreadable", f"{ROOT}/unreadable", train__steps=130)
    with tiny.during(13, lambda _: signal.raise_signal(signal.SIGTERM)):
        attempt("stopped", f"{ROOT}/run", train__steps=32, log__profile_steps=2)
    attempt("resumed", f"{ROOT}/run", train__steps=32)
    processes.report("weights", 0, checkpoint.read_weights(storage.as_path(f"{ROOT}/run"))[0])
    attempt("damaged", f"{ROOT}/damaged", train__steps=120)
    with tiny.during(3, take_over):
        attempt("usurped", f"{ROOT}/usurped")
