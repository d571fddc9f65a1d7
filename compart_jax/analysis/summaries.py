"""All measures of an experiment in one table, and its values beside the paper's."""

from typing import Any

import pandas as pd

from compart_jax.analysis import estimates, labels
from compart_jax.analysis.intervals import Estimate, undefined
from compart_jax.analysis.results import Results
from compart_jax.analysis.runs import Condition


def summary(results: Results) -> pd.DataFrame:
    """A row for each condition. Each measure has the columns NAME, NAME_low, NAME_high, NAME_seeds and NAME_note."""
    table = pd.DataFrame([_describe(results, condition) for condition in results.conditions]).set_index("condition")
    for name, measured in estimates.frames(results).items():
        # A plug-in may give its measure the name of one of the first columns.
        name = f"{name}_measured" if name in table.columns else name
        named = {column: f"{name}_{column}" for column in measured.columns} | {"estimate": name}
        table = table.join(measured.set_index("condition").drop(columns="label").rename(columns=named))
    return table.reset_index()


def beside_paper(results: Results) -> pd.DataFrame:
    """Each value that the experiment quotes from the paper, beside ours in each condition that it speaks of."""
    rows = []
    for design in results.designs.values():
        own = [each for each in results.conditions if each.name in design.grids]
        for quote in design.paper:
            theirs = {"measure": quote.measure, "paper": quote.value, "paper_setting": quote.setting}
            matching = [each for each in own if design.matches(quote.where, each)]
            for condition in matching:
                ours = estimates.of(results, condition, quote.measure)
                rows.append(theirs | {"label": results.labels[condition.name]} | ours._asdict())
            if not matching:
                rows.append(theirs | {"label": labels.of_where(quote.where)} | undefined(estimates.NOT_SWEPT)._asdict())
    return pd.DataFrame(rows, columns=["measure", "label", "paper", "paper_setting", *Estimate._fields])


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
