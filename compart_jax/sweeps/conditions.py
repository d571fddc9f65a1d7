"""A condition is all that decides a run's results but for its seed. Its name is part of the sweep folder's format."""

import hashlib
import json
import re
from typing import Any

from compart_jax import draws
from compart_jax.config import resolving
from compart_jax.config.catalog import Catalog, Entry
from compart_jax.config.identity import core_defaults, identity

Settings = dict[str, Any]

DATA, AFTER = "data.fingerprint", "after"
NOISES = ("unigram", "uniform")
_FINGERPRINT_LENGTH = 12
_LONGEST_WORD = 32
# What a name says in words. Changing this would rename the folders of existing sweeps.
_WORDS = {"optimizer.weight_decay": "decay{:g}", "vocab.shared_mass": "shared{:g}"}
_LAST_WORDS = {AFTER: "continued", "train.loss": "{}"}


def defaults(catalog: Catalog) -> Settings:
    """The value of each key that a condition's settings leave out."""
    return core_defaults() | catalog.defaults


def value(settings: Settings, key: str, catalog: Catalog) -> Any:
    if key == "model.size":
        return f"{value(settings, 'model.layers', catalog)}-{value(settings, 'model.width', catalog)}"
    return settings[key] if key in settings else core_defaults().get(key, catalog.defaults.get(key))


def settings_of(config: Any, data: dict[str, Any], catalog: Catalog, after: str | None = None) -> Settings:
    """The keys of a resolved config that decide its results and differ from the default.

    Data counts by its fingerprint and `after` by its condition, so that no path is part of a name.
    """
    keys = identity(config, catalog) | data.get("files", {})
    for key in resolving.SEEDED_SECTIONS:
        if keys.get(f"{key}.seed") == draws.derive_seed(config["seed"], key):
            del keys[f"{key}.seed"]
    del keys["data.path"]
    sources = [fingerprint[:_FINGERPRINT_LENGTH] for fingerprint in data["sources"]]
    keys[DATA] = sources[0] if sources[0] not in NOISES else data["fingerprint"][:_FINGERPRINT_LENGTH]
    keys["data.sources"] = [] if set(sources) == {keys[DATA]} else sources
    if len(set(keys.get("data.weights", ()))) == 1:
        del keys["data.weights"]
    for name, declared in catalog.keys.items():
        if declared.layer and not declared.always_in_name and keys.get(name) == keys["eval.block"]:
            del keys[name]
    if keys.get("train.exact_steps") == resolving.EXACT_WARMUPS * keys["optimizer.warmup_steps"]:
        del keys["train.exact_steps"]
    if keys["eval.block"] == keys["model.layers"] // 2:
        del keys["eval.block"]
    if after:
        keys |= {"init.weights": "", AFTER: after}
    usual = defaults(catalog)
    return {key: keys[key] for key in sorted(keys) if key not in usual or keys[key] != usual[key]}


def digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:10]


def name(settings: Settings, catalog: Catalog) -> str:
    def words(forms: dict[str, str]) -> list[str]:
        return [form.format(settings[key]) for key, form in forms.items() if key in settings]

    def switched(at_the_start: bool) -> list[str]:
        chosen = [entry for entry in catalog.switches.values() if entry.spec.fills_compartments == at_the_start]
        return words({entry.switch: entry.spec.word or _plain_word(entry, settings) for entry in chosen})

    plugins = settings.get("plugins", ())
    parts = [*switched(False), *plugins, *words(_WORDS), *switched(True), *words(_LAST_WORDS)]
    safe = [re.sub(r"[^\w.+-]", "_", part)[:_LONGEST_WORD] for part in parts]
    return "-".join([f"c{value(settings, 'compartments', catalog)}", *safe, digest(settings)])


def _plain_word(entry: Entry, settings: Settings) -> str:
    is_number = type(settings.get(entry.switch)) in (int, float)
    return entry.name + ("{:g}" if is_number else "")


def run_name(condition: str, seed: int) -> str:
    return f"{condition}-seed{seed}"
