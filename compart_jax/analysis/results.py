"""The conditions in a sweep's folder, or those of one experiment in it."""

import dataclasses
import functools
import math
import os
import pathlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar, cast

import pandas as pd

from compart_jax.analysis import checking, labels, relations
from compart_jax.analysis.runs import Condition
from compart_jax.config.catalog import Catalog
from compart_jax.config.spec import Measure
from compart_jax.errors import UserError, suggest
from compart_jax.io import files
from compart_jax.sweeps.experiment import Experiment, load_experiment
from compart_jax.sweeps.presentation import Style, Where, matches

_Function = TypeVar("_Function", bound=Callable[..., Any])


def kept(function: _Function) -> _Function:
    """Works out each value once for the `Results` that is the first argument, since a report asks many times."""

    @functools.wraps(function)
    def once(results: "Results", *arguments: Any) -> Any:
        if (key := (function, *arguments)) not in results.kept:
            results.kept[key] = function(results, *arguments)
        return results.kept[key]

    return cast(_Function, once)


@dataclasses.dataclass
class Design:
    """An experiment as its latest plan has it, with the conditions of all its plans in the folder."""

    experiment: Experiment = Experiment.from_record({})
    grids: dict[str, set[str]] = dataclasses.field(default_factory=dict)  # Of each of its conditions.
    baselines: set[str] = dataclasses.field(default_factory=set)
    is_sequential: bool = False  # Some command chose its seeds by their results.

    def places(self) -> dict[str, int]:
        """The index of each condition's first grid. Without named grids, the order of the plans stays."""
        names = {grid.name: index for index, grid in enumerate(self.experiment.grids)}
        return {
            name: min((names.get(grid, len(names)) for grid in grids), default=0) if "" not in names else index
            for index, (name, grids) in enumerate(self.grids.items())
        }

    def with_plugins(self, paths: Sequence[str]) -> "Design":
        """One takes the place of a plug-in of its name."""
        added = {os.path.basename(path): path for path in paths}
        others = [path for path in self.experiment.plugins if os.path.basename(path) not in added]
        experiment = dataclasses.replace(self.experiment, plugins=[*others, *added.values()])
        return dataclasses.replace(self, experiment=experiment)

    def matching(self, where: Where, among: Sequence[Condition]) -> list[Condition]:
        return [each for each in among if each.name in self.grids and self.matches(where, each)]

    def matches(self, where: Where, condition: Condition) -> bool:
        return matches(where, condition.settings, self.grids.get(condition.name, ()), condition.catalog)


