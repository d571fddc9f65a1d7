"""Reproduce the main findings on a CPU, with three seeds, and write one report. Run it again to go on.

  python -m compart_jax.tour

It is the experiment `tour` at `toy` scale, followed by `report`.
"""

from collections.abc import Sequence

from compart_jax import report, sweep
from compart_jax.io import cli


def main(argv: Sequence[str] | None = None) -> None:
    parser = cli.parser("tour", __doc__)
    parser.add_argument(
        "--workdir", default="sweeps/toy", metavar="DIR", help="the sweep's folder (default: sweeps/toy)"
    )
    parser.add_argument("--seeds", type=int, default=3, metavar="N", help="seeds for each condition (default: 3)")
    arguments, for_sweep = parser.parse_known_args(argv)
    folder = f"--workdir={arguments.workdir}"
    sweep.main(["--experiment=tour:toy", folder, f"--seeds={arguments.seeds}", *for_sweep])
    if "--dry_run" not in for_sweep:
        report.main([folder, "--experiment=tour"])


if __name__ == "__main__":
    cli.run(main)
