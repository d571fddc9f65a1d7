"""A condition is all that decides a run's results but for its seed. Its name is part of the sweep folder's format."""

import functools
import hashlib
import json
import pathlib
from typing import Any

from compart_jax import draws
from compart_jax.config import default, loading, resolving

Settings = dict[str, Any]

DATA, AFTER = "data.fingerprint", "after"
NOISES = ("unigram", "uniform")
_FINGERPRINT_LENGTH = 12
# What a name says in words. Changing this would rename the folders of existing sweeps.
_WORDS = {
    "translation.ratio": "translation{:g}",
    "infonce.weight": "infonce{:g}",
    "adversarial.weight": "adversarial{:g}",
    "soft_mapping.share": "soft{:g}",
    "code_switching.ratio": "switching{:g}",
    "alignment.weight": "alignment{:g}",
    "optimizer.weight_decay": "decay{:g}",
    "vocab.shared_mass": "shared{:g}",
    "init.duplicate": "duplicated",
    AFTER: "continued",
    "train.loss": "{}",
}


@functools.cache
def defaults() -> Settings:
    """The value of each key that a condition's settings leave out."""
    return json.loads(json.dumps(loading.flatten(default())))


def value(settings: Settings, key: str) -> Any:
    if key == "model.size":
        return f"{value(settings, 'model.layers')}-{value(settings, 'model.width')}"
    return settings.get(key, defaults().get(key))


def settings_of(config: Any, data: dict[str, Any], after: str | None = None) -> Settings:
    """The keys of a resolved config that decide its results and differ from the default.

    Data counts by its fingerprint and `after` by its condition, so that no path is part of a name.
    """
    keys = resolving.identity(config) | data.get("files", {})
    for key in resolving.SEEDED_SECTIONS:
        if keys.get(f"{key}.seed") == draws.derive_seed(config["seed"], key):
            del keys[f"{key}.seed"]
    del keys["data.path"]
    sources = [fingerprint[:_FINGERPRINT_LENGTH] for fingerprint in data["sources"]]
    keys[DATA] = sources[0] if sources[0] not in NOISES else data["fingerprint"][:_FINGERPRINT_LENGTH]
    keys["data.sources"] = [] if set(sources) == {keys[DATA]} else sources
    if len(set(keys.get("data.weights", ()))) == 1:
        del keys["data.weights"]
    for key in ("infonce.block", "alignment.block"):
        if keys.get(key) == keys["eval.block"]:
            del keys[key]
    if keys.get("train.exact_steps") == resolving.EXACT_WARMUPS * keys["optimizer.warmup_steps"]:
        del keys["train.exact_steps"]
    if keys["eval.block"] == keys["model.layers"] // 2:
        del keys["eval.block"]
    # A plug-in without settings would leave no trace otherwise.
    keys["plugins"] = [pathlib.Path(path).stem for path in config["plugins"]]
    if after:
        keys |= {"init.weights": "", AFTER: after}
    return {key: keys[key] for key in sorted(keys) if key not in defaults() or keys[key] != defaults()[key]}


def digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:10]


def name(settings: Settings) -> str:
    words = [word.format(settings[key]) for key, word in _WORDS.items() if key in settings]
    return "-".join([f"c{value(settings, 'compartments')}", *words, digest(settings)])


def run_name(condition: str, seed: int) -> str:
    return f"{condition}-seed{seed}"
