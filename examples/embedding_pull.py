"""A plug-in: pulls each token's embeddings toward their mean over compartments, and measures their spread."""

import jax
import jax.numpy as jnp
import numpy as np

from compart_jax.hooks import Intervention, Key, Measure, Metric, Params, Spec, StepView, VocabMap

SPEC = Spec(
    {"weight": Key(0.0, "The strength of the pull. 0 is off.", least=0, label="embedding pull {}")},
    switch="weight",
    between_compartments=True,
    measures={"embedding_spread": Measure("Embedding spread", "{:.4f}")},
)


def spread(params: Params, vocab: VocabMap) -> jax.Array:
    """The mean squared distance of a token's embeddings from their mean."""
    ids_CxV = vocab.encode(jnp.arange(vocab.base_size), jnp.arange(vocab.compartments)[:, None])
    return params["embedding"][ids_CxV].var(axis=0).sum(axis=-1).mean()


class Pull(Intervention):
    def inputs(self, step: int) -> np.float32:
        return np.float32(self.config.weight)

    def loss(self, view: StepView) -> tuple[jax.Array, dict[str, jax.Array]]:
        term = view.inputs * spread(view.params, view.vocab)
        return term, {"pull_loss": term}


class Spread(Metric):
    def __call__(self, params: Params) -> dict[str, float]:
        return {"embedding_spread": float(spread(params, self.setting.vocab))}


intervention, metric = Pull, Spread
