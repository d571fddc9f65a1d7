"""What every part of a run is built from: its config, data, vocabulary map, decoder and mesh."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import Mesh
from ml_collections import ConfigDict

from compart_jax.config import resolving
from compart_jax.data.compartments import Data, open_data
from compart_jax.distributed import devices, memory, sharding
from compart_jax.distributed.mesh import check_batch, make_mesh
from compart_jax.errors import UserError
from compart_jax.io.screen import log
from compart_jax.losses import choice
from compart_jax.losses.exact import ExactLoss
from compart_jax.losses.fast import FastLoss
from compart_jax.losses.kernels.xla import Tiled
from compart_jax.model import Decoder, ModelConfig, precision, sampling, vocab
from compart_jax.model import build as build_model
from compart_jax.model.attention import Attention
from compart_jax.trials import attention, common, tuning


@dataclasses.dataclass(frozen=True)
class Setting:
    config: ConfigDict  # Resolved: nothing that decides a result is unset.
    data: Data
    vocab: vocab.VocabMap
    decoder: Decoder
    mesh: Mesh
    kernel: choice.Choice  # Of the exact loss.
    rejected_kernels: dict[str, str] = dataclasses.field(default_factory=dict)  # Why each failed its trial.

    @property
    def device(self) -> Any:
        return self.mesh.devices.flat[0]

    @property
    def microbatch_shape(self) -> tuple[int, int]:
        return self.config.train.batch_size // self.config.train.microbatches, self.config.model.context

    @property
    def attention_method(self) -> str:
        attend, model = self.decoder.attend, self.decoder.config
        return attend.method(model.context, model.head_size, model.dtype) if isinstance(attend, Attention) else "own"

    @functools.cached_property
    def exact_loss(self) -> ExactLoss:
        return ExactLoss(self.mesh, self.vocab.size, self.kernel.kernel(self.device.platform))

    @functools.cached_property
    def fast_loss(self) -> FastLoss | None:
        """None where the run trains exactly. With one block of ids, the fast loss is the exact one."""
        return self.loss_by_block if self.config.train.loss == "fast" and self.vocab.blocks > 1 else None

    @functools.cached_property
    def loss_by_block(self) -> FastLoss:
        return FastLoss(self.mesh, self.vocab.blocks, self.vocab.base_size, Tiled.for_platform(self.device.platform))

    @functools.cached_property
    def in_float32(self) -> "Setting":
        """What metrics are built from: bfloat16 would move their numbers. A tuned kernel suits its own type alone."""
        if self.decoder.dtype == "float32":
            return self
        return dataclasses.replace(self, decoder=self.decoder.in_dtype("float32"), kernel=choice.untuned("xla"))

    def is_fast_at(self, step: int) -> bool:
        return self.fast_loss is not None and step >= self.config.train.exact_steps

    def tuned(self, earlier: str | None = None) -> "Setting":
        """With the kernels that pass their trials. `train.kernel=auto` keeps the run's `earlier` loss kernel."""
        wanted = self.kernel if self.config.train.kernel != "auto" else None
        if earlier and not wanted:
            wanted = choice.Choice.parse(earlier).on(self.device.platform)
        kernel, of_losses = tuning.choose(self.mesh, self.decoder, self.microbatch_shape, wanted)
        decoder, findings = self.decoder, {f"the loss kernel {name}": found for name, found in of_losses.items()}
        if fused := attention.with_fused_kernel(decoder):
            findings["fused attention"] = found = attention.AttentionTrial(self.mesh, fused, self.microbatch_shape[0])()
            decoder = fused if found["ok"] else decoder
        rejected = {name: common.reason(found) for name, found in findings.items() if not found["ok"]}
        for name, reason in rejected.items():
            log.warning(f"the run does without {name}, because {reason}.")
        return dataclasses.replace(self, decoder=decoder, kernel=kernel, rejected_kernels=rejected)

    def explaining_memory(self) -> contextlib.AbstractContextManager[None]:
        return memory.explained(self.config.train, self.config.model.remat, self.mesh)

    def mixes_at(self, step: int) -> bool:
        """False in the clean stage at the end of a run, where there is one."""
        last = self.config.stages.mixed_steps
        return last is None or step < last

    def sample(self, params: Any, key: jax.Array, vocab_map: Any, count: int) -> tuple[jax.Array, jax.Array]:
        """Inside `jit`: CxBxL joint ids that the model draws from the start of a document, and what its head read."""
        start = self.data.tokenizer.start_of_document if self.data.tokenizer else 0
        own_ids_CxV = jnp.asarray(vocab_map.joint_by_base_CxV)
        first_CxB = jnp.repeat(own_ids_CxV[:, start, None], count, axis=1)
        return sampling.sample(self.decoder, params, key, own_ids_CxV, first_CxB, self.config.model.context)

    def split_rows(self, tree: Any) -> Any:
        """Inside `jit`: spreads the first axis of each array over the devices."""
        return sharding.split_rows(self.mesh, tree)

    def gather_rows(self, tree: Any) -> Any:
        """Inside `jit`: gives every device each array whole."""
        return sharding.gather_rows(self.mesh, tree)

    def replicate(self, tree: Any) -> Any:
        """Puts values that every host has on all devices, as a function from `jit` needs them."""
        return sharding.put(tree, sharding.replicated(self.mesh))

    def jit(self, function: Callable, **options: Any) -> Any:
        """`jax.jit` with the decoder's precision and this back end's options. Every host gets the whole result."""
        options.setdefault("out_shardings", sharding.replicated(self.mesh))
        options["compiler_options"] = devices.compiler_options(self.device)
        return precision.jit(function, self.decoder.dtype, **options)


