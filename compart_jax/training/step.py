"""The training step: one pure, jitted update of the state."""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from compart_jax.distributed import sharding
from compart_jax.hooks import Intervention, Params, Rows, Setting, StepView, VocabMap
from compart_jax.losses.fast import FastLoss
from compart_jax.losses.kernels.xla import Tiled
from compart_jax.metrics import scoring
from compart_jax.training import optimizer
from compart_jax.training.input_pipeline import Batch

Scalars = dict[str, jax.Array]


class State(NamedTuple):
    params: Params  # The model's, and under "interventions" those of each that has its own.
    moments: optax.OptState


class Step:
    def __init__(self, setting: Setting, interventions: Mapping[str, Intervention]) -> None:
        self._setting, self._interventions = setting, interventions
        vocab, mesh = setting.vocab, setting.mesh
        self._fast_loss = None
        if setting.config.train.loss == "fast" and vocab.blocks > 1:
            kernel = Tiled.for_platform(setting.device.platform)
            self._fast_loss = FastLoss(mesh, vocab.blocks, vocab.base_size, kernel)

        shapes = jax.eval_shape(lambda: self._initial_state(jax.random.key(0), None))
        self.shardings = sharding.of_parameters(mesh, shapes)
        self.abstract_state = jax.tree.map(_placed, shapes, self.shardings)
        results = self.shardings, sharding.replicated(mesh)
        self._update = setting.jit(self._next_state, donate_argnums=0, static_argnums=4, out_shardings=results)
        self._vocab: VocabMap | None = None

    @property
    def loss_name(self) -> str:
        """The loss that trains. With one block of ids, the fast loss is the exact one."""
        return "fast" if self._fast_loss else "exact"

    @property
    def flops(self) -> int:
        """The arithmetic of the run's average step."""
        train = self._setting.config.train
        exact_share = min(1, train.exact_steps / max(1, train.steps))
        return round(exact_share * self.flops_at(0) + (1 - exact_share) * self.flops_at(train.exact_steps))

    def flops_at(self, step: int) -> int:
        """6 for each token and each weight that it is multiplied with."""
        config, decoder = self._setting.config, self._setting.decoder
        length = config.model.context
        logits_per_row = length * decoder.vocab_size
        if (fast := self._fast_loss) and self._is_fast(step):
            logits_per_row = length * (fast.block_size + 1) + fast.samples_per_row(length) * decoder.vocab_size
        per_row = length * decoder.block_flops() + 6 * decoder.width * logits_per_row
        return config.train.batch_size * per_row + sum(each.flops_per_step for each in self._interventions.values())

    def initial_state(self, weights: Params | None = None) -> State:
        """The state at step 0, from the init seed or from the model's `weights` on the host."""
        setting = self._setting
        seed = sharding.put(
            jax.random.key_data(jax.random.key(setting.config.init.seed)), sharding.replicated(setting.mesh)
        )
        weights = weights and sharding.put(weights, sharding.of_parameters(setting.mesh, weights))
        initialize = setting.jit(self._initial_state, out_shardings=self.shardings)
        return initialize(seed, weights)

    def __call__(self, state: State, batch: Batch, step: int) -> tuple[State, Scalars]:
        """The state after this host's part of a batch. The old state's memory is reused."""
        mesh, whole = self._setting.mesh, sharding.replicated(self._setting.mesh)
        self._vocab = self._vocab or sharding.put(self._setting.vocab, whole)
        inputs, rates = sharding.put((batch.inputs, optimizer.rates(self._setting.config, step)), whole)
        rows, offsets = sharding.put_rows(mesh, batch[:2])
        return self._update(state, self._vocab, Batch(rows, offsets, inputs), rates, self._is_fast(step))

    def _is_fast(self, step: int) -> bool:
        return self._fast_loss is not None and step >= self._setting.config.train.exact_steps

    def lower(self, batch: Batch) -> jax.stages.Lowered:
        """The last step, for batches like this whole one, ready to compile. It needs no real device."""
        by_rows, whole = sharding.by_rows(self._setting.mesh), sharding.replicated(self._setting.mesh)
        rows, offsets = jax.tree.map(lambda x: _placed(x, by_rows), batch[:2])
        small = self._setting.vocab, batch.inputs, optimizer.rates(self._setting.config, 0)
        vocab, inputs, rates = jax.tree.map(lambda x: _placed(x, whole), small)
        fast = self._is_fast(max(0, self._setting.config.train.steps - 1))
        return self._update.lower(self.abstract_state, vocab, Batch(rows, offsets, inputs), rates, fast)

    def _initial_state(self, key: jax.Array, weights: Params | None) -> State:
        params = weights or self._setting.decoder.init(key)
        own = {}
        for index, (name, intervention) in enumerate(self._interventions.items()):
            params = intervention.initialize(params)
            if own_params := intervention.parameters(jax.random.fold_in(key, index)):
                own[name] = own_params
        params = params | ({"interventions": own} if own else {})
        return State(params, optimizer.init(params))

    def _next_state(
        self, state: State, vocab: VocabMap, batch: Batch, rates: optimizer.Rates, fast: bool
    ) -> tuple[State, Scalars]:
        grads, scalars = self._gradients(state.params, vocab, batch, fast)
        grads = jax.lax.with_sharding_constraint(grads, self.shardings.params)
        params, moments, norm = optimizer.update(self._setting.config, rates, *state, grads)
        return State(self._tied(params, vocab, batch.inputs), moments), scalars | {"grad_norm": norm}

    def _tied(self, params: Params, vocab: VocabMap, inputs: dict[str, Any]) -> Params:
        for name, intervention in self._interventions.items():
            params = intervention.tie(params, vocab, inputs[name])
        return params

    def _gradients(self, params: Params, vocab: VocabMap, batch: Batch, fast: bool) -> tuple[Params, Scalars]:
        parts = self._setting.config.train.microbatches
        gradient = jax.grad(functools.partial(self._loss, fast=fast), has_aux=True)
        if parts == 1:
            return gradient(params, vocab, *batch)

        def add_part(total: Params, part: tuple[Rows, jax.Array]) -> tuple[Params, Scalars]:
            grads, scalars = gradient(params, vocab, *sharding.split_rows(self._setting.mesh, part), batch.inputs)
            return jax.lax.with_sharding_constraint(
                optax.tree.add_scale(total, 1 / parts, grads), self.shardings.params
            ), scalars

        # A part takes every n-th row, so that no row has to change its device.
        split = jax.tree.map(lambda x: x.reshape(-1, parts, *x.shape[1:]).swapaxes(0, 1), batch[:2])
        grads, scalars = jax.lax.scan(add_part, optax.tree.zeros_like(params), split)
        return grads, jax.tree.map(jnp.mean, scalars)

    def _loss(
        self, params: Params, vocab: VocabMap, rows: Rows, offsets_B: jax.Array, inputs: dict[str, Any], fast: bool
    ) -> tuple[jax.Array, Scalars]:
        decoder, params, ids_BxL = self._setting.decoder, self._tied(params, vocab, inputs), vocab.encode(*rows)
        look_up = functools.partial(sharding.look_up, self._setting.mesh)
        block_outputs, hidden = decoder.apply(params, ids_BxL, rows.compartments_BxL, look_up=look_up)
        targets, counted = scoring.next_tokens(ids_BxL)
        hidden = sharding.split_rows(self._setting.mesh, hidden)
        loss_inputs = hidden, decoder.head(params), targets, counted / counted.sum()
        if fast and self._fast_loss:
            loss = self._fast_loss.total(*loss_inputs, offsets_B)
        else:
            loss = self._setting.exact_loss.total(*loss_inputs)

        scalars = {"train_loss": loss}
        for name, intervention in self._interventions.items():
            own_params = params.get("interventions", {}).get(name, {})
            if extra := intervention.loss(StepView(params, vocab, rows, block_outputs, own_params, inputs[name])):
                loss += extra[0]
                scalars |= extra[1]
        return loss, scalars


def _placed(value: Any, placement: jax.sharding.Sharding) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(jnp.shape(value), jnp.result_type(value), sharding=placement)
