"""A run folder's `config.json`: what it records, whether it is of the run at hand, and its config."""

import contextlib
import importlib.metadata
import os
import pathlib
import platform
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any

import jax
from etils import epath
from ml_collections import ConfigDict

import compart_jax
from compart_jax.config import identity, loading, registry
from compart_jax.config.catalog import Catalog
from compart_jax.config.sections import assign, flatten
from compart_jax.errors import UserError
from compart_jax.hooks import Intervention
from compart_jax.io import records, storage
from compart_jax.model import precision
from compart_jax.setting import Setting

if TYPE_CHECKING:
    from compart_jax.training.step import Step

_PLUGINS = "plugins"
_PACKAGES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "grain", "numpy", "sentencepiece", "ml-collections")


def read(folder: epath.Path) -> records.Record | None:
    return records.read_config(folder) if (folder / records.CONFIG).exists() else None


def describe(setting: Setting, step: "Step", metrics: Collection[str]) -> records.Record:
    """What `config.json` holds beside the config and its inputs."""
    config, catalog = setting.config, registry.catalog(setting.config)
    flat = flatten(config)
    used = [
        each for each in catalog if each.name in metrics or (each.is_on(flat) and (each.keys or not each.only_measures))
    ]
    return {
        "directory": os.getcwd(),
        "loss": step.loss_name,
        "kernel": str(setting.kernel),
        "attention": setting.attention_method,
        "rejected_kernels": setting.rejected_kernels,
        "dtype": setting.decoder.dtype,
        "precision": {"training": precision.BY_DTYPE[setting.decoder.dtype], "evaluation": "highest"},
        "parameters": setting.decoder.parameter_count(),
        "tokens_per_step": config.train.batch_size * config.model.context,
        # Facts, which run last, use that hook only to keep to the weights.
        "weights_vary": any(
            type(each).compartment_weights is not Intervention.compartment_weights and not each.runs_last
            for each in step.interventions.values()
        ),
        "flops_per_step": step.flops,
        "flops_of_first_step": step.flops_at(0),
        "catalog": Catalog(each for each in used if each.plugin or each.keys or each.spec.measures).to_record(),
        "notes": catalog.notes(config),
        "devices": {
            "kind": setting.device.device_kind,
            "count": setting.mesh.size,
            "hosts": jax.process_count(),
            "mesh": dict(setting.mesh.shape),
        },
        "versions": {"compart_jax": compart_jax.__version__, "python": platform.python_version()}
        | {name: importlib.metadata.version(name) for name in _PACKAGES},
    }


def write(folder: epath.Path, config: ConfigDict, run: records.Record) -> None:
    """It keeps what an earlier start recorded of inputs that this one has not read, as other experiments' metrics."""
    if stored := read(folder):
        earlier = Catalog(each for each in Catalog.from_record(stored["run"]["catalog"]) if each.plugin)
        run = run | {name: stored["run"][name] | run[name] for name in ("files", "code")}
        run["catalog"] = Catalog.from_record(run["catalog"]).beside(earlier).to_record()
    for path in map(pathlib.Path, config.plugins):
        (folder / _PLUGINS).mkdir(exist_ok=True)
        storage.write_whole(folder / _PLUGINS / path.name, path.read_bytes())
    records.write_config(folder, config.to_dict(), run)


