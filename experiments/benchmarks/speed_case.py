"""One case of speed.py: takes it as JSON, and prints its figures as JSON."""

import contextlib
import functools
import json
import os
import pathlib
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import numpy as np

# Short steps are repeated for at least this long.
LEAST_SECONDS = 4.0


def fastest(step: Callable[[], object], steps: int) -> float:
    """Seconds for the fastest call after the first. Others on a shared machine can only add to a time."""
    step()
    times: list[float] = []
    while len(times) < steps or sum(times) < LEAST_SECONDS:
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return min(times)


def process_memory() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def peak(dtype: str, with_torch: bool) -> dict[str, Any]:
    """The best rate of a large matrix product in JAX or in PyTorch, on all devices."""
    import jax

    from compart_jax.distributed import devices

    devices.start()
    chips, on_cpu = jax.devices(), jax.default_backend() == "cpu"
    size = 2048 if on_cpu else 8192
    values = np.random.default_rng(0).normal(size=(size, size)).astype(np.float32)
    squares = [jax.device_put(values, device).astype(dtype) for device in chips]
    product = jax.jit(lambda x: jax.numpy.matmul(x, x, preferred_element_type="float32"))
    seconds = fastest(lambda: jax.block_until_ready([product(x) for x in squares]), 5) / len(chips)
    if with_torch and on_cpu:
        import torch

        square = torch.from_numpy(values).to(getattr(torch, dtype))
        seconds = min(seconds, fastest(lambda: square @ square, 5))
    host_memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return {
        "flops_per_second": 2 * size**3 / seconds,
        "platform": chips[0].platform,
        "devices": f"{len(chips)} x {chips[0].device_kind}",
        "memory_bytes": (chips[0].memory_stats() or {}).get("bytes_limit", host_memory),
    }


def exact_flops(size: str, compartments: int, rows: int, vocab_size: int, context: int) -> int:
    layers, width = map(int, size.split("-"))
    return 6 * rows * context * width * (12 * layers * width + compartments * vocab_size + 1)


def torch_step(dtype: str, steps: int, **shape: Any) -> dict[str, Any]:
    import plain_torch
    import torch

    seconds = fastest(plain_torch.make_step(dtype=dtype, **shape), steps)
    memory = torch.cuda.max_memory_allocated() if torch.cuda.is_available() else process_memory()
    return {"seconds": seconds, "flops": exact_flops(**shape), "memory_bytes": memory}


def jax_step(implementation: str, dtype: str, steps: int, **shape: Any) -> dict[str, Any]:
    import jax

    make_step = plain_jax_step if implementation == "plain_jax" else functools.partial(our_step, implementation)
    step, flops = make_step(dtype, **shape)
    compiling = []
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, seconds, **_: compiling.append(seconds) if event.endswith("backend_compile_duration") else None
    )
    seconds = fastest(lambda: jax.block_until_ready(step()), steps)
    memory = (jax.devices()[0].memory_stats() or {}).get("peak_bytes_in_use") or process_memory()
    return {"seconds": seconds, "flops": flops, "memory_bytes": memory, "compile_seconds": sum(compiling)}


def our_step(
    implementation: str, dtype: str, size: str, compartments: int, rows: int, vocab_size: int, context: int
) -> tuple[Callable, int]:
    from compart_jax import config, setting
    from compart_jax.data import compartments as data
    from compart_jax.training import input_pipeline, step

    keys = {"model.size": size, "model.dtype": dtype, "model.context": context, "compartments": compartments}
    keys |= {"train.batch_size": rows, "data.vocab_size": vocab_size, "train.exact_steps": 0}
    keys |= {"train.kernel": "pallas"} if implementation == "pallas" else {"train.loss": implementation}
    built = setting.build(config.load("baseline:paper", keys), open_data=data.stand_in)
    update, batch = step.Step(built, {}), input_pipeline.Batches(built, {}).at(0)
    state = update.initial_state()

    def one_step() -> Any:
        nonlocal state
        state, _ = update(state, batch, 0)
        return state

    return one_step, update.flops


def plain_jax_step(
    dtype: str, size: str, compartments: int, rows: int, vocab_size: int, context: int
) -> tuple[Callable, int]:
    """The same decoder as one would first train it: one device, full logits, and Optax's loss and AdamW."""
    import jax
    import optax

    from compart_jax.model import Decoder

    layers, width = map(int, size.split("-"))
    decoder = Decoder(compartments * vocab_size + 1, compartments, layers, width, dtype=dtype)
    optimizer = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(2e-5, weight_decay=0.0))
    ids = np.random.default_rng(0).integers(decoder.vocab_size - 1, size=(rows, context))

    def loss(params: Any, ids: jax.Array) -> jax.Array:
        logits = decoder.logits(params, decoder.apply(params, ids, ids // vocab_size).hidden[:, :-1])
        return optax.softmax_cross_entropy_with_integer_labels(logits, ids[:, 1:]).mean()

    @functools.partial(jax.jit, donate_argnums=(0, 1))
    def update(params: Any, moments: Any, ids: jax.Array) -> tuple[Any, Any]:
        changes, moments = optimizer.update(jax.grad(loss)(params, ids), moments, params)
        return optax.apply_updates(params, changes), moments

    params = jax.jit(decoder.init)(jax.random.key(0))
    state = params, jax.jit(optimizer.init)(params)

    def one_step() -> Any:
        nonlocal state
        state = update(*state, ids)
        return state

    return one_step, exact_flops(size, compartments, rows, vocab_size, context)


def input_rates(vocab_size: int, context: int, shard_count: int = 16, steps: int = 400) -> dict[str, float]:
    """Tokens a second out of the training stream, over one pass of 67M tokens that were just written."""
    from compart_jax import config, setting
    from compart_jax.io import shards
    from compart_jax.training import input_pipeline, plugins

    rates = {}
    with tempfile.TemporaryDirectory() as folder:
        random = np.random.default_rng(0)
        for name in ("val", *(f"train_{index:02}" for index in range(shard_count))):
            shards.write_shard(pathlib.Path(folder, f"{name}.bin"), random.integers(vocab_size, size=2**22), vocab_size)
        for name in ("c8", "c8_infonce", "c8_translation"):
            built = setting.build(config.load(f"{name}:paper", {"data.path": folder, "model.context": context}))
            rows = np.arange(built.config.train.batch_size)
            start = time.perf_counter()
            with contextlib.closing(
                input_pipeline.Batches(built, plugins.interventions(built)).stream(0, steps, rows)
            ) as stream:
                tokens = sum(batch.rows.tokens_BxL.size for batch in stream)
            rates[name] = tokens / (time.perf_counter() - start)
    return rates


if __name__ == "__main__":
    case = json.loads(sys.argv[1])
    name = case.pop("implementation")
    special: dict[str, Callable] = {"peak": peak, "torch": torch_step, "input": input_rates}
    print(json.dumps(special.get(name, functools.partial(jax_step, name))(**case)))
