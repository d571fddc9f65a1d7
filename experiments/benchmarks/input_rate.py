"""Times the input pipeline at `paper` scale, from a store whose every read takes 50 ms.

  python experiments/benchmarks/input_rate.py

Each rate stands beside that of a v5e-64 at 40% MFU, and the command exits 1 if input falls behind it.
"""

import argparse
import contextlib
import os
import pathlib
import tempfile
import time
from unittest import mock

import numpy as np

os.environ["JAX_PLATFORMS"] = "cpu"

from compart_jax import config, setting
from compart_jax.io import shards, storage
from compart_jax.training import input_pipeline, plugins
from compart_jax.training.step import Step

CONFIGS = ("baseline", "c8", "c8_infonce", "c8_translation")
VOCAB_SIZE, SHARD_TOKENS, SHARDS = 16_384, 2**22, 32
SLICE_FLOPS, HOSTS = 64 * 197e12 * 0.4, 16


def write_corpus(folder: str) -> None:
    random = np.random.default_rng(0)
    for name in ("val", *(f"train_{index:02}" for index in range(SHARDS))):
        ids = random.integers(VOCAB_SIZE, size=SHARD_TOKENS, dtype=np.uint16)
        shards.write_shard(pathlib.Path(folder, f"{name}.bin"), ids, VOCAB_SIZE)


def measure(built: setting.Setting, steps: int, latency: float) -> tuple[float, float]:
    """Steps a second and processor seconds a step, for one host's part of each batch after the first."""
    read_range = storage.read_range

    def read_slowly(*arguments: object) -> bytes:
        time.sleep(latency)
        return read_range(*arguments)

    built.data.sources[0].corpus.train.remote = latency > 0
    batches = input_pipeline.Batches(built, plugins.interventions(built))
    stream = batches.stream(0, steps + 1, np.arange(built.config.train.batch_size // HOSTS))
    with mock.patch.object(storage, "read_range", read_slowly), contextlib.closing(stream):
        next(stream)
        start, used = time.perf_counter(), time.process_time()
        return sum(1 for _ in stream) / (time.perf_counter() - start), (time.process_time() - used) / steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--latency", type=float, default=0.05, help="seconds that a read takes; 0 maps the shards")
    parser.add_argument("--steps", type=int, default=640, help="64 steps read one window of the shuffle")
    parser.add_argument("--configs", nargs="+", default=CONFIGS)
    arguments = parser.parse_args()
    print("| Config | A v5e-64, steps/s | Input, steps/s | Processor time a step, ms |\n|---|---|---|---|")
    behind = []
    with tempfile.TemporaryDirectory() as folder:
        write_corpus(folder)
        for name in arguments.configs:
            built = setting.build(config.load(f"{name}:paper", {"data.path": folder}))
            needed = SLICE_FLOPS / Step(built, plugins.interventions(built)).flops
            rate, seconds = measure(built, arguments.steps, arguments.latency)
            print(f"| `{name}` | {needed:,.0f} | {rate:,.0f} | {seconds * 1e3:.1f} |", flush=True)
            behind += [name] * (rate < needed)
    if behind:
        raise SystemExit(f"Input falls behind in {', '.join(behind)}.")


if __name__ == "__main__":
    main()
