"""Finds interventions and metrics: the modules of the two packages, and the user's own files.

A module offers `intervention(setting)` or `metric(setting)`, which returns None where the config leaves it off.
"""

import importlib
import pathlib
import pkgutil
import types
from typing import Any

from compart_jax.errors import UserError
from compart_jax.hooks import Intervention, Metric, Setting
from compart_jax.io import files


def interventions(setting: Setting) -> dict[str, Intervention]:
    """The active ones by name, in the order in which their hooks run: ours by name, then the user's."""
    return dict(sorted(_build(setting, "intervention").items(), key=lambda named: named[1].runs_last))


def metrics(setting: Setting) -> dict[str, Metric]:
    return _build(setting, "metric")


def _build(setting: Setting, kind: str) -> dict[str, Any]:
    built = {}
    for package in map(importlib.import_module, ("compart_jax.metrics", "compart_jax.interventions")):
        for name in sorted(info.name for info in pkgutil.iter_modules(package.__path__)):
            if make := getattr(importlib.import_module(f"{package.__name__}.{name}"), kind, None):
                built[name] = make(setting)
    for path in map(pathlib.Path, setting.config.plugins):
        if make := getattr(_import_plugin(path), kind, None):
            if path.stem in built:
                raise UserError(f"The plug-in {path} has the name of another {kind}. Rename the file.")
            with files.blame(path):
                built[path.stem] = make(setting)
    return {name: plugin for name, plugin in built.items() if plugin is not None}


def _import_plugin(path: pathlib.Path) -> types.ModuleType:
    if not path.is_file():
        raise UserError(f"There is no plug-in at {path}.")
    module = files.import_file(path)
    if not (hasattr(module, "intervention") or hasattr(module, "metric")):
        raise UserError(f"The plug-in {path} defines neither intervention(setting) nor metric(setting).")
    return module
