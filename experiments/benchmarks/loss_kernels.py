"""Times the loss and its gradients alone on one device, in bfloat16 if it has that: each of our kernels, and Tokamax's.

  pip install tokamax
  python experiments/benchmarks/loss_kernels.py --positions 8192 --width 256 --ids 131072

The default positions are few enough for the full logits, which Tokamax's `xla` forms.
"""

import argparse
import functools
import importlib.util
import sys
from collections.abc import Callable

import jax
import numpy as np
from jax.sharding import Mesh

from compart_jax.distributed import devices, sharding, stopwatch
from compart_jax.errors import first_line
from compart_jax.losses import choice
from compart_jax.losses.exact import ExactLoss


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--positions", type=int, default=8192)
    parser.add_argument("--width", type=int, default=256)
    parser.add_argument("--ids", type=int, default=131_072)
    arguments = parser.parse_args()
    devices.start()
    device, random = jax.devices()[0], np.random.default_rng(0)
    dtype = jax.numpy.dtype(devices.matmul_dtype(device, "bfloat16"))
    hidden = random.standard_normal((arguments.positions, arguments.width), np.float32).astype(dtype)
    head = random.standard_normal((arguments.ids, arguments.width), np.float32) / np.float32(arguments.width**0.5)
    targets = random.integers(arguments.ids, size=arguments.positions, dtype=np.int32)

    def report(name: str, loss: Callable, head: np.ndarray, options: dict) -> None:
        inputs = jax.device_put((hidden, head, targets), device)
        try:
            compiled = jax.jit(jax.value_and_grad(loss, (0, 1)), compiler_options=options).lower(*inputs).compile()
            seconds = stopwatch.seconds_each(lambda: compiled(*inputs), about_seconds=0.5)
        except Exception as error:  # Each compiler refuses under types of its own.
            print(f"| {name} | {first_line(error)} | | |")
            return
        megabytes, mean = compiled.memory_analysis().temp_size_in_bytes / 1e6, compiled(*inputs)[0] / len(targets)
        print(f"| {name} | {seconds * 1e3:,.1f} | {megabytes:,.0f} | {mean:.3f} |", flush=True)

    print(f"{device.device_kind}, {dtype}\n\n| Kernel | ms | Working memory, MB | Loss |\n|---|---|---|---|")
    mesh = Mesh(np.reshape([device], (1, 1, 1)), sharding.ALL_AXES)
    for each in choice.candidates(device.platform):
        total = ExactLoss(mesh, arguments.ids, each.kernel(device.platform)).total

        def ours(hidden: jax.Array, head: jax.Array, targets: jax.Array, total: Callable = total) -> jax.Array:
            return total(hidden[None], head, targets[None], jax.numpy.ones((1, len(targets))))

        report(str(each), ours, head, devices.compiler_options(device))
    if importlib.util.find_spec("tokamax"):
        import tokamax

        del sys.argv[1:]  # Tokamax parses them as flags of its own.

        def theirs(name: str, hidden: jax.Array, head: jax.Array, targets: jax.Array) -> jax.Array:
            weights = head.astype(hidden.dtype)
            return tokamax.linear_softmax_cross_entropy_loss(hidden, targets, weights, implementation=name)

        for name in ["xla", "chunked_xla"] + ["mosaic_tpu"] * (device.platform == "tpu"):
            # In its own layout, and with XLA free to tune and to sum in any order.
            report(f"Tokamax {tokamax.__version__}, {name}", functools.partial(theirs, name), head.T.copy(), {})


if __name__ == "__main__":
    main()
