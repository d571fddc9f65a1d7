"""Checks a config, and fills in what it leaves unset."""

import math
import numbers
from typing import Any

from ml_collections import ConfigDict

from compart_jax import draws
from compart_jax.config import limits, pretrained, registry
from compart_jax.config.catalog import Catalog
from compart_jax.config.identity import core_defaults
from compart_jax.config.sections import assign, flatten
from compart_jax.config.spec import Key
from compart_jax.errors import UserError, suggest
from compart_jax.io import shards

_AT_LEAST = {
    0: "seed init.seed data.seed vocab.permutation_seed train.steps optimizer.learning_rate optimizer.warmup_steps "
    "optimizer.weight_decay eval.block checkpoint.keep_per_decade log.profile_steps stages.mixed_steps facts.seed "
    "train.exact_steps",
    1: "compartments model.heads model.layers model.width train.batch_size train.microbatches eval.rows eval.first "
    "eval.per_decade checkpoint.every mesh.fsdp mesh.vocab log.every model.kv_heads model.mlp_width facts.count "
    "facts.languages",
    2: "model.head_size model.context data.vocab_size data.pair_limit",
}
_POSITIVE = "model.norm_epsilon model.rope_base optimizer.epsilon optimizer.clip_norm"
_FRACTIONS = (
    "vocab.shared_mass optimizer.final_fraction optimizer.beta1 optimizer.beta2 word_translation.quality "
    "word_translation.coverage"
)
_CHOICES = {
    "data.builtin": ("python", "markov"),
    "model.dtype": ("bfloat16", "float32"),
    "model.norm": ("layernorm", "rmsnorm"),
    "model.mlp": ("gelu", "gelu_tanh", "swiglu"),
    "data.documents": ("any", "disjoint", "identical"),
    "biographies.prompts": ("held_out", "trained"),
    "biographies.formats": ("split", "biography", "qa", "both"),
    "data.weighting": ("equal", "increasing"),
    "vocab.shared_end": ("frequent", "rare"),
    "train.loss": ("exact", "fast"),
    "train.kernel": ("auto", "xla", "pallas"),
    "train.attention": ("auto", "plain", "blockwise"),
    "optimizer.schedule": ("constant", "cosine"),
}
_BIASES = ("qkv", "attention_out", "mlp", "norm")
# The fast loss is noisy until the model has learnt which compartment it is in, which takes a few warm-ups' length.
EXACT_WARMUPS = 10
SEEDED_SECTIONS = ("init", "data", "facts")


def resolve(config: ConfigDict) -> ConfigDict:
    """A checked copy of `config` with seeds, layers, sources, weights and a pretrained model's shape spelled out."""
    config = pretrained.adopt(config)
    catalog = registry.catalog(config)
    layer_keys = [name for name, key in catalog.keys.items() if key.layer]
    _check_values(flatten(config), core_keys() | catalog.keys)
    limits.check_each(flatten(config), core_keys() | registry.catalog().keys)
    limits.check_together(config)
    _check_relations(config, ["eval.block", *layer_keys])
    _check_interventions(config, catalog)
    for section in SEEDED_SECTIONS:
        if config[section].seed is None:
            config[section].seed = draws.derive_seed(config.seed, section)
    if config.eval.block is None:
        config.eval.block = config.model.layers // 2
    for key in layer_keys:
        if config[key] is None:
            assign(config, key, config.eval.block)
    if config.train.exact_steps is None:
        config.train.exact_steps = EXACT_WARMUPS * config.optimizer.warmup_steps
    increasing = config.data.weighting == "increasing"
    weights = config.data.weights or [i + 1 if increasing else 1 for i in range(config.compartments)]
    config.data.weights = tuple(float(weight) for weight in weights)
    config.data.sources = tuple(str(source) for source in config.data.sources) or _usual_sources(config)
    return config


def _usual_sources(config: ConfigDict) -> tuple[str, ...]:
    if not config.data.pairs or config.compartments != 2:
        return ("corpus",) * config.compartments
    if config.data.pairs == "generated":
        return "corpus", "generated"
    return tuple(f"{config.data.pairs.rstrip('/')}/{side}" for side in shards.SIDES)


def core_keys() -> dict[str, Key]:
    bounds: dict[str, dict[str, Any]] = {key: {} for key in core_defaults()}
    for least, keys in _AT_LEAST.items():
        for key in keys.split():
            bounds[key] |= {"least": least}
    bounds |= {key: {"above": 0} for key in _POSITIVE.split()}
    bounds |= {key: {"least": 0, "most": 1} for key in _FRACTIONS.split()}
    bounds |= {key: {"choices": choices} for key, choices in _CHOICES.items()}
    return {key: Key(value, **bounds[key]) for key, value in (core_defaults() | {"data.vocab_size": int}).items()}


