"""All measures of an experiment in one table, and its values beside the paper's."""

from typing import Any

import pandas as pd

from compart_jax.analysis import facts, intervals, measures, transitions
from compart_jax.analysis.intervals import Estimate, undefined
from compart_jax.analysis.results import Results
from compart_jax.analysis.runs import Condition
from compart_jax.facts import estimators


def summary(results: Results) -> pd.DataFrame:
    """A row for each condition. Each measure has the columns NAME, NAME_low, NAME_high, NAME_seeds and NAME_note."""
    table = pd.DataFrame([_describe(results, condition) for condition in results.conditions]).set_index("condition")
    for name, measured in _measures(results).items():
        named = {column: f"{name}_{column}" for column in measured.columns} | {"estimate": name}
        table = table.join(measured.set_index("condition").drop(columns="label").rename(columns=named))
    return table.reset_index()


def beside_paper(results: Results) -> pd.DataFrame:
    """Each value that the experiment quotes from the paper, beside ours in each condition that it speaks of."""
    measured, rows = _measures(results), []
    for design in results.designs.values():
        own = [each for each in results.conditions if each.name in design.grids]
        for quote in design.paper:
            theirs = {"measure": quote.measure, "paper": quote.value, "paper_setting": quote.setting}
            matching = [each for each in own if quote.speaks_of(each.settings, design.grids[each.name], each.catalog)]
            for condition in matching:
                ours = _ours(measured, quote.measure, condition)
                rows.append(theirs | {"label": results.labels[condition.name]} | ours._asdict())
            if not matching:
                wanted = ", ".join(f"{key} = {value}" for key, value in quote.where.items())
                rows.append(theirs | {"label": wanted} | undefined("not in this sweep")._asdict())
    return pd.DataFrame(rows, columns=["measure", "label", "paper", "paper_setting", *Estimate._fields])


def _measures(results: Results) -> dict[str, pd.DataFrame]:
    return {
        "loss": measures.final(results),
        "cost": measures.capacity_cost(results),
        "recovered": measures.recovered(results),
        "slowdown": measures.slowdown(results),
        **{name: measures.final(results, name) for name in results.measures},
        "transition_step": transitions.transition(results),
    } | (_of_facts(results) if any(each["facts.source"] for each in results.conditions) else {})


def _of_facts(results: Results) -> dict[str, pd.DataFrame]:
    """One row a condition: CLeq from the second language to the first, and extraction from biographies alone."""
    linear, curve = (facts.cleq(results, method) for method in estimators.METHODS)
    extraction = facts.extraction(results)
    return {
        "cleq": linear[linear.direction == facts.MAIN_DIRECTION].drop(columns="direction"),
        "cleq_curve": curve[curve.direction == facts.MAIN_DIRECTION].drop(columns="direction"),
        "extraction": extraction[(extraction.seen == "biography only") & (extraction.asked == "biography")].drop(
            columns=["seen", "asked"]
        ),
    }


def _describe(results: Results, condition: Condition) -> dict[str, Any]:
    steps, context = condition["train.steps"], condition["model.context"]
    repeated = condition.note("repeated_text") or 0
    own_tokens = steps * condition["train.batch_size"] * context
    return {
        "condition": condition.name,
        "label": results.labels[condition.name],
        "compartments": condition["compartments"],
        "size": condition["model.size"],
        "parameters": condition.described("parameters"),
        "train_loss": condition["train.loss"],
        "data": condition.text[0],
        "finished": len(condition.finished),
        "planned": len(condition.runs),
        "steps": condition.spent(steps),
        "tokens": condition.spent(steps, "tokens"),
        "text_tokens": condition.spent(steps, "tokens") - round(repeated * own_tokens),
        "flops": condition.spent(steps, "flops"),
    }


def _ours(measured: dict[str, pd.DataFrame], measure: str, condition: Condition) -> Estimate:
    if measure == "first_loss":
        firsts = [run.evaluations[0]["loss"] for run in condition.finished.values()]
        return intervals.mean(firsts) if firsts else undefined("no run has finished")
    if measure not in measured:
        return undefined("a later release measures this")
    for row in measured[measure].to_dict("records"):
        if row["condition"] == condition.name:
            at = f"at loss {row['loss']:g}" if measure == "slowdown" and row["seeds"] else ""
            ours = Estimate(*(row[field] for field in Estimate._fields))
            return ours._replace(note=at).noting(ours.note)
    return undefined("it is the baseline" if measure in ("cost", "slowdown") else "not measured")