def check(folder: epath.Path, config: ConfigDict, run: records.Record) -> None:
    """Refuses a folder that holds another run, or that would lose files which no run wrote."""
    if not (stored := read(folder)):
        ours = (records.METRICS, records.SUMMARY, records.CHECKPOINTS)
        if found := [name for name in ours if (folder / name).exists()]:
            raise UserError(f"{folder} holds {found[0]} but no {records.CONFIG}. Choose another --workdir.")
        return
    catalog = registry.catalog(config).beside(Catalog.from_record(stored["run"]["catalog"]))
    held, wanted = identity.of_run(stored, catalog), identity.of_run(config.to_dict() | {"run": run}, catalog)
    if identity.can_continue(config):
        wanted["train.steps"] = held["train.steps"]
    if differing := identity.differences(held, wanted):
        values = catalog.defaults | flatten(stored), catalog.defaults | flatten(config)
        switched = {entry.switch for entry in catalog if entry.switch} & (held.keys() ^ wanted.keys())
        differing |= {key: (values[0][key], values[1][key]) for key in switched}
        lines = [f"  {key}: {there} there, {here} here" for key, (there, here) in sorted(differing.items())]
        cure = "Choose another --workdir. To go on with the stored run as it is, give --workdir without --config."
        raise UserError("\n".join([f"{folder} holds a run of another config:", *lines, cure]))
    if config.lexicon.words and stored["run"]["data"]["tokenizer_fingerprint"] != run["data"]["tokenizer_fingerprint"]:
        raise UserError(
            f"{folder} matched other words than this machine does, so its ids mean other things. "
            "Copy the cache folder's matched_words from the machine that started it."
        )


def finished(folder: epath.Path, config: ConfigDict) -> records.Record | None:
    """The summary, if the run has reached this config's last step and each of its plug-ins has measured it."""
    summary = records.read_summary(folder)
    if not summary or summary.get("step") != config.train.steps:
        return None
    measuring = {each.entry.name for each in registry.of_config(config) if each.path and "metric" in each.kinds}
    if not measuring:
        return summary
    return summary if measuring <= records.measured_by(summary, records.read_config(folder)).keys() else None


def kernel(folder: epath.Path, setting: Setting) -> str | None:
    """The kernel that `train.kernel=auto` chose for this run, if that was on such devices and for such microbatches."""
    if not (stored := read(folder)):
        return None
    before = stored["train"]["kernel"], stored["train"]["microbatches"], stored["run"]["devices"]["kind"]
    now = "auto", setting.config.train.microbatches, setting.device.device_kind
    return stored["run"].get("kernel") if before == now else None


def config_of(folder: storage.PathLike, overrides: Mapping[str, Any] | None = None) -> ConfigDict:
    """The config of a stored run, with its own plug-ins, whatever the defaults and the working directory are now."""
    stored = records.read_config(folder)
    flat, config = flatten(records.settings_of(stored)), registry.default(stored["scale"])
    for path in flat.pop("plugins"):
        registry.add_plugin(config, _plugin_file(storage.as_path(folder), pathlib.Path(path), stored["run"]))
    directory = stored["run"].get("directory", "")

    def found(name: Any) -> Any:
        is_lost = name and isinstance(name, str) and not os.path.exists(name)
        return there if is_lost and os.path.exists(there := os.path.join(directory, name)) else name

    for name, key in registry.catalog(config).keys.items():
        value, place = flat.get(name, key.value), found if key.file or name in stored["run"]["files"] else lambda x: x
        if name != "plugins":
            assign(config, name, tuple(map(place, value)) if isinstance(value, list) else place(value))
    return loading.override(config, overrides or {})


def with_its_metrics(config: ConfigDict, folder: epath.Path) -> ConfigDict:
    """`config` with the plug-ins by which other experiments have measured the stored run."""
    with contextlib.suppress(UserError):
        return registry.with_plugins_of(config, config_of(folder))
    return config


def _plugin_file(folder: epath.Path, path: pathlib.Path, run: records.Record) -> pathlib.Path:
    """The file that the run named, or else the run's own copy of it."""
    copy = folder / _PLUGINS / path.name
    if not copy.exists() or (path.is_file() and path.read_bytes() == copy.read_bytes()):
        return path
    local = storage.cache_folder() / _PLUGINS / run["code"].get(path.stem, "unused") / path.name
    local.parent.mkdir(parents=True, exist_ok=True)
    storage.write_whole(local, copy.read_bytes())
    return local
