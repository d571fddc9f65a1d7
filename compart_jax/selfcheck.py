"""Check new hardware before a run: devices, a collective, attention, the loss kernels, the real step and the storage.

  python -m compart_jax.selfcheck --workdir=gs://my-bucket/runs

It needs no data, and leaves the folder as it was. On a pod, run it on every host. It exits 1 if a check fails.
--config.KEY=VALUE overrides any key of the config; docs/config.md lists them.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from compart_jax.errors import ReportedError
from compart_jax.io import cli

if TYPE_CHECKING:
    from compart_jax.config import ConfigDict
    from compart_jax.io.storage import PathLike

_DEFAULT_CONFIG = "c8_infonce"


def selfcheck(workdir: "PathLike", config: "ConfigDict | None" = None, *, quiet: bool = False) -> dict[str, Any]:
    """Runs the checks with the run of `config`, and returns each one's figures by name, and whether all is `ok`.

    On many hosts, each calls it alike and gets the same result.
    """
    # JAX takes seconds to import, which --help and a misspelt flag should not wait for.
    import jax

    from compart_jax import config as configs
    from compart_jax import setting
    from compart_jax.data.compartments import stand_in
    from compart_jax.diagnostics import attention_check, checks, findings
    from compart_jax.distributed import devices, hosts, memory
    from compart_jax.io import storage
    from compart_jax.losses.choice import Choice
    from compart_jax.losses.trial import KernelTrial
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
        folder = run_folder.locate(workdir)
        config = config or configs.load(_DEFAULT_CONFIG, default_scale=devices.default_scale())
        built = setting.build(config, open_data=stand_in)
    # A folder that cannot be used should be known before anything is compiled.
    with storage.explained(folder), checks.scratch_folder(folder, say):
        shape = f"{config.model.size}, {config.train.batch_size:,} x {config.model.context:,} tokens"
        say(f"Checking with {config.name} at {config.scale} scale ({shape}, {built.decoder.dtype}), on random tokens")

    with hosts.lockstep():
        note("devices", checks.device_inventory(built))
        note("collective", checks.collective(built))
        try:
            with built.explaining_memory():
                note("attention", attention_check.attention(built))
                trial = KernelTrial(built.mesh, built.decoder, built.microbatch_shape)
                for name in ("xla", "pallas"):
                    note(f"{name} kernel", trial(Choice(name).kernel(built.device.platform)))
                del trial
                # Where the run's kernel has no room, the step has none either, and says so.
                refusal = found[f"{built.kernel.name} kernel"].get("refusal")
                if not refusal or memory.is_shortage(refusal):
                    training = checks.Training(built.tuned(say))
                    note("training", training.speed())
                    with storage.explained(folder), checks.scratch_folder(folder, say) as scratch:
                        note("checkpoint", training.checkpoint(scratch))
        except memory.OutOfMemoryError as error:
            if jax.process_count() > 1:
                raise
            note("training", {"ok": False, "shortage": str(error)})
    # A kernel that does not compile is no fault unless the run needs it. One that is wrong always is.
    return found | {"ok": "training" in found and all(each["ok"] or "refusal" in each for each in found.values())}


def main(argv: Sequence[str] | None = None) -> None:
    parser = cli.parser("selfcheck", __doc__)
    parser.add_argument("--workdir", required=True, metavar="DIR", help="a folder on the storage that runs will use")
    parser.add_argument(
        "--config",
        metavar="FILE[:SCALE]",
        default=_DEFAULT_CONFIG,
        help=f"the run to try, with its real batch (default: {_DEFAULT_CONFIG}; laptop scale on a CPU, else paper)",
    )
    flags, overrides = cli.split_overrides(argv)
    arguments = parser.parse_args(flags)

    from compart_jax import config
    from compart_jax.distributed import devices

    loaded = config.load(arguments.config, overrides, default_scale=devices.default_scale())
    if not selfcheck(arguments.workdir, loaded)["ok"]:
        raise ReportedError("The self-check failed. Do not train here with this config until it passes.")


if __name__ == "__main__":
    cli.run(main)