def build(
    config: ConfigDict,
    chips: Sequence[Any] | None = None,
    open_data: Callable[[ConfigDict], Data] = open_data,
    memory_bytes: int | None = None,
) -> Setting:
    """Checks a config and its data. Nothing is compiled or written yet. `memory_bytes` is for GPUs that are absent."""
    config = resolving.resolve(config)
    train = config.train
    sequences = train.batch_size // train.microbatches
    chips = chips or devices.devices(sequences)
    data = open_data(config)
    config.data.vocab_size = data.vocab_size
    resolving.check_sizes(config)
    vocab_map = vocab.build(config.vocab, config.compartments, data.vocab_size, data.shared_tokens)
    if config.model.mask_documents and data.end_of_document is None:
        raise UserError("model.mask_documents needs the tokenizer's end-of-document id. Use shards made by prepare.")
    starts = vocab_map.copies_of(data.tokenizer.start_of_document if data.tokenizer else data.end_of_document)
    decoder = build_model(ModelConfig.of(config.model, vocab_map.size, config.compartments, starts))
    check_batch(train.batch_size, train.microbatches, len(chips))
    mesh = make_mesh(config.mesh, decoder, chips, sequences * config.model.context)
    # The config keeps its dtype, so that the run can continue on another GPU.
    dtype = devices.matmul_dtype(chips[0], decoder.dtype)
    attend, read_rows = Attention(mesh, train.attention), functools.partial(sharding.read_rows, mesh)
    decoder = dataclasses.replace(decoder.in_dtype(dtype), attend=attend, read_rows=read_rows)
    # A plug-in's loss may relate a batch's sequences, which microbatches would part.
    if chips[0].platform == "gpu" and not config.plugins and (limit := memory_bytes or devices.memory_bytes()):
        is_plain = attend.method(config.model.context, config.model.head_size, dtype) == "plain"
        train.microbatches = memory.microbatches_that_fit(train, decoder, mesh, limit, is_plain)
    return Setting(config, data, vocab_map, decoder, mesh, choice.untuned(train.kernel).on(chips[0].platform))
