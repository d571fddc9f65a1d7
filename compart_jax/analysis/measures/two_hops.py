"""Accuracy in the study `two_hop`, by the languages in which the two hops were told. Chance is a quarter."""

import functools
from collections.abc import Callable

import numpy as np

from compart_jax.analysis.estimates import Comparison, Derived
from compart_jax.analysis.measures.recall import mean_accuracy
from compart_jax.analysis.runs import Run
from compart_jax.facts.study import language_name

# Whether a group of questions counts, from the language that is asked and those that tell the first and second hop.
Choice = Callable[[str, str, str], bool]


def _accuracy(run: Run, kind: str, counts: Choice) -> float | None:
    def told_in(doses: list[int]) -> str:
        return language_name(int(np.argmax(doses))) if any(doses) else ""

    groups = [
        group
        for group in run.summary.get("questions", {}).get(kind, ())
        if counts(group["language"], told_in(group["doses"]), told_in(group.get("further_doses", [[]])[0]))
    ]
    return mean_accuracy(groups) if groups else None


def _by_seed(kind: str, counts: Choice, compared: Comparison) -> dict[int, float | None]:
    is_the_study = compared.condition["facts.source"] == "two_hop"
    return {seed: _accuracy(run, kind, counts) for seed, run in compared.runs().items() if is_the_study}


def _share(label: str, kind: str, counts: Choice, order: int) -> Derived:
    by_seed = functools.partial(_by_seed, kind, counts)
    return Derived(label, by_seed, "{:z.0%}", least=0, most=1, any_data=True, table="results", order=order)


MEASURES = {
    "first_hop": _share("First hop", "first hop", lambda asked, first, second: asked == first, 61),
    "second_hop": _share("Second hop", "second hop", lambda asked, first, second: asked == first, 62),
    "two_hops_within": _share(
        "Two hops in one language", "two hops", lambda asked, first, second: asked == first == second, 63
    ),
    "two_hops_across": _share(
        "A hop in each language", "two hops", lambda asked, first, second: first not in ("", second), 64
    ),
    "two_hops_untold": _share("Two hops, the first untold", "two hops", lambda asked, first, second: not first, 65),
}
