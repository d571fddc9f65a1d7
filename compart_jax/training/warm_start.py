"""Reads `init.weights`, and refuses weights whose ids or shapes mean something else than this run's."""

import numpy as np

from compart_jax.config import identity, registry
from compart_jax.config.catalog import Catalog
from compart_jax.config.sections import flatten as flatten_config
from compart_jax.errors import UserError
from compart_jax.io import hub, records, storage
from compart_jax.model import Params, torch_weights
from compart_jax.model.decoder import TABLES, flatten, unflatten
from compart_jax.setting import Setting
from compart_jax.training import checkpoint, pretrained_start


def read(setting: Setting) -> Params | None:
    """The model's initial weights on the host, or None to draw them from the seed."""
    name = setting.config.init.weights
    if not name:
        return None
    if files := hub.locate(name):
        return pretrained_start.read(setting, files)
    path = storage.as_path(name)
    if not path.exists():
        raise UserError(
            f"init.weights: there is no run folder or .safetensors file at {name}. "
            "Train that run first, or name another with --config.init.weights. "
            "A model on the Hugging Face hub is written hf://OWNER/NAME."
        )
    if not path.is_dir():
        found = torch_weights.read(path)
        return _fit(setting, found, len(found.get("head", ())))
    folder, step = records.split_checkpoint(path)
    stored = records.read_config(folder)
    _check_same_ids(setting, stored)
    blocks = stored["compartments"] if stored["vocab"]["offset"] else 1
    return _fit(setting, checkpoint.read_weights(folder, step)[1], blocks * stored["data"]["vocab_size"] + 1)


def fills_compartments(setting: Setting) -> bool:
    """Whether an intervention initializes the other compartments from compartment 0."""
    return any(
        entry.spec.fills_compartments for entry in registry.catalog(setting.config).on(flatten_config(setting.config))
    )


def _check_same_ids(setting: Setting, stored: records.Record) -> None:
    name, old_data, new_data = setting.config.init.weights, stored["run"]["data"], setting.data.record
    tokenizers = old_data["tokenizer_fingerprint"], new_data["tokenizer_fingerprint"]
    if all(tokenizers) and tokenizers[0] != tokenizers[1]:
        raise UserError(
            f"init.weights: {name} was trained with another tokenizer than the one that made {new_data['folder']}. "
            f"Prepare this data with the tokenizer in {old_data['folder']}."
        )
    if old_data["sources"] == new_data["sources"] and old_data.get("drawn_with") != new_data.get("drawn_with"):
        raise UserError(f"init.weights: {name} rewrote its text with data.seed={stored['data']['seed']}. Set that.")
    catalog = registry.catalog(setting.config).beside(Catalog.from_record(stored["run"]["catalog"]))
    old = identity.of_run(stored, catalog) | {"vocab.shared_tokens": old_data["shared_tokens"]}
    new = identity.settings_of(setting.config, {"data": new_data, "files": {}, "code": {}}, catalog)
    new["vocab.shared_tokens"] = new_data["shared_tokens"]
    binding = {name for name, key in catalog.keys.items() if key.binds_weights} | {"vocab.shared_tokens"}
    if old["compartments"] == 1 and fills_compartments(setting):
        binding = {name for name in binding if not name.startswith(("compartments", "vocab."))}
    only_asks = not setting.config.facts.shown or (old.get("facts.source") and not setting.config.train.steps)
    if new.get("facts.source") and only_asks:
        # Its answers would be filed under doses that it never got.
        binding |= {name for entry in catalog.entries if entry.spec.binds_answers for name in entry.keys}
        binding.remove("facts.shown")
        old["facts.seed"], new["facts.seed"] = stored["facts"]["seed"], setting.config.facts.seed
    for key in sorted(binding):
        value, wanted = (each.get(key, catalog.defaults.get(key)) for each in (old, new))
        if value != wanted:
            fillers = [switch for switch, entry in catalog.switches.items() if entry.spec.fills_compartments]
            cure = (
                f" To copy one compartment to many, set {fillers[0]}=true." if key == "compartments" and fillers else ""
            )
            values = "" if isinstance(value, list) else f" ({value} there, {wanted} here)"
            raise UserError(f"init.weights: {name} differs from this run in {key}{values}.{cure}")


def _fit(setting: Setting, found: Params, found_ids: int) -> Params:
    """Pads the tables. One compartment's weights go to compartment 0, for an intervention to copy."""
    name, vocab = setting.config.init.weights, setting.vocab
    widened = fills_compartments(setting) and found_ids == vocab.base_size + 1
    if found_ids != vocab.size and not widened:
        raise UserError(
            f"init.weights: {name} has {found_ids:,} ids, but {vocab.blocks} x {vocab.base_size:,} + 1 = "
            f"{vocab.size:,} are needed. Set compartments and data.vocab_size to those of the weights."
        )
    flat = flatten(found)
    shapes = flatten(setting.decoder.shapes())
    if unmatched := sorted(flat.keys() ^ shapes.keys()):
        side = "holds" if unmatched[0] in flat else "lacks"
        raise UserError(
            f"init.weights: {name} {side} {unmatched[0]}. Check model.layers and model.compartment_vectors."
        )
    for key, wanted in shapes.items():
        value = flat[key]
        if key in TABLES and len(value) >= found_ids:
            flat[key] = np.zeros((len(wanted), value.shape[1]), np.float32)
            flat[key][: found_ids - 1], flat[key][vocab.marker] = value[: found_ids - 1], value[found_ids - 1]
        elif key == "compartment_vectors":
            flat[key] = np.repeat(value[:1], len(wanted), axis=0) if widened else value[: len(wanted)]
        elif key == "positions":
            if len(value) < len(wanted):
                raise UserError(f"init.weights: {name} has learned {len(value)} positions. Lower model.context.")
            flat[key] = value[: len(wanted)]
        if flat[key].shape != wanted.shape:
            raise UserError(f"init.weights: {key} in {name} is {value.shape}, not {wanted.shape}. Check model.width.")
    return unflatten(flat)
