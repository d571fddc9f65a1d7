"""A forecast of CLeq from one checkpoint: how much would a step on a new fact in one language teach it in another?

To first order, a step on a statement raises a question's score by the dot product of their gradients. The forecast is
that product across languages over the same within a language. Estimates are in per cent.

F: facts, N: languages, P: the parameters' arrays, S: steps.
"""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from compart_jax import intervals
from compart_jax.errors import UserError
from compart_jax.facts.study import language_name
from compart_jax.hooks import ConfigDict, Key, Measure, Metric, Params, Setting, Spec, VocabMap
from compart_jax.io.records import Record
from compart_jax.metrics import new_facts
from compart_jax.metrics.new_facts import Contrast
from compart_jax.model import Decoder, build
from compart_jax.model.decoder import flatten

Tie = Callable[[Params], Params]

_FACTS_AT_ONCE = 16
_KINDS = ("embedding", "attention", "mlp", "norm", "head")

SPEC = Spec(
    {
        "facts": Key(
            0,
            "The invented facts over which each evaluation forecasts CLeq between compartments 0 and 1. 0 is off.",
            least=0,
            most=new_facts.MAX_FACTS,
        )
    },
    measures={
        "forecast": Measure(
            "Forecast of CLeq",
            "{:z.1f}",
            axis="forecast of CLeq (%)",
            caption="What a step on a new fact in one language would teach in the other, in per cent of its own.",
        ),
    },
    order=2,
)


def estimate(run: Callable[[Contrast], Any], facts: Contrast, done: Callable[[int], Any] = id) -> Record:
    """`run` is `successive_products` with its other arguments bound. `done` is told of each further few facts."""
    count, parts = len(facts.tokens), []
    for start in range(0, count, size := min(count, _FACTS_AT_ONCE)):
        # The last call wraps around, so that one shape compiles.
        rows = np.arange(start, start + size) % count
        parts.append(jax.device_get(run(Contrast(*(each[rows].reshape(-1, *each.shape[2:]) for each in facts)))))
        done(min(size, count - start))
    names = list(parts[0])
    products = np.concatenate([np.stack([part[name] for name in names], axis=-1) for part in parts], dtype=np.float64)
    # A statement comes after the last fact's question, or first in its call after nothing.
    unrelated, own = products[0::2][:count], products[1::2][:count].swapaxes(1, 2)
    return summarise(own, unrelated, np.arange(count) % size > 0, names)


def successive_products(
    decoder: Decoder, params: Params, tie: Tie, vocab: VocabMap, contrasts: Contrast
) -> dict[str, jax.Array]:
    """By array, SxNxN: the dot products of the gradients of step s - 1 with those of step s, between all languages.

    The steps alternate between a fact's statement and its question. So it holds two gradients for each language,
    however many facts there are, and in one program their memory is reused.
    """

    def step(earlier: Params, contrast: Contrast) -> tuple[Params, dict[str, jax.Array]]:
        gradients = flatten(jax.vmap(functools.partial(score_gradient, decoder, params, tie, vocab))(contrast))
        return gradients, jax.tree.map(lambda x, y: jnp.sum(x[:, None] * y, range(2, x.ndim + 1)), earlier, gradients)

    zeros = jax.tree.map(lambda x: jnp.zeros((contrasts.tokens.shape[1], *x.shape)), flatten(params))
    return jax.lax.scan(step, zeros, contrasts)[1]


def score_gradient(decoder: Decoder, params: Params, tie: Tie, vocab: VocabMap, contrast: Contrast) -> Params:
    """Of the answer's log-likelihood after its own name, less that after another. The answer's frequency cancels."""

    def score(params: Params) -> jax.Array:
        ids_2xL = vocab.encode(contrast.tokens, contrast.compartment)
        log_p_2xA = log_probabilities(decoder, tie(params), ids_2xL, contrast.compartment, contrast.positions)
        return jnp.sum(contrast.signs * log_p_2xA)

    return jax.grad(score)(params)


def log_probabilities(
    decoder: Decoder, params: Params, ids_BxL: jax.Array, compartment: Any, positions_BxA: jax.Array
) -> jax.Array:
    """BxA: of the tokens at these positions."""
    rows, read = jnp.arange(len(ids_BxL))[:, None], ids_BxL[:, :-1]
    hidden = decoder.apply(params, read, jnp.full_like(read, compartment)).hidden
    log_p_BxAxV = jax.nn.log_softmax(decoder.logits(params, hidden[rows, positions_BxA - 1]))
    return jnp.take_along_axis(log_p_BxAxV, ids_BxL[rows, positions_BxA][..., None], axis=2)[..., 0]


