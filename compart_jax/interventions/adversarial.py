"""Domain-adversarial training: a classifier learns each position's compartment, and the model learns to fool it."""

import jax
import jax.numpy as jnp
import numpy as np
import optax

from compart_jax.hooks import ConfigDict, Intervention, Key, Params, Setting, Spec, StepView

SPEC = Spec(
    {
        "weight": Key(
            0.0,
            "The strength of a compartment classifier's reversed gradient. 0 is off.",
            least=0,
            label="adversarial {}",
        ),
        "block": Key(int, "The classifier reads this layer. Unset is `eval.block`.", layer=True, always_in_name=True),
    },
    switch="weight",
    word="adversarial{:g}",
    order=30,
    between_compartments=True,
)


def reverse_gradient(x: jax.Array, strength: jax.Array) -> jax.Array:
    """`x` itself, with its gradient multiplied by `-strength`."""
    fixed = jax.lax.stop_gradient(x)
    return fixed - strength * (x - fixed)


class Adversarial(Intervention):
    def __init__(self, setting: Setting, config: ConfigDict) -> None:
        super().__init__(setting, config)
        width, compartments = setting.decoder.width, setting.vocab.compartments
        self._shapes = {"hidden": (width, width), "output": (width, compartments)}
        tokens = setting.config.train.batch_size * setting.config.model.context
        self.flops_per_step = 6 * tokens * width * (width + compartments)

    def parameters(self, key: jax.Array) -> Params:
        keys = dict(zip(self._shapes, jax.random.split(key), strict=True))
        return {name: jax.nn.initializers.he_normal()(keys[name], shape) for name, shape in self._shapes.items()}

    def inputs(self, step: int) -> np.float32:
        return np.float32(self.config.weight)

    def loss(self, view: StepView) -> tuple[jax.Array, dict[str, jax.Array]]:
        hidden = reverse_gradient(view.block_outputs[self.config.block], view.inputs)
        # Unnormalised, the model could raise the classifier's loss without end by growing its hidden states.
        hidden = jax.nn.standardize(hidden, variance=hidden.var(-1, keepdims=True))
        logits = jax.nn.relu(hidden @ view.own_params["hidden"]) @ view.own_params["output"]
        truth = view.rows.compartments_BxL
        loss = optax.softmax_cross_entropy_with_integer_labels(logits, truth).mean()
        return loss, {"adversarial_loss": loss, "adversarial_accuracy": jnp.mean(logits.argmax(-1) == truth)}


intervention = Adversarial
