"""Reads a sweep's folder into data frames and figures, without JAX. docs/reports.md gives the methods."""

from etils import epy

with epy.lazy_api_imports(globals()):  # A sweep's plan takes `checking` from here, and should not wait for pandas.
    from compart_jax.analysis.claims import verdicts
    from compart_jax.analysis.estimates import Derived, Undefined
    from compart_jax.analysis.figures import figure
    from compart_jax.analysis.languages import by_language
    from compart_jax.analysis.measures import final
    from compart_jax.analysis.measures.cleq import cleq, cleq_difference
    from compart_jax.analysis.measures.cost import capacity_cost, recovered
    from compart_jax.analysis.measures.merging import transition
    from compart_jax.analysis.measures.recall import accuracy, extraction, rankc
    from compart_jax.analysis.measures.slowdown import slowdown
    from compart_jax.analysis.reading import load
    from compart_jax.analysis.results import Results
    from compart_jax.analysis.summaries import beside_paper, summary
    from compart_jax.analysis.typeset import table

__all__ = [
    "Derived",
    "Results",
    "Undefined",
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