def summarise(
    own_FxNxNxP: np.ndarray, unrelated_FxNxNxP: np.ndarray, controlled_F: np.ndarray, names: list[str]
) -> Record:
    """The axes are the language asked, and that stated. A `share` is of a step's effect within a language."""
    languages = own_FxNxNxP.shape[1]
    within_FxP = np.trace(own_FxNxNxP, axis1=1, axis2=2)

    def across(products_FxNxNxP: np.ndarray) -> np.ndarray:
        return products_FxNxNxP[:, ~np.eye(languages, dtype=bool)].sum(axis=1) / (languages - 1)

    def of_part(members: list[bool]) -> Record:
        within_F = within_FxP[:, members].sum(axis=1)
        share = 100 * float(within_F.sum() / within_FxP.sum()) if within_FxP.sum() > 0 else None
        return ratio(across(own_FxNxNxP)[:, members].sum(axis=1), within_F) | {"share": share}

    whole_FxNxN, kinds = own_FxNxNxP.sum(axis=3), list(map(_kind, names))
    layers = len({name.partition("/")[0] for name in names if name.startswith("block_")})
    return {
        "forecast": ratio(across(own_FxNxNxP).sum(axis=1), within_FxP.sum(axis=1)),
        "forecast_unrelated": ratio(*(x[controlled_F].sum(axis=1) for x in (across(unrelated_FxNxNxP), within_FxP))),
        "forecast_facts": len(own_FxNxNxP),
        "forecast_by_direction": {
            f"{language_name(stated)}->{language_name(asked)}": ratio(*whole_FxNxN[:, asked, [stated, asked]].T)
            for stated, asked in itertools.permutations(range(languages), 2)
        },
        "forecast_by_layer": [of_part([name.startswith(f"block_{at}/") for name in names]) for at in range(layers)],
        "forecast_by_kind": {kind: of_part([each == kind for each in kinds]) for kind in _KINDS if kind in kinds},
    }


def ratio(across_F: np.ndarray, within_F: np.ndarray) -> Record:
    """Of the two means, with Fieller's 95% interval over facts. Undefined unless the second is clearly above 0."""
    estimate, low, high = (100 * float(x) for x in intervals.ratio_of_means(list(zip(across_F, within_F, strict=True))))
    if math.isnan(estimate):
        return dict.fromkeys(("estimate", "low", "high"))
    return {"estimate": estimate, "low": min(low, estimate), "high": max(high, estimate)}


def _kind(name: str) -> str:
    """The compartment vectors, and an intervention's parameters behind a tie, count with the embedding."""
    if name.startswith(("block_", "final_norm")):
        return "norm" if "norm" in name else "mlp" if "/mlp" in name else "attention"
    return "head" if name == "head" else "embedding"


class Forecast(Metric):
    def __init__(self, setting: Setting, config: ConfigDict) -> None:
        super().__init__(setting, config)
        if config.facts < new_facts.MIN_FACTS:
            raise UserError(f"forecast.facts must be 0, or at least {new_facts.MIN_FACTS}.")
        whole, tokenizer = setting.config, setting.data.tokenizer
        invented = new_facts.invent_for_run(whole, setting.data, config.facts, (0, 1))
        assert tokenizer
        compartments = 0, 1 % whole.compartments
        self._facts = new_facts.encode(
            invented, compartments, tokenizer, tokenizer.start_of_document, whole.model.context
        )
        # A few sequences cannot be split over a mesh, as the run's own decoder would.
        self._products = setting.jit(functools.partial(successive_products, build(setting.decoder.config)))

    def evaluate(self, params: Params, tie: Tie) -> dict[str, Any]:
        vocab, replicate = self.setting.replicate(self.setting.vocab), self.setting.replicate
        found = estimate(lambda contrasts: self._products(params, tie, vocab, replicate(contrasts)), self._facts)
        if (whole := found["forecast"])["estimate"] is None:
            return {}
        return {
            "forecast": whole["estimate"],
            "forecast_interval": [whole["low"], whole["high"]],
            "forecast_by_layer": [each["estimate"] for each in found["forecast_by_layer"]],
        }


def metric(setting: Setting, config: ConfigDict) -> Metric | None:
    """A baseline with one language has nothing to forecast."""
    has_two = setting.config.compartments > 1 or setting.config.facts.source or setting.config.facts.written_in
    return Forecast(setting, config) if config.facts and has_two else None
