"""What every part of a run is built from: its config, data, vocabulary map, decoder and mesh."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.sharding import Mesh
from ml_collections import ConfigDict

from compart_jax.config import resolving
from compart_jax.data.compartments import Data, open_data
from compart_jax.distributed import devices, sharding
from compart_jax.errors import UserError
from compart_jax.losses import choice
from compart_jax.losses.exact import ExactLoss
from compart_jax.model import Decoder, vocab


@dataclasses.dataclass(frozen=True)
class Setting:
    config: ConfigDict  # Resolved: nothing that decides a result is unset.
    data: Data
    vocab: vocab.VocabMap
    decoder: Decoder
    mesh: Mesh

    @property
    def device(self) -> Any:
        return self.mesh.devices.flat[0]

    @functools.cached_property
    def exact_loss(self) -> ExactLoss:
        kernel = choice.kernel(self.config.train.kernel, self.device.platform)
        return ExactLoss(self.mesh, self.vocab.size, kernel)

    def mixes_at(self, step: int) -> bool:
        """False in the clean stage at the end of a run, where there is one."""
        last = self.config.stages.mixed_steps
        return last is None or step < last

    def split_rows(self, tree: Any) -> Any:
        """Inside `jit`: spreads the first axis of each array over the devices."""
        return sharding.split_rows(self.mesh, tree)

    def replicate(self, tree: Any) -> Any:
        """Puts values that every host has on all devices, as a function from `jit` needs them."""
        return sharding.put(tree, sharding.replicated(self.mesh))

    def jit(self, function: Callable, **options: Any) -> Any:
        """`jax.jit` with this back end's compiler options. Every host gets the whole result unless told otherwise."""
        options.setdefault("out_shardings", sharding.replicated(self.mesh))
        return jax.jit(function, compiler_options=devices.compiler_options(self.device), **options)


def build(
    config: ConfigDict, chips: Sequence[Any] | None = None, open_data: Callable[[ConfigDict], Data] = open_data
) -> Setting:
    """Checks a config and its data. Nothing is compiled or written yet."""
    config = resolving.resolve(config)
    chips = chips or devices.devices(config.train.batch_size // config.train.microbatches)
    data = open_data(config)
    config.data.vocab_size = data.vocab_size
    vocab_map = vocab.build(config.vocab, config.compartments, data.vocab_size, data.shared_tokens)
    if config.model.mask_documents and data.end_of_document is None:
        raise UserError("model.mask_documents needs the tokenizer's end-of-document id. Use shards made by prepare.")
    decoder = Decoder.from_config(config.model, vocab_map, data.end_of_document)
    return Setting(config, data, vocab_map, decoder, sharding.make_mesh(config, decoder, chips))