class Results:
    """Use `load` to make one. docs/api.md lists its public members."""

    def __init__(
        self,
        conditions: Sequence[Condition],
        designs: Mapping[str, Design],
        left_out: Mapping[str, str],
        simulations: Sequence[Mapping[str, Any]] = (),
        whole: "Results | None" = None,
    ) -> None:
        self.simulations, self.designs = list(simulations), dict(sorted(designs.items()))
        self.kept: dict[tuple, Any] = {}
        self.in_folder: list[Condition] = list(whole.in_folder if whole else conditions)  # With those left out here.
        # The conditions whose intervals must hold at every look, in each experiment that shows them.
        own = {name for each in designs.values() if each.is_sequential for name in each.grids}
        self.sequential: set[str] = whole.sequential if whole else own
        self.conditions = self._in_order(conditions)
        self.left_out = dict(left_out)  # Why each run folder that belongs to no condition does not.

    def _in_order(self, conditions: Sequence[Condition]) -> list[Condition]:
        """By style, then by experiment and grid, then by settings. The order of sweeping plays no part."""
        styles = [style for design in self.designs.values() for style in design.experiment.styles]
        places = {
            name: (index, place)
            for index, design in reversed(list(enumerate(self.designs.values())))
            for name, place in design.places().items()
        }
        keys = labels.varying_keys(conditions)

        def order(each: Condition) -> tuple:
            values = [relations.rank(each, key) for key in keys]
            numbers = [value if isinstance(value, int | float) else -math.inf for value in values]
            style = min(map(styles.index, self._styles(each)), default=math.inf)
            return style, places.get(each.name, (-1, 0)), numbers, str(values), each.name

        return sorted(conditions, key=order)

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
    def plugins(self) -> list[str]:
        """The files of derived measures that its experiments name."""
        return list(
            dict.fromkeys(os.fspath(path) for each in self.designs.values() for path in each.experiment.plugins)
        )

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
    def logged(self) -> set[str]:
        """Every number that a metric declares or a run has logged."""
        return {"loss", *self.measures}.union(*(run.logged for each in self.conditions for run in each.runs.values()))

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
        alike = relations.trained_alike(own)
        lacking = [each for each in own if not relations.baseline_of(each, alike[each], design.baselines)]
        borrowed = [found for each in lacking if (found := relations.baseline_of(each, self._alike[each], ()))]
        return Results(list(dict.fromkeys(borrowed + own)), {matching[0]: design}, self.left_out, (), self)

    def presented_as(self, file: str | os.PathLike[str]) -> "Results":
        """With the figures, styles and claims that an experiment's file has now, in place of those that were stored."""
        designs = dict(self.designs)
        stem = pathlib.PurePath(files.split_scale(os.fspath(file))[0]).stem
        namesakes = [name for name in designs if name.rpartition(":")[0] == stem]
        scales = dict.fromkeys(name.rpartition(":")[2] for name in namesakes or designs)
        loaded = {f"{each.name}:{each.scale}": each for each in (load_experiment(file, scale) for scale in scales)}
        if not loaded.keys() & designs.keys():
            raise UserError(f"{file} is none of the experiments in this folder: {', '.join(designs)}.")
        for name in loaded.keys() & designs.keys():
            checking.check(loaded[name], self.catalog)
            designs[name] = dataclasses.replace(designs[name], experiment=loaded[name])
        return Results(self.in_folder, designs, self.left_out, self.simulations)

    def with_plugins(self, *paths: str | os.PathLike[str]) -> "Results":
        """With the derived measures of these files too. One takes the place of a stored plug-in of its name."""
        added = [os.path.abspath(os.path.expanduser(path)) for path in paths]
        for path in (path for path in added if not os.path.isfile(path)):
            raise UserError(f"There is no plug-in at {path}.")
        designs = {name: design.with_plugins(added) for name, design in self.designs.items()}
        return Results(self.conditions, designs, self.left_out, self.simulations, self)

    def by_data(self) -> "list[Results]":
        """One part for each data set and tokenizer. Losses can be compared within a part only."""
        parts = ([each for each in self.conditions if each.text == text] for text in self.texts)
        return [Results(part, self.designs, self.left_out, (), self) for part in parts]

    @functools.cached_property
    def texts(self) -> list[tuple[str, int]]:
        return list(dict.fromkeys(each.text for each in self.conditions))

    @property
    def has_one_text(self) -> bool:
        return len(self.texts) < 2

    def require_one_text(self) -> None:
        if not self.has_one_text:
            listed = "; ".join(f"fingerprint {fingerprint}, V = {size}" for fingerprint, size in self.texts)
            raise UserError(
                f"These runs are on different data or tokenizers ({listed}), so their losses cannot be compared. "
                "Compare bits_per_byte or cleq_mean, or analyse each part of by_data() alone."
            )

    @functools.cached_property
    def labels(self) -> dict[str, str]:
        return self.labels_without()

    @kept
    def labels_without(self, *keys: str) -> dict[str, str]:
        """For a figure whose axis or panels tell the values of these keys apart."""
        templates = {each.name: self.styled(each, "label") for each in self.conditions}
        return labels.labels(self.conditions, keys, templates)

    def label_of_line(self, line: Sequence[Condition], *keys: str) -> str:
        """For conditions that differ in these keys alone. A user's label for one of them is no label for all."""
        shared = sum(self.styled(each, "label") == self.styled(line[-1], "label") for each in line) > 1
        return (self.labels_without(*keys) if shared else labels.labels(self.conditions, keys))[line[-1].name]

    def styled(self, condition: Condition, field: str) -> str:
        """The `label`, `color` or `linestyle` of the first style that matches and sets it."""
        return next((getattr(style, field) for style in self._styles(condition) if getattr(style, field)), "")

    @kept
    def _styles(self, condition: Condition) -> list[Style]:
        own = [each for each in self.designs.values() if len(self.designs) == 1 or condition.name in each.grids]
        return [style for design in own for style in design.experiment.styles if design.matches(style.where, condition)]

    def find(self, name: str) -> Condition:
        """By its name or its label."""
        for condition in self.conditions:
            if name in (condition.name, self.labels[condition.name]):
                return condition
        raise UserError(f"There is no condition '{name}'. {suggest(name, self.labels.values())}")

    @functools.cached_property
    def _alike(self) -> dict[Condition, list[Condition]]:
        return relations.trained_alike(self.conditions)

    @kept
    def baseline(self, condition: Condition) -> Condition | None:
        own, alike = [each for each in self.designs.values() if condition.name in each.grids], self._alike[condition]
        marked = {other.name for other in alike for design in own if other.name in design.baselines}
        return relations.baseline_of(condition, alike, marked)

    @kept
    def control(self, condition: Condition) -> Condition | None:
        return relations.control_of(condition, self._alike[condition])
