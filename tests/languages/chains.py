"""Text whose ids have neighbours of their own, as in a language, and that needs no tokenizer."""

import numpy as np


def chain(size, sequences, language=0, seed=0, length=32):
    """Sequences of a Markov chain, which `language` decides. `seed` decides the sample."""
    transitions = np.random.default_rng(language).dirichlet(np.full(size, 6 / size), size) / np.arange(2, size + 2)
    cumulative = np.cumsum(transitions / transitions.sum(1, keepdims=True), axis=1)
    random = np.random.default_rng([language, seed, 1])
    ids = [random.integers(size, size=sequences)]
    for _ in range(length + 4):
        ids.append((cumulative[ids[-1], :-1] < random.random((sequences, 1))).sum(1))
    return np.stack(ids[-length:], axis=1)