def _check_values(flat: dict[str, Any], keys: dict[str, Key]) -> None:
    for name, value in flat.items():
        if isinstance(value, float) and not math.isfinite(value):
            raise UserError(f"{name} must be finite, not {value}.")
    for name, key in keys.items():
        key.check(name, flat[name])
    for name in ("optimizer.beta1", "optimizer.beta2"):
        if flat[name] == 1:
            raise UserError(f"{name} must lie between 0 and 1, not {flat[name]}.")


def _check_interventions(config: ConfigDict, catalog: Catalog) -> None:
    for entry in catalog.on(flatten(config)):
        if entry.spec.between_compartments and config.compartments == 1:
            what = f"{entry.switch}={config[entry.switch]}" if entry.switch else entry.name
            raise UserError(f"{what} needs two compartments or more. Raise compartments, or set it to 0.")
        if entry.spec.staged and 0 < config.train.steps < (config.stages.mixed_steps or 0):
            raise UserError(
                f"stages.mixed_steps ({config.stages.mixed_steps}) exceeds train.steps ({config.train.steps}), "
                "which leaves no clean stage. Lower it, or unset it."
            )
        if entry.spec.check:
            entry.spec.check(config.get(entry.section, ConfigDict()), config)


def _check_model(model: ConfigDict) -> None:
    if model.head_size % 2 or (model.width % model.head_size and not model.heads):
        raise UserError(f"model.head_size ({model.head_size}) must be even and divide model.width ({model.width}).")
    if (heads := model.heads or model.width // model.head_size) % (model.kv_heads or 1):
        raise UserError(f"model.kv_heads ({model.kv_heads}) must divide the number of query heads ({heads}).")
    if int(model.head_size * model.rope_fraction) not in range(2, model.head_size + 1, 2):
        raise UserError(f"model.rope_fraction must leave an even number of a head's {model.head_size} dimensions.")
    scaling = model.rope_scaling
    are_positive = all(isinstance(value, numbers.Real) and 0 < float(value) < math.inf for value in scaling)
    if scaling and not (are_positive and len(scaling) == 4 and scaling[1] < scaling[2]):
        raise UserError("model.rope_scaling takes four numbers above 0 with the third above the second, as 8,1,4,8192.")
    for part in model.biases:
        if part not in _BIASES:
            raise UserError(f"model.biases cannot hold '{part}'. {suggest(str(part), _BIASES)}")
    if "norm" in model.biases and model.norm == "rmsnorm":
        raise UserError("RMSNorm has no bias. Take 'norm' out of model.biases, or use model.norm=layernorm.")


def _check_relations(config: ConfigDict, layer_keys: list[str]) -> None:
    model, data, train = config.model, config.data, config.train
    _check_model(model)
    for key in layer_keys:
        if not 0 <= (config[key] or 0) < model.layers:
            raise UserError(f"{key} is {config[key]}, but the model's layers are 0 to {model.layers - 1}.")
    for key in ("data.sources", "data.weights"):
        if config[key] and len(config[key]) != config.compartments:
            raise UserError(f"{key} has {len(config[key])} entries, but compartments is {config.compartments}.")
    if data.pairs and config.compartments > 2:
        raise UserError(f"data.pairs holds two languages, but compartments is {config.compartments}. Set it to 2.")
    if data.pair_limit and not data.pairs:
        raise UserError("data.pair_limit limits the pairs of data.pairs, which is not set.")
    sound = all(isinstance(weight, numbers.Real) and 0 <= float(weight) < math.inf for weight in data.weights)
    if data.weights and not (sound and any(data.weights)):
        raise UserError(f"data.weights must be numbers of 0 or more, and not all 0: {data.weights}.")
    if train.batch_size % train.microbatches:
        raise UserError(f"train.microbatches ({train.microbatches}) must divide train.batch_size ({train.batch_size}).")
    if not config.vocab.offset and (config.vocab.permute or config.vocab.shared_mass):
        raise UserError("vocab.permute and vocab.shared_mass need vocab.offset=true: without it all ids are shared.")
    if train.loss == "fast" and config.vocab.shared_mass:
        raise UserError("train.loss=fast needs compartments that share no tokens. Use train.loss=exact.")
