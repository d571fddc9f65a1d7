"""The conditions in a sweep's folder, or those of one experiment in it."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from compart_jax.analysis import labels, relations
from compart_jax.analysis.runs import Condition
from compart_jax.config.catalog import Catalog
from compart_jax.config.spec import Measure
from compart_jax.errors import UserError, suggest
from compart_jax.sweeps.design import FIGURES, HOWE_AND_WINGATE
from compart_jax.sweeps.presentation import Quote


@dataclasses.dataclass
class Design:
    """An experiment, as all of its plans in the folder describe it."""

    question: str = ""
    figures: Sequence[str] = FIGURES
    paper: Sequence[Quote] = ()
    cited: str = HOWE_AND_WINGATE
    grids: dict[str, set[str]] = dataclasses.field(default_factory=dict)  # Of each of its conditions.
    baselines: set[str] = dataclasses.field(default_factory=set)


class Results:
    """Use `load` to make one. Its public members are `experiments`, `runs`, `curves`, `select` and `by_data`."""

    def __init__(
        self,
        conditions: Sequence[Condition],
        designs: Mapping[str, Design],
        left_out: Mapping[str, str],
        simulations: Sequence[Mapping[str, Any]] = (),
    ) -> None:
        self.simulations = list(simulations)
        self.conditions, self.designs = list(conditions), dict(designs)
        self.left_out = dict(left_out)  # Why each run folder that belongs to no condition does not.

    def __repr__(self) -> str:
        return f"<Results of {', '.join(self.experiments)}: {len(self.conditions)} conditions, {len(self.runs)} runs>"

    @property
    def experiments(self) -> list[str]:
        """Each as `NAME:SCALE`."""
        return list(self.designs)

    @functools.cached_property
    def runs(self) -> pd.DataFrame:
        """A row for each run, planned ones too. `step` is that of its last evaluation; `loss` needs it finished."""
        rows = []
        for condition in self.conditions:
            finals = [condition.final(metric) for metric in ("loss", *self.measures)]
            for seed, run in sorted(condition.runs.items()):
                step = run.evaluations[-1]["step"] if run.evaluations else None
                row = [run.name, condition.name, self.labels[condition.name], seed, run.state, step]
                rows.append([*row, *(final.get(seed) for final in finals), run.failure])
        columns = ["run", "condition", "label", "seed", "state", "step", "loss", *self.measures, "failure"]
        return pd.DataFrame(rows, columns=columns).astype({"step": "Int64"} | dict.fromkeys(columns[6:-1], float))

    @property
    def catalog(self) -> Catalog:
        return self.conditions[0].catalog if self.conditions else Catalog()

    @functools.cached_property
    def measures(self) -> dict[str, Measure]:
        """Every number beside the loss that a metric declares, or that one has given in these runs."""
        found = [name for each in self.conditions for run in each.runs.values() for name in run.measure_names]
        return self.catalog.measures | {
            name: Measure(name, "{:z.4g}") for name in found if name not in self.catalog.measures
        }

    @functools.cached_property
    def curves(self) -> pd.DataFrame:
        """A row for each evaluation. The totals include the run that a continued run started from."""
        return pd.DataFrame(
            {"run": run.name, "condition": each.name, "label": self.labels[each.name], "seed": seed, "state": run.state}
            | row
            | {f"total_{unit}": each.spent(row["step"], unit) for unit in ("steps", "tokens", "flops")}
            for each in self.conditions
            for seed, run in sorted(each.runs.items())
            for row in run.evaluations
        )

    def select(self, experiment: str) -> "Results":
        """One experiment, as `NAME` or `NAME:SCALE`. A baseline that it lacks is taken from the others."""
        matching = [name for name in self.designs if experiment in (name, name.rpartition(":")[0])]
        if not matching:
            raise UserError(f"There is no experiment '{experiment}' here. {suggest(experiment, self.designs)}")
        if len(matching) > 1:
            raise UserError(f"'{experiment}' was run at several scales. Choose from: {', '.join(matching)}.")
        design = self.designs[matching[0]]
        by_name = {each.name: each for each in self.conditions}
        own = [by_name[name] for name in design.grids if name in by_name]
        lacking = [each for each in own if not relations.baseline_of(each, own, design.baselines)]
        borrowed = [found for each in lacking if (found := relations.baseline_of(each, self.conditions, ()))]
        return Results(list(dict.fromkeys(borrowed + own)), {matching[0]: design}, self.left_out)

    def by_data(self) -> "list[Results]":
        """One part for each data set and tokenizer. Losses can be compared within a part only."""
        texts = dict.fromkeys(each.text for each in self.conditions)
        parts = ([each for each in self.conditions if each.text == text] for text in texts)
        return [Results(part, self.designs, self.left_out) for part in parts]

    def require_one_text(self) -> None:
        texts = dict.fromkeys(each.text for each in self.conditions)
        if len(texts) > 1:
            listed = "; ".join(f"fingerprint {fingerprint}, V = {size}" for fingerprint, size in texts)
            raise UserError(
                f"These runs are on different data or tokenizers ({listed}), so their losses cannot be compared. "
                "Select one experiment, or analyse each part of by_data() alone."
            )

    @functools.cached_property
    def labels(self) -> dict[str, str]:
        return labels.labels(self.conditions)

    def find(self, name: str) -> Condition:
        """By its name or its label."""
        for condition in self.conditions:
            if name in (condition.name, self.labels[condition.name]):
                return condition
        raise UserError(f"There is no condition '{name}'. {suggest(name, self.labels.values())}")

    def baseline(self, condition: Condition) -> Condition | None:
        marked = {name for each in self.designs.values() if condition.name in each.grids for name in each.baselines}
        return relations.baseline_of(condition, self.conditions, marked)
