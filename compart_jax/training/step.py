"""The training step: one pure, jitted update of the state."""

import dataclasses
import functools
import inspect
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import optax

from compart_jax.distributed import sharding
from compart_jax.hooks import Intervention, Params, Rows, Setting, StateView, StepView, VocabMap
from compart_jax.metrics import scoring
from compart_jax.model import Decoder, cpu_layers
from compart_jax.training import flops, optimizer
from compart_jax.training.input_pipeline import Batch
from compart_jax.training.state import State, shardings

Scalars = dict[str, jax.Array]
ByName = dict[str, Any]  # An entry for each intervention.
Reported = tuple[Scalars, ByName]  # What the forward pass logs, and what the interventions observe of it.


class Step:
    def __init__(self, setting: Setting, interventions: Mapping[str, Intervention]) -> None:
        self._setting, self._interventions = setting, interventions
        for intervention in interventions.values():
            intervention.set_up_run()
        transformations = {name: each.optax_transformation() for name, each in interventions.items()}
        self._transformations = {
            name: optax.with_extra_args_support(each) for name, each in transformations.items() if each is not None
        }
        self.flops = flops.average(setting, interventions)
        self.flops_at = functools.partial(flops.at, setting, interventions)

        mesh = setting.mesh
        shapes = jax.eval_shape(lambda: self._initial_state(jax.random.key(0), None))
        self.shardings = shardings(mesh, shapes)
        self.abstract_state = jax.tree.map(_placed, shapes, self.shardings)
        results = self.shardings, sharding.replicated(mesh)
        self._update = setting.jit(self.next_state, donate_argnums=0, static_argnums=4, out_shardings=results)
        self._change = setting.jit(self._changed, donate_argnums=0, static_argnums=2, out_shardings=self.shardings)

    @property
    def loss_name(self) -> str:
        return "fast" if self._setting.fast_loss else "exact"

    def initial_state(self, weights: Params | None = None) -> State:
        """The state at step 0, from the init seed or from the model's `weights` on the host."""
        setting = self._setting
        seed = setting.replicate(jax.random.key_data(jax.random.key(setting.config.init.seed)))
        weights = weights and sharding.put(weights, sharding.of_parameters(setting.mesh, weights))
        initialize = setting.jit(self._initial_state, out_shardings=self.shardings)
        return initialize(seed, weights)

    def __call__(self, state: State, batch: Batch, step: int) -> tuple[State, Scalars]:
        """The state after this host's part of a batch. The old state's memory is reused."""
        state = self.with_changes(state, batch.inputs, step)
        inputs, hyperparameters = self._setting.replicate((batch.inputs, self.hyperparameters(step)))
        rows, offsets = sharding.put_rows(self._setting.mesh, batch[:2])
        return self._update(
            state, self.vocab, Batch(rows, offsets, inputs), hyperparameters, self._setting.is_fast_at(step)
        )

    @functools.cached_property
    def vocab(self) -> VocabMap:
        """On the devices."""
        return self._setting.replicate(self._setting.vocab)

    def changes_state_at(self, step: int) -> bool:
        return any(each.changes_state_at(step) for each in self._interventions.values())

    def with_changes(self, state: State, inputs: ByName, step: int) -> State:
        """The state as the interventions want it before this step's update."""
        for name, intervention in self._interventions.items():
            if intervention.changes_state_at(step):
                state = self._change(state, self._setting.replicate(inputs[name]), name)
        return state

    def conclusions(self, state: State) -> list[tuple[dict[str, Any], dict[str, bytes]]]:
        return [each.conclude_own_state(state.own_states[name]) for name, each in self._interventions.items()]

    def hyperparameters(self, step: int) -> optimizer.Hyperparameters:
        return optimizer.hyperparameters(self._setting.config.optimizer, step, self._setting.config.train.steps)

    def lower(self, batch: Batch) -> jax.stages.Lowered:
        """The last step, for batches like this whole one, ready to compile. It needs no real device."""
        by_rows, whole = sharding.by_rows(self._setting.mesh), sharding.replicated(self._setting.mesh)
        rows, offsets = jax.tree.map(lambda x: _placed(x, by_rows), batch[:2])
        small = self._setting.vocab, batch.inputs, self.hyperparameters(0)
        vocab, inputs, hyperparameters = jax.tree.map(lambda x: _placed(x, whole), small)
        fast = self._setting.is_fast_at(max(0, self._setting.config.train.steps - 1))
        return self._update.lower(self.abstract_state, vocab, Batch(rows, offsets, inputs), hyperparameters, fast)

    def _initial_state(self, key: jax.Array, weights: Params | None) -> State:
        params = weights or self._setting.decoder.init(key)
        own = {}
        for index, (name, intervention) in enumerate(self._interventions.items()):
            params = intervention.initialize(params)
            if own_params := intervention.parameters(jax.random.fold_in(key, index)):
                own[name] = own_params
        params = params | ({"interventions": own} if own else {})
        own_states = {name: each.initial_own_state(params) for name, each in self._interventions.items()}
        for name, intervention in self._interventions.items():
            if extras := _tie_extras(intervention, params.get("interventions", {}).get(name, {}), own_states[name]):
                params = intervention.tie(params, self._setting.vocab, intervention.inputs(0), **extras)
        optax_states = {name: each.init(params) for name, each in self._transformations.items()}
        return State(params, optimizer.init(params), own_states, optax_states)

    def _changed(self, state: State, inputs: Any, name: str) -> State:
        view = StateView(state.params, state.adam, state.own_states[name])
        params, adam, own_state = self._interventions[name].change_state(view, inputs)
        return State(params, adam, state.own_states | {name: own_state}, state.optax_states)

    def next_state(
        self, state: State, vocab: VocabMap, batch: Batch, hyperparameters: optimizer.Hyperparameters, fast: bool
    ) -> tuple[State, Scalars]:
        grads, (scalars, observed) = self._gradients(state, vocab, batch, fast)
        grads = jax.lax.with_sharding_constraint(grads, self.shardings.params)

        config, optax_states = self._setting.config.optimizer, {}
        updates, adam, norm = optimizer.updates(config, hyperparameters, grads, state.adam, state.params)
        for name, transformation in self._transformations.items():
            updates, optax_states[name] = transformation.update(
                updates, state.optax_states[name], state.params, inputs=batch.inputs[name]
            )
        params = self._tied(optax.apply_updates(state.params, updates), state.own_states, vocab, batch.inputs)

        own_states = {
            name: each.next_own_state(state.own_states[name], params, observed[name], batch.inputs[name])
            for name, each in self._interventions.items()
        }
        return State(params, adam, own_states, optax_states), scalars | {"grad_norm": norm}

    def _tied(self, params: Params, own_states: ByName, vocab: VocabMap, inputs: ByName) -> Params:
        for name, intervention in self._interventions.items():
            extras = _tie_extras(intervention, params.get("interventions", {}).get(name, {}), own_states[name])
            params = intervention.tie(params, vocab, inputs[name], **extras)
        return params

    def _gradients(self, state: State, vocab: VocabMap, batch: Batch, fast: bool) -> tuple[Params, Reported]:
        parts = self._setting.config.train.microbatches
        gradient = jax.grad(functools.partial(self._loss, fast=fast), has_aux=True)
        if parts == 1:
            return gradient(state.params, state.own_states, vocab, batch)

        def add_part(total: Params, part: tuple[Rows, jax.Array]) -> tuple[Params, Reported]:
            rows, offsets = self._setting.split_rows(part)
            grads, reported = gradient(state.params, state.own_states, vocab, Batch(rows, offsets, batch.inputs))
            total = optax.tree.add_scale(total, 1 / parts, grads)
            return jax.lax.with_sharding_constraint(total, self.shardings.params), reported

        # A part takes every n-th sequence, so that none has to change its device.
        split = jax.tree.map(lambda x: x.reshape(-1, parts, *x.shape[1:]).swapaxes(0, 1), batch[:2])
        grads, by_part = jax.lax.scan(add_part, optax.tree.zeros_like(state.params), split)
        scalars, observed = by_part
        observed = jax.tree.map(lambda x: x.swapaxes(0, 1).reshape(-1, *x.shape[2:]), observed)
        return grads, (jax.tree.map(jnp.mean, scalars), observed)

    def _loss(
        self, params: Params, own_states: ByName, vocab: VocabMap, batch: Batch, fast: bool
    ) -> tuple[jax.Array, Reported]:
        decoder, (rows, offsets_B, inputs) = _for_training(self._setting), batch
        params, ids_BxL = self._tied(params, own_states, vocab, inputs), vocab.encode(*rows)
        look_up = functools.partial(sharding.look_up, self._setting.mesh)
        block_outputs, hidden = decoder.apply(params, ids_BxL, rows.compartments_BxL, look_up=look_up)
        targets, counted = scoring.next_tokens(ids_BxL)
        loss_inputs = self._setting.split_rows(hidden), decoder.head(params), targets, counted / counted.sum()
        if fast and self._setting.fast_loss:
            loss = self._setting.fast_loss.total(*loss_inputs, offsets_B)
        else:
            loss = self._setting.exact_loss.total(*loss_inputs)

        scalars, observed = {"train_loss": loss}, {}
        for name, intervention in self._interventions.items():
            own_params = params.get("interventions", {}).get(name, {})
            view = StepView(params, vocab, rows, block_outputs, own_params, inputs[name])
            view.own_state = own_states[name]
            if extra := intervention.loss(view):
                loss += extra[0]
                scalars |= extra[1]
            observed[name] = intervention.observe_rows(view)
        return loss, (scalars, observed)


def _for_training(setting: Setting) -> Decoder:
    if setting.device.platform != "cpu":
        return setting.decoder
    attend = cpu_layers.attend if setting.attention_method == "plain" else setting.decoder.attend
    return dataclasses.replace(setting.decoder, attend=attend, cpu_norm=True)


def _tie_extras(intervention: Intervention, own_params: Params, own_state: Any) -> ByName:
    """The optional arguments that its `tie` names."""
    wanted = inspect.signature(intervention.tie).parameters
    return {name: value for name, value in (("own_params", own_params), ("own_state", own_state)) if name in wanted}


def _placed(value: Any, placement: jax.sharding.Sharding) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(jnp.shape(value), jnp.result_type(value), sharding=placement)
