"""Compares a model's hidden states for sentences and for their translations."""

import numpy as np

from compart_jax import probing
from compart_jax.data.pairs import SentencePairs, TokenPair
from compart_jax.measuring.pair_sample import TextPair
from compart_jax.metrics import similarity
from compart_jax.trained import Model


def encode(model: Model, texts: list[TextPair]) -> tuple[list[TokenPair], int]:
    """The ids of each pair, cut to the context as in a run's evaluations, and how many were cut."""
    room = model.context - len(model.document([]))
    whole = [(model.encode(first), model.encode(second)) for first, second in texts]
    fractions = [room / max(*map(len, pair), 1) for pair in whole]
    return list(map(SentencePairs.shortened, whole, fractions)), sum(fraction < 1 for fraction in fractions)


def compare(
    model: Model, texts: list[TextPair], encoded: list[TokenPair], sides: tuple[int, int]
) -> dict[str, list[float]]:
    first, second = (model.embed([pair[side] for pair in encoded], sides[side]) for side in range(2))
    found = similarity.by_layer(first, second)
    if len(texts) >= probing.MIN_TEXTS:
        probe = probing.compartment_probe([first, second])
        found["compartment_probe_by_layer"], found["compartment_probe_control_by_layer"] = (
            probe["accuracy"],
            probe["control"],
        )
        labels = probing.topics([" ".join(pair) for pair in texts])
        forward, backward = probing.transfer_probe(first, second, labels), probing.transfer_probe(second, first, labels)
        for name in forward:
            found[f"topic_probe_{name}_by_layer"] = np.mean([forward[name], backward[name]], axis=0).tolist()
    return found
