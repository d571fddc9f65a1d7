"""Checks every point against its data before anything is trained, and lists the runs seed by seed."""

import collections
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from ml_collections import ConfigDict

from compart_jax import config as configs
from compart_jax import setting as settings
from compart_jax.config import identity, registry
from compart_jax.config.catalog import Catalog
from compart_jax.data import compartments as sources
from compart_jax.errors import UserError
from compart_jax.io import hub, storage
from compart_jax.sweeps import conditions
from compart_jax.sweeps.experiment import Grid
from compart_jax.sweeps.points import Point
from compart_jax.training import flops, footprint, inputs, plugins


@dataclasses.dataclass
class PlannedCondition:
    name: str
    settings: conditions.Settings
    inputs: conditions.Settings  # Those that are no part of its settings.
    point: Point
    after: "PlannedCondition | None"
    resolved: ConfigDict
    catalog: Catalog
    missing_data: str | None  # Why noise stood in for the data, in a dry run.
    size: tuple[int, int]  # The parameters, and the FLOPs of the whole run.
    stacked_bytes: int  # Of each seed in a stack.
    grids: list[Grid] = dataclasses.field(default_factory=list)  # Each one that holds it.

    def to_record(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "grids": sorted({grid.name for grid in self.grids}),
            "baseline": any(grid.baseline for grid in self.grids),
            "settings": self.settings,
            "inputs": self.inputs,
        }

    @property
    def tokens(self) -> int:
        return self.resolved.train.steps * self.resolved.train.batch_size * self.resolved.model.context


@dataclasses.dataclass(frozen=True)
class PlannedRun:
    condition: PlannedCondition
    seed: int

    @property
    def name(self) -> str:
        return conditions.run_name(self.condition.name, self.seed)

    @property
    def after(self) -> "PlannedRun | None":
        return PlannedRun(self.condition.after, self.seed) if self.condition.after else None

    @property
    def root(self) -> "PlannedRun":
        return self.after.root if self.after else self

    def config(self, workdir: storage.PathLike) -> ConfigDict:
        start = {"init.weights": str(storage.as_path(workdir) / self.after.name)} if self.after else {}
        return configs.override(self.condition.point.config, {"seed": self.seed, "name": self.condition.name} | start)


def conditions_of(
    points: Sequence[Point], dry_run: bool, plans: Sequence[dict[str, Any]] = (), names_only: bool = False
) -> list[PlannedCondition]:
    """One for each set of points that are the same run. A dry run does without the data.

    A condition that the folder's `plans` hold already keeps its name. `names_only` neither checks the interventions
    nor counts their cost, since building one may take seconds.
    """
    by_name: dict[str, PlannedCondition] = {}
    by_point: dict[int, PlannedCondition] = {}
    name_of = _namer(plans)
    for point in points:
        try:
            found = _check(point, by_point[id(point.after)] if point.after else None, dry_run, name_of, names_only)
        except UserError as error:
            raise UserError(f"{error}\n(In {point}.)") from None
        by_point[id(point)] = condition = by_name.setdefault(found.name, found)
        condition.grids.append(point.grid)
        # The one run takes the metrics of every point that it stands for.
        condition.point = dataclasses.replace(
            condition.point, config=registry.with_plugins_of(condition.point.config, point.config)
        )
        condition.inputs = found.inputs | condition.inputs
        condition.catalog = condition.catalog.beside(found.catalog)
    return list(by_name.values())


def catalog_of(planned: Sequence[PlannedCondition]) -> Catalog:
    return Catalog(entry for each in planned for entry in each.catalog)


def _namer(plans: Sequence[dict[str, Any]]) -> Callable[[conditions.Settings, Catalog], str]:
    newest = {each["name"]: (each["settings"], plan["catalog"]) for plan in plans for each in plan["conditions"]}
    known: dict[str, dict[str, conditions.Settings]] = {}

    def name_of(wanted: conditions.Settings, catalog: Catalog) -> str:
        if (name := conditions.name(wanted, catalog)) in newest:
            return name
        if (key := str(catalog.to_record())) not in known:
            known[key] = {
                other: identity.settings_of_plan(stored, catalog.beside(Catalog.from_record(specs)))
                for other, (stored, specs) in newest.items()
            }
        return next((other for other, stored in known[key].items() if not identity.differences(stored, wanted)), name)

    return name_of


def runs_of(planned: Sequence[PlannedCondition], seeds: Sequence[int]) -> list[PlannedRun]:
    for condition in planned:
        fixed = conditions.changed(condition.settings, condition.catalog).keys()
        if len(seeds) > 1 and "data.seed" in fixed and fixed & {"init.seed", "init.weights"}:
            raise UserError(
                "data.seed and the initial weights are both fixed, so every seed would be the same run. "
                "Leave one of them unset, or take one seed."
            )
    return [PlannedRun(condition, seed) for seed in seeds for condition in planned]


def share(runs: Sequence[PlannedRun], task: int, tasks: int) -> list[PlannedRun]:
    """One task's runs. Tasks get about equal FLOPs, and a run goes with the one that it starts from."""
    if tasks == 1:
        return list(runs)
    costs: collections.Counter[str] = collections.Counter()
    for run in runs:
        costs[run.root.name] += run.condition.size[1] + 1
    loads, owners = [0] * tasks, {}
    for root, cost in costs.most_common():
        owners[root] = loads.index(min(loads))
        loads[owners[root]] += cost
    return [run for run in runs if owners[run.root.name] == task]


def _check(
    point: Point,
    after: PlannedCondition | None,
    dry_run: bool,
    name_of: Callable[[conditions.Settings, Catalog], str],
    names_only: bool,
) -> PlannedCondition:
    missing = []

    def open_data(config: ConfigDict) -> sources.Data:
        absent = [name for name in sources.folders(config) if name and not storage.as_path(name).exists()]
        if not (dry_run and absent):
            return sources.open_data(config)
        missing.append(absent[0])
        stand_ins = [name if name in conditions.NOISES else conditions.digest(name) for name in config.data.sources]
        record = {"fingerprint": "", "sources": stand_ins}
        return dataclasses.replace(sources.stand_in(config), record=record)

    setting = settings.build(point.config, open_data=open_data)
    interventions = {} if names_only else plugins.interventions(setting)
    weights = setting.config.init.weights
    if weights and not after and not (hub.locate(weights) or storage.as_path(weights).exists()):
        raise UserError(f"init.weights: there is no run folder or .safetensors file at {weights}.")
    catalog = registry.catalog(setting.config)
    read = inputs.record(setting.config, setting.data.record, inputs.of_start("") if after else None)
    keys = identity.settings_of(setting.config, read, catalog, after.name if after else None)
    size = setting.decoder.parameter_count(), flops.average(setting, interventions) * setting.config.train.steps
    stacked_bytes = footprint.bytes_of_a_seed(setting, interventions)
    parts = point, after, setting.config, catalog, missing[0] if missing else None, size, stacked_bytes
    return PlannedCondition(name_of(keys, catalog), keys, identity.inputs_of(read, keys), *parts)
