"""The largest sizes that a config may ask for, so that a slip of the keyboard is refused before it hangs a machine.

They lie well above the papers' runs. docs/limits.md lists them.
"""

from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict

from compart_jax.config.spec import Key
from compart_jax.errors import UserError

BY_KEY = {
    "compartments": 1024,
    "model.layers": 512,
    "model.width": 32_768,
    "model.head_size": 4096,
    "model.heads": 4096,
    "model.kv_heads": 4096,
    "model.mlp_width": 262_144,
    "model.context": 1_048_576,
    "data.vocab_size": 10_000_000,
    "train.batch_size": 1_048_576,
    "train.microbatches": 65_536,
    "eval.rows": 1_000_000_000,  # Validation text has an end, so a large number means all of it.
    "eval.per_decade": 1000,
    "checkpoint.keep_per_decade": 1000,
    "mesh.fsdp": 65_536,
    "mesh.vocab": 65_536,
    "facts.count": 343_000,
    "facts.languages": 12,
    "facts.doses": 1_000_000,
}
# For the other whole numbers, by the end of the key's name. What is left counts steps, or is small.
BY_ENDING = {"seed": 2**63 - 1, "rows": 65_536, "pairs": 20_000, "chunk": BY_KEY["model.context"], "": 1_000_000_000}

MAX_JOINT_IDS = 2**26
MAX_STEP_TOKENS = 2**27
MAX_PARAMETERS = 10**12
MAX_NOISE_TOKENS = 2**26


def of(name: str, key: Key) -> float | None:
    """The limit on one of the package's keys, or None if it is no size. A key that is unset by default may be one."""
    if name in BY_KEY or key.most is not None:
        return BY_KEY.get(name, key.most)
    is_whole = key.default in (int, None) or type(key.default) is int
    return next(most for ending, most in BY_ENDING.items() if name.endswith(ending)) if is_whole else None


def check_each(flat: Mapping[str, Any], keys: Mapping[str, Key]) -> None:
    for name, key in keys.items():
        most, values = of(name, key), flat.get(name)
        for value in values if isinstance(values, tuple | list) else [values]:
            if most is not None and isinstance(value, int | float) and value > most:
                raise UserError(f"{name} must be at most {most:,}, not {value:,}.")


def check_together(config: ConfigDict) -> None:
    """Sizes that multiply. The data decides the vocabulary, so it is called again once that is open."""
    model, ids = config.model, config.compartments * (config.data.vocab_size or 1)
    attention_width = model.heads * model.head_size if model.heads else model.width
    per_layer = model.width * (4 * attention_width + 2 * (model.mlp_width or 4 * model.width))
    has_noise = {"uniform", "unigram"} & set(map(str, config.data.sources))
    products = {
        "compartments x data.vocab_size": (ids, MAX_JOINT_IDS),
        "train.batch_size x model.context": (config.train.batch_size * model.context, MAX_STEP_TOKENS),
        "eval.rows x model.context, for noise,": (bool(has_noise) * config.eval.rows * model.context, MAX_NOISE_TOKENS),
        "The number of parameters, from model.layers, model.width and the vocabulary,": (
            model.layers * per_layer + 2 * model.width * ids,
            MAX_PARAMETERS,
        ),
    }
    for what, (size, most) in products.items():
        if size > most:
            raise UserError(f"{what} must be at most {most:,}, not {size:,}.")
