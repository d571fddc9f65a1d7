"""Helpers that several test files share."""

import contextlib
import inspect
from unittest import mock

import jax
import numpy as np

from compart_jax import config, model, setting
from compart_jax.distributed import devices as hardware
from compart_jax.io import shards
from compart_jax.prepare import prepare
from compart_jax.training import input_pipeline, plugins

# Interventions that need a lexicon or a trained run. They have test files of their own.
DEPENDENT = {"bridges", "word_tying", "rehearsal"}


@contextlib.contextmanager
def devices(count):
    """Runs on the first `count` of the eight virtual devices."""
    hardware.start()
    with mock.patch.object(hardware, "devices", lambda rows: jax.devices()[:count]):
        yield


def one_device():
    """Makes a run cheaper to compile, where the mesh is not what is tested."""
    return devices(1)


def write_corpus(folder, vocab_size=64, train_tokens=4096, val_tokens=512, seed=0):
    """A folder of bare shards with random ids."""
    folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(seed)
    for name, count in (("train_000.bin", train_tokens), ("val_000.bin", val_tokens)):
        shards.write_shard(folder / name, random.integers(vocab_size, size=count), vocab_size)
    return folder


def build(name="c8", overrides=None, device_count=1):
    """The setting of a packaged config at smoke scale."""
    hardware.start()
    return setting.build(config.load(f"{name}:smoke", overrides), jax.devices()[:device_count])


def decoder_of(loaded, copies):
    """A config's decoder over this many copies of its base vocabulary, without opening its data."""
    return model.build(model.ModelConfig.of(loaded.model, copies * loaded.data.vocab_size + 1, loaded.compartments))


def decoder(vocab_size, compartments=1, document_starts=(), **keys):
    """In float32, with the default of every `model.*` key that is not given."""
    keys = dict(config.default().model.items()) | {"dtype": "float32", "mask_documents": True} | keys
    return model.build(model.ModelConfig.of(keys, vocab_size, compartments, document_starts))


def abstract_tpu(kind, cores):
    has_platform = "platform" in inspect.signature(jax.sharding.AbstractDevice).parameters  # JAX 0.10.0 has none.
    return jax.sharding.AbstractDevice(kind, cores, *["tpu"] * has_platform)


def switched_interventions():
    found = (each.entry for each in config.registry.packaged() if "intervention" in each.kinds)
    return {entry.name: entry for entry in found if entry.switch and entry.name not in DEPENDENT}


def turned_on(entry):
    """A value for an intervention's switch."""
    switch = entry.keys[entry.switch]
    return switch.choices[-1] if switch.choices else {float: 0.5, int: 2, bool: True}[type(switch.default)]


def batches_of(built):
    return input_pipeline.Batches(built, plugins.interventions(built))


def counting_corpus(folder, tokens=64 * 32, shard_count=1):
    """Bare shards in which each token is its own offset, so that a row shows where it came from."""
    folder.mkdir(parents=True, exist_ok=True)
    for index, ids in enumerate(np.array_split(np.arange(tokens), shard_count)):
        shards.write_shard(folder / f"train_{index:03}.bin", ids, tokens)
    shards.write_shard(folder / "val_000.bin", np.arange(min(tokens, 200)), tokens)
    return folder


def write_text_corpus(folder):
    """Overrides for a few kilobytes of text, a token a byte, in which no fact's word occurs."""
    (folder / "text.txt").write_text("".join(f"xx{n % 7} yy{n % 11} zz{n % 5} qq {n}\n" for n in range(1500)))
    prepare(folder / "text.txt", folder / "shards", tokenizer="bytes", quiet=True)
    return {"data.path": folder / "shards", "model.context": 128, "model.size": "1-32"}
