"""The loss, and any other logged number, at the end of a run."""

import dataclasses
import functools
import statistics

from compart_jax.analysis import caveats, relations
from compart_jax.analysis.estimates import Comparison, Derived
from compart_jax.analysis.results import Results
from compart_jax.analysis.runs import Condition
from compart_jax.config.spec import Measure

VALIDATION_KEYS = ("model.context", "eval.rows", "lexicon.dictionary")  # They decide which tokens the loss is of.


def logged(name: str, declared: Measure | None = None) -> Derived:
    """A number that is bounded on both sides, as a share or a cosine, has no unit that depends on the tokenizer."""
    shown = declared or Measure(name, "{:z.4g}")
    bounds = {side: bound for side in ("least", "most") if (bound := getattr(shown, side)) is not None}
    measure = Derived(shown.label, functools.partial(last, name, shown.form), shown.form, **bounds)
    return dataclasses.replace(measure, axis=shown.axis, caption=shown.caption, any_data=len(bounds) == 2)


def last(name: str, form: str, compared: Comparison) -> dict[int, float]:
    compared.runs()
    compared.notes.append(caveats.of_measure(compared.condition, name))
    if (level := untrained(compared.results, compared.condition, name)) is not None:
        compared.details.append(f"untrained {form.format(level)}")
    return compared.condition.final(name)


def untrained(results: Results, condition: Condition, name: str) -> float | None:
    """The mean at step 0 of a measure on sentence pairs, which shared names and lengths alone can raise."""
    if f"{name}_shuffled_by_layer[0]" not in results.logged or not from_scratch(condition):
        return None
    series = [run.series(name) for run in condition.finished.values()]
    firsts = [values[0] for steps, values in series if steps.size and steps[0] == 0]
    return statistics.fmean(firsts) if firsts else None


def from_scratch(*sides: Condition) -> bool:
    return not any(each.after or each["init.weights"] for each in sides)


def _bits_per_byte(compared: Comparison) -> dict[int, float]:
    """Of the compartments whose loss `loss` is."""
    condition, found = compared.condition, {}
    weights = [1] if condition["data.sources"] else condition["data.weights"] or [1] * condition["compartments"]
    compared.notes.append(caveats.of_measure(condition, "loss"))
    for seed, run in compared.runs().items():
        bits = run.evaluations[-1].get("bits_per_byte_by_compartment", ())
        if own := [each for each, weight in zip(bits, weights, strict=False) if weight and each is not None]:
            found[seed] = statistics.fmean(own)
    return found


def _bits_added(compared: Comparison) -> dict[int, float]:
    """Only under the lexicon, whose tokens make losses incomparable."""
    condition, key = compared.condition, "bits_per_byte_by_compartment"
    if not condition["lexicon.words"] or not (plain := relations.plain_of(condition, compared.results.conditions)):
        return {}
    return {
        seed: max(own / other - 1 for own, other in zip(*(run.evaluations[-1][key] for run in runs), strict=True))
        for seed, runs in compared.beside(plain).items()
    }


def _first(compared: Comparison) -> dict[int, float]:
    return {seed: run.evaluations[0]["loss"] for seed, run in compared.runs().items()}


MEASURES = {
    "loss": Derived(
        "Final loss", functools.partial(last, "loss", ""), least=0, table="results", order=0, axis="final loss (nats)"
    ),
    "bits_per_byte": Derived("Bits a byte", _bits_per_byte, least=0, any_data=True, order=1),
    "bits_added": Derived(
        "Bits a byte added, at worst", _bits_added, "{:+z.1%}", any_data=True, table="results", order=59
    ),
    "first_loss": Derived("Loss at step 0", _first, least=0, table="", order=200),
}
