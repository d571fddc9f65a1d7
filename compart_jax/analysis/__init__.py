"""Reads a sweep's folder into data frames and figures, without JAX. docs/reports.md gives the methods."""

from compart_jax.analysis.claims import verdicts
from compart_jax.analysis.facts import accuracy, cleq, cleq_difference, extraction, rankc
from compart_jax.analysis.figures import figure
from compart_jax.analysis.languages import by_language
from compart_jax.analysis.measures import capacity_cost, final, recovered, slowdown
from compart_jax.analysis.reading import load
from compart_jax.analysis.results import Results
from compart_jax.analysis.summaries import beside_paper, summary
from compart_jax.analysis.transitions import transition
from compart_jax.analysis.typeset import table

__all__ = [
    "Results",
    "accuracy",
    "beside_paper",
    "by_language",
    "capacity_cost",
    "cleq",
    "cleq_difference",
    "extraction",
    "figure",
    "final",
    "load",
    "rankc",
    "recovered",
    "slowdown",
    "summary",
    "table",
    "transition",
    "verdicts",
]
