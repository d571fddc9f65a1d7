"""Finds the files of interventions and metrics, packaged ones and plug-ins alike, and adds their keys to a config."""

import copy
import functools
import importlib
import os
import pathlib
import pkgutil
import types
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from ml_collections import ConfigDict, config_dict

from compart_jax.config.catalog import Catalog, Entry
from compart_jax.config.sections import ConfigSection, assign, flatten, origin
from compart_jax.config.spec import Key, Spec
from compart_jax.errors import UserError, suggest
from compart_jax.io import files

_PACKAGES = ("compart_jax.metrics", "compart_jax.interventions")
_FACTORIES = ("intervention", "metric")


class Found(NamedTuple):
    entry: Entry
    module: types.ModuleType | None  # None for a plug-in, whose file is run afresh for each use.
    path: pathlib.Path | None = None


@functools.cache
def packaged() -> tuple[Found, ...]:
    """This imports JAX."""
    found = []
    for package in map(importlib.import_module, _PACKAGES):
        for info in pkgutil.iter_modules(package.__path__):
            module = importlib.import_module(f"{package.__name__}.{info.name}")
            if any(hasattr(module, factory) for factory in _FACTORIES):
                found.append(Found(_declared(info.name, module) or Entry(info.name, Spec()), module))
    return tuple(found)


def of_config(config: ConfigDict) -> list[Found]:
    """In the order in which their hooks run: by name, and then the plug-ins without a `SPEC` in the order added."""
    plugins = [Found(_plugin_entry(config, path), None, path) for path in map(pathlib.Path, config.plugins)]
    kept = [each for each in packaged() if not any(_replaces(plugin.entry, each.entry) for plugin in plugins)]
    declared = sorted([*kept, *(each for each in plugins if each.entry.declared)], key=lambda each: each.entry.name)
    return declared + [each for each in plugins if not each.entry.declared]


def catalog(config: ConfigDict | None = None) -> Catalog:
    """Of a config, or else of the packaged files alone."""
    return Catalog(each.entry for each in (packaged() if config is None else of_config(config)))


def catalog_of_run(stored: Mapping[str, Any]) -> Catalog:
    """From a run's `config.json`. Release 0.1 stored none, and knew the packaged files and plug-ins without a spec."""
    if "catalog" in stored["run"]:
        return Catalog.from_record(stored["run"]["catalog"])
    names = [pathlib.PurePath(path).stem for path in stored["plugins"]]
    plugins = [_undeclared(name, stored.get(name, {})) for name in names]
    kept = [entry for entry in catalog() if not any(_replaces(plugin, entry) for plugin in plugins)]
    return Catalog([*kept, *plugins])


def add_plugin(config: ConfigDict, path: str | os.PathLike[str], **settings: Any) -> None:
    """Plugs in a file of your own, with `settings` for the config section that is named after it."""
    path = pathlib.Path(os.path.abspath(path))
    entry = _read_spec(path) or _undeclared(path.stem, settings)
    replaced = [each.entry for each in of_config(config) if each.module and _replaces(entry, each.entry)]
    if not entry.declared and any(each.is_on(flatten(config)) for each in replaced):
        raise UserError(f"The plug-in {path} has the name of an intervention that is on. Rename the file.")
    if entry.section in config and not replaced and not entry.spec.section:
        raise UserError(f"The plug-in {path} has the name of the config key '{entry.section}'. Rename the file.")
    # A copy of a packaged file takes over the values that the config has given it.
    earlier = {key: config[key] for each in replaced for key in each.keys if entry.declared and key in entry.keys}
    config.plugins += (str(path),)
    with config.unlocked():
        for each in replaced:
            _remove_keys(config, each)
        if not entry.declared:
            config[entry.name] = ConfigSection(settings)
            origin(config[entry.name]).update(config[entry.name].to_dict())
        else:
            add_keys(config, [entry])
    if entry.section in config:
        config[entry.section].lock()
    if entry.declared:
        for leaf in settings.keys() - entry.spec.keys.keys():
            raise UserError(f"The plug-in {path} has no key '{leaf}'. {suggest(leaf, entry.spec.keys)}")
        for key, value in (earlier | {f"{entry.section}.{leaf}": value for leaf, value in settings.items()}).items():
            assign(config, key, value)


def with_plugins_of(config: ConfigDict, other: ConfigDict) -> ConfigDict:
    """`config` with the plug-ins that only `other` has, where both are one run, so that those only measure."""
    own = {pathlib.PurePath(path).stem for path in config.plugins}
    for each in of_config(other):
        if each.path and each.path.stem not in own:
            config = copy.deepcopy(config)
            add_plugin(config, each.path, **({} if each.entry.declared else origin(other[each.entry.name])))
            for key in each.entry.keys:
                assign(config, key, other[key])
    return config


def add_keys(config: ConfigDict, entries: Iterable[Entry]) -> None:
    """Gives an unlocked config each key, at its default for the config's scale."""
    for entry in entries:
        for leaf, key in entry.spec.keys.items():
            if entry.section not in config:
                config[entry.section] = ConfigSection()
            section = config[entry.section]
            if leaf in section:
                raise UserError(f"{entry.name} declares the key {entry.section}.{leaf}, which the config has already.")
            section[leaf] = config_dict.placeholder(key.default) if isinstance(key.default, type) else key.default
            if config.scale in key.by_scale:
                section[leaf] = key.by_scale[config.scale]


def import_plugin(path: pathlib.Path) -> types.ModuleType:
    if not path.is_file():
        raise UserError(f"There is no plug-in at {path}.")
    module = files.import_file(path)
    if not any(hasattr(module, factory) for factory in _FACTORIES):
        raise UserError(f"The plug-in {path} defines neither intervention(setting) nor metric(setting).")
    return module


def _replaces(plugin: Entry, entry: Entry) -> bool:
    """A plug-in takes the place of the file whose keys it has, so a file that a release adds cannot get in its way."""
    if plugin.declared:
        return plugin.name == entry.name or bool(plugin.keys.keys() & entry.keys.keys())
    return plugin.name == entry.name == entry.section and bool(entry.keys)


def _remove_keys(config: ConfigDict, entry: Entry) -> None:
    for leaf in entry.spec.keys:
        del config[entry.section][leaf]
    if entry.keys and not len(config[entry.section]):
        del config[entry.section]


def _plugin_entry(config: ConfigDict, path: pathlib.Path) -> Entry:
    section = config.get(path.stem, ConfigDict())
    return _read_spec(path) or _undeclared(path.stem, origin(section) or section.to_dict())


def _read_spec(path: pathlib.Path) -> Entry | None:
    """A file that is missing is reported when the run is built."""
    return _spec_in(path, path.read_bytes()) if path.is_file() else None


@functools.lru_cache(32)
def _spec_in(path: pathlib.Path, content: bytes) -> Entry | None:
    """`content` is in the cache's key, so that a notebook sees each edit."""
    return _declared(path.stem, files.import_file(path))


def _declared(name: str, module: types.ModuleType) -> Entry | None:
    spec = getattr(module, "SPEC", None)
    if not isinstance(spec, Spec):
        return None
    return Entry(name, spec, intervenes=not spec.switch and hasattr(module, "intervention"))


def _undeclared(name: str, settings: Mapping[str, Any]) -> Entry:
    keys = {leaf: Key(list(value) if isinstance(value, tuple) else value) for leaf, value in flatten(settings).items()}
    return Entry(name, Spec(keys), declared=False, intervenes=True)
