"""Reproduce the main findings of both papers on a CPU, and write one report. Run it again to go on.

  python -m compart_jax.tour

It is the experiment `tour` at `toy` scale, with seeds added until its claims are decided, and then `report`.
"""

from collections.abc import Sequence

from compart_jax import report, sweep
from compart_jax.io import cli

_MOST_SEEDS = 20


def main(argv: Sequence[str] | None = None) -> None:
    parser = cli.parser("tour", __doc__)
    parser.add_argument(
        "--workdir", default="sweeps/toy", metavar="DIR", help="the sweep's folder (default: sweeps/toy)"
    )
    parser.add_argument("--seeds", type=int, metavar="N", help="just so many seeds for each condition")
    arguments, for_sweep = parser.parse_known_args(argv)
    folder = f"--workdir={arguments.workdir}"
    if arguments.seeds is not None:
        for_sweep.append(f"--seeds={arguments.seeds}")
    elif any(flag.startswith("--task") for flag in for_sweep):
        for_sweep.append("--seeds=3")  # One task sees too few of the results to decide on more.
    elif not any(flag.startswith("--grid.seed") for flag in for_sweep):
        for_sweep.insert(0, f"--until_decided={_MOST_SEEDS}")
    sweep.main(["--experiment=tour:toy", folder, *for_sweep])
    if "--dry_run" not in for_sweep:
        report.main([folder, "--experiment=tour"])


if __name__ == "__main__":
    cli.run(main)
