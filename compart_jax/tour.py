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
    seeds = f"--until_decided={_MOST_SEEDS}" if arguments.seeds is None else f"--seeds={arguments.seeds}"
    is_chosen = arguments.seeds is None and any(flag.startswith(("--grid.seed", "--task")) for flag in for_sweep)
    sweep.main(["--experiment=tour:toy", folder, *[seeds] * (not is_chosen), *for_sweep])
    if "--dry_run" not in for_sweep:
        report.main([folder, "--experiment=tour"])


if __name__ == "__main__":
    cli.run(main)
