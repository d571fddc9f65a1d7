"""Check new hardware before a run: devices, a collective, the loss kernels, training speed and the storage.

  python -m compart_jax.selfcheck --workdir=gs://my-bucket/runs

It needs no data, and leaves the folder as it was. On a pod, run it on every host. It exits 1 if a check fails.
--config.KEY=VALUE overrides any key of the config; docs/config.md lists them.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from compart_jax.errors import ReportedError
from compart_jax.io import cli

if TYPE_CHECKING:
    from compart_jax.config import ConfigDict
    from compart_jax.io.storage import PathLike

_DEFAULT_CONFIG = "c8_infonce"
# The default batch is cut to this many rows a device, so that it fits one small chip too.
_MOST_ROWS_ON_DEVICE = 256


def selfcheck(workdir: "PathLike", config: "ConfigDict | None" = None, *, quiet: bool = False) -> dict[str, Any]:
    """Runs the checks with the model of `config`, and returns each one's figures by name, and whether all is `ok`.

    On many hosts, each calls it alike and gets the same result.
    """
    # JAX takes seconds to import, which --help and a misspelt flag should not wait for.
    from compart_jax import setting
    from compart_jax.data.compartments import stand_in
    from compart_jax.diagnostics import checks, findings
    from compart_jax.diagnostics.kernel_check import KernelCheck
    from compart_jax.distributed import devices, hosts
    from compart_jax.io import storage
    from compart_jax.training import workdir as run_folder

    devices.start()
    found: dict[str, Any] = {}

    def say(text: str) -> None:
        if hosts.is_process_zero() and not quiet:
            print(text, flush=True)

    def note(name: str, finding: checks.Finding) -> None:
        found[name] = finding
        say(findings.line(name, finding))

    with hosts.together():
        folder, config = run_folder.locate(workdir), config or _default_config({})
        built = setting.build(config, open_data=stand_in)
        training = checks.Training(built)
    # A folder that cannot be used should be known before anything is compiled.
    with storage.explained(folder), checks.scratch_folder(folder, say):
        shape = f"{config.model.size}, {config.train.batch_size:,} rows, {config.model.dtype}"
        say(f"Checking with {config.name} at {config.scale} scale ({shape}), on random tokens")

    with hosts.lockstep():
        note("devices", checks.device_inventory(built))
        note("collective", checks.collective(built))
        kernel_check = KernelCheck(built)
        for name in ("xla", "pallas"):
            note(f"{name} kernel", kernel_check(name))
        del kernel_check
        if "refusal" not in found["pallas kernel" if config.train.kernel == "pallas" else "xla kernel"]:
            note("training", training.speed())
            with storage.explained(folder), checks.scratch_folder(folder, say) as scratch:
                note("checkpoint", training.checkpoint(scratch))
    if advice := findings.faster_kernel(found["xla kernel"], found["pallas kernel"]):
        say(advice)
    # A kernel that does not compile is no fault unless the run needs it. One that is wrong always is.
    return found | {"ok": "training" in found and all(each["ok"] or "refusal" in each for each in found.values())}


def _default_config(overrides: Mapping[str, str]) -> "ConfigDict":
    import jax

    from compart_jax import config
    from compart_jax.distributed import devices

    loaded = config.load(_DEFAULT_CONFIG, default_scale=devices.default_scale())
    count = jax.device_count()
    loaded.train.batch_size = count * max(1, min(_MOST_ROWS_ON_DEVICE, loaded.train.batch_size // count))
    return config.override(loaded, overrides)


def main(argv: Sequence[str] | None = None) -> None:
    parser = cli.parser("selfcheck", __doc__)
    parser.add_argument("--workdir", required=True, metavar="DIR", help="a folder on the storage that runs will use")
    parser.add_argument(
        "--config",
        metavar="FILE[:SCALE]",
        help=f"the model to check with (default: {_DEFAULT_CONFIG}, with at most {_MOST_ROWS_ON_DEVICE} rows a device)",
    )
    flags, overrides = cli.split_overrides(argv)
    arguments = parser.parse_args(flags)

    from compart_jax import config
    from compart_jax.distributed import devices

    scale = devices.default_scale()
    loaded = config.load(arguments.config, overrides, default_scale=scale) if arguments.config else None
    if not selfcheck(arguments.workdir, loaded or _default_config(overrides))["ok"]:
        raise ReportedError("The self-check failed. Do not train here with this config until it passes.")


if __name__ == "__main__":
    cli.run(main)
