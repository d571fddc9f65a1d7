"""What each scale changes in the default config, and the commands that make its data."""

from typing import Any

from compart_jax.errors import UserError, suggest

BUILTIN_VOCAB_SIZE = 1024

_ON_CPU = {
    "data.path": "",
    "data.vocab_size": None,
    "model.dtype": "float32",
    "optimizer.learning_rate": 2e-3,
    "checkpoint.keep_per_decade": 1,
}

_SETTINGS: dict[str, dict[str, Any]] = {
    "smoke": _ON_CPU
    | {
        "model.size": "2-32",
        "model.context": 32,
        "train.steps": 20,
        "train.batch_size": 8,
        "train.exact_steps": 0,
        "optimizer.warmup_steps": 5,
        "eval.rows": 16,
        "eval.first": 5,
        "eval.per_decade": 3,
        "checkpoint.every": 10,
        "log.every": 4,
    },
    "laptop": _ON_CPU
    | {
        "model.size": "2-64",
        "train.steps": 4000,
        "train.batch_size": 32,
        "optimizer.warmup_steps": 100,
        "eval.rows": 128,
        # layers // 2 would be the last layer, whose output has to tell the head which compartment it is in.
        "eval.block": 0,
        "eval.per_decade": 8,
        "checkpoint.every": 500,
        "log.every": 50,
    },
    "colab": {
        "data.path": "data/fineweb-sample",
        "model.size": "8-64",
        "train.steps": 6000,
        "train.batch_size": 128,
        "optimizer.learning_rate": 1e-3,
        "optimizer.warmup_steps": 200,
        "eval.rows": 512,
        "eval.per_decade": 8,
        "checkpoint.every": 1000,
        "checkpoint.keep_per_decade": 0,
    },
    "paper": {},
    "toy": _ON_CPU
    | {
        "data.builtin": "markov",
        "model.size": "2-32",
        "model.head_size": 16,
        "model.context": 16,
        "train.steps": 5000,
        "train.batch_size": 32,
        "optimizer.learning_rate": 6e-3,
        "optimizer.warmup_steps": 100,
        "eval.rows": 512,
        "eval.block": 0,
        "eval.first": 100,
        "eval.per_decade": 8,
        "checkpoint.every": 2500,
        "checkpoint.keep_per_decade": 0,
        "log.every": 250,
    },
}

SCALES = tuple(_SETTINGS)

# For each folder that a scale names: the flags of `prepare` that make it, and about how much they download.
_RECIPES = {
    "data/fineweb": ("--input=fineweb --vocab_size=16384 --max_tokens=132e9", "370 GB"),
    "data/fineweb-sample": ("--input=fineweb --vocab_size=16384 --max_tokens=5e8", "2 GB"),
    "data/fineweb-64k": ("--input=fineweb --vocab_size=65536 --max_tokens=141e9", "430 GB"),
    "data/fineweb-gpt2": ("--input=fineweb --tokenizer=openai-community/gpt2 --max_tokens=2e9", "6 GB"),
    "data/russian": ("--input=wikipedia:ru --tokenizer=data/fineweb/tokenizer.model", "5 GB"),
    "data/russian-sample": (
        "--input=wikipedia:ru --tokenizer=data/fineweb-sample/tokenizer.model --max_tokens=5e8",
        "1 GB",
    ),
    "data/wikipedia-en": ("--input=wikipedia:en --tokenizer=Qwen/Qwen3-0.6B --max_tokens=2e9", "6 GB"),
    "data/wikipedia-zh": ("--input=wikipedia:zh --tokenizer=Qwen/Qwen3-0.6B --max_tokens=2e9", "2 GB"),
}


def settings(scale: str) -> dict[str, Any]:
    if scale not in _SETTINGS:
        raise UserError(f"There is no scale '{scale}'. {suggest(scale, SCALES)}")
    return _SETTINGS[scale]


def recipe(path: str) -> tuple[str, str] | None:
    """The `prepare` flags and the download size of a scale's own data folder."""
    return _RECIPES.get(path)
