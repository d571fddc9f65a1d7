"""Reads the plans and the run folders of a sweep. A run counts as what its own config.json says that it is."""

import contextlib
import dataclasses
import pathlib
from collections.abc import Iterator
from typing import Any

from etils import epath
from ml_collections import ConfigDict

from compart_jax.analysis import runs
from compart_jax.analysis.results import Design, Results
from compart_jax.analysis.runs import Condition, Run
from compart_jax.config import registry
from compart_jax.config.catalog import Catalog, Entry
from compart_jax.errors import UserError
from compart_jax.io import records, storage
from compart_jax.sweeps import conditions, ledger

UNPLANNED = "other_runs"


def load(workdir: storage.PathLike, experiment: str | None = None) -> Results:
    """Everything in a sweep's folder, or one experiment. Runs that no sweep planned count as `other_runs`."""
    folder = storage.as_path(workdir)
    with storage.explained(workdir):
        if not folder.is_dir():
            raise UserError(f"There is no folder {workdir}. Name the --workdir of a sweep.")
        reader = _Reader(folder)
        for plan in ledger.read_plans(folder):
            reader.add_plan(plan)
        for child in [folder] if (folder / records.CONFIG).exists() else sorted(folder.iterdir()):
            if child.name not in reader.planned and child.is_dir() and (child / records.CONFIG).exists():
                reader.add_unplanned(child)
        simulations = ledger.read_simulations(folder)
    if not (reader.conditions or simulations):
        raise UserError(f"{workdir} holds no runs. Make some with python -m compart_jax.sweep, in this --workdir.")
    catalog = Catalog(reader.entries)
    for condition in reader.conditions.values():
        condition.catalog = catalog
    results = Results(list(reader.conditions.values()), reader.designs, reader.left_out, simulations)
    return results if experiment is None else results.select(experiment)


class _Reader:
    def __init__(self, folder: epath.Path) -> None:
        self.conditions: dict[str, Condition] = {}
        self.designs: dict[str, Design] = {}
        self.planned: set[str] = set()
        self.left_out: dict[str, str] = {}
        self.entries: list[Entry] = []
        self._folder = folder
        self._draws: dict[tuple, str] = {}

    def add_plan(self, plan: dict[str, Any]) -> None:
        design = self.designs.setdefault(f"{plan['experiment']}:{plan['scale']}", Design())
        design.update(plan)
        self.entries += Catalog.from_record(plan["catalog"]) if "catalog" in plan else registry.catalog()
        for entry in plan["conditions"]:
            name, settings = entry["name"], entry["settings"]
            after = self.conditions.get(settings.get(conditions.AFTER))
            condition = self.conditions.setdefault(name, Condition(name, settings, after=after))
            design.grids.setdefault(name, set()).update(entry.get("grids", ()))
            if entry["baseline"]:
                design.baselines.add(name)
            for seed in plan["seeds"]:
                if (run_name := conditions.run_name(name, seed)) not in self.planned:
                    self.planned.add(run_name)
                    self._add_planned(condition, seed, self._folder / run_name)

    def add_unplanned(self, folder: epath.Path) -> None:
        try:
            stored = records.read_config(folder)
            after = self._predecessor(stored)
            catalog = _catalog(folder, stored)
            settings = _settings(folder, stored, catalog, after)
            run = _read_run(folder, stored, settings)
        except UserError as error:
            self.left_out[folder.name] = str(error)
            return
        self.entries += catalog
        same = (each.name for each in self.conditions.values() if each.settings == settings)
        name = next(same, None) or conditions.name(settings, catalog)
        condition = self.conditions.setdefault(name, Condition(name, settings, after=after))
        self.designs.setdefault(f"{UNPLANNED}:{stored['scale']}", Design()).grids.setdefault(name, set())
        self._add(condition, run, stored)

    def _add_planned(self, condition: Condition, seed: int, folder: epath.Path) -> None:
        try:
            if not (folder / records.CONFIG).exists():
                failure = ledger.read_failure(folder)
                condition.runs[seed] = Run(folder.name, seed, ledger.FAILED if failure else ledger.WAITING, failure)
                return
            stored = records.read_config(folder)
            catalog, after = _catalog(folder, stored), self._predecessor(stored) if condition.after else None
            found = _settings(folder, stored, catalog.as_first_released(), after)
            found = found if found == condition.settings else _settings(folder, stored, catalog, after)
            here, planned = found | {"seed": stored["seed"]}, condition.settings | {"seed": seed}
            if differing := sorted(key for key in here | planned if here.get(key) != planned.get(key)):
                raise UserError(f"Its folder holds another run than was planned, differing in {', '.join(differing)}.")
            self.entries += catalog
            self._add(condition, _read_run(folder, stored, found), stored)
        except UserError as error:
            condition.runs[seed] = Run(folder.name, seed, ledger.FAILED, str(error))

    def _add(self, condition: Condition, run: Run, stored: records.Record) -> None:
        """A copy of a run is no further seed: it would shrink the intervals."""
        start = "given" if condition["init.weights"] else stored["init"]["seed"]
        first = self._draws.setdefault((condition.name, start, stored["data"]["seed"]), run.name)
        if first != run.name:
            self.left_out[run.name] = f"It is the same run as {first}."
            return
        condition.runs[run.seed] = run
        if condition["data.sources"]:
            condition.source_names = tuple(stored["data"]["sources"])
        if condition["word_translation.dictionary"]:
            condition.dictionary_name = pathlib.PurePath(stored["word_translation"]["dictionary"]).name

    def _predecessor(self, stored: records.Record) -> Condition | None:
        weights = stored.get("init", {}).get("weights", "")
        name = pathlib.PurePath(weights).name.removesuffix(conditions.run_name("", stored.get("seed", 0)))
        return self.conditions.get(name)


def _catalog(folder: epath.Path, stored: records.Record) -> Catalog:
    with _naming_what_is_missing(folder):
        catalog = registry.catalog_of_run(stored)
        if "catalog" not in stored["run"]:
            stored["run"]["notes"] = catalog.notes(ConfigDict(records.settings_of(stored)))
    return catalog


def _settings(
    folder: epath.Path, stored: records.Record, catalog: Catalog, after: Condition | None
) -> conditions.Settings:
    with _naming_what_is_missing(folder):
        return conditions.settings_of(
            records.settings_of(stored), stored["run"]["data"], catalog, after.name if after else None
        )


@contextlib.contextmanager
def _naming_what_is_missing(folder: epath.Path) -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise UserError(f"{folder / records.CONFIG} lacks {error}.") from None


def _read_run(folder: epath.Path, stored: records.Record, settings: conditions.Settings) -> Run:
    # The state comes first: a run that finishes between the two reads then counts as started.
    state = ledger.state(folder)
    rows = records.read_metrics(folder)
    evaluations = [row | {"loss": runs.loss_of_interest(settings, row)} for row in records.evaluations(rows)]
    logs = [row for row in rows if "val_loss" not in row]
    summary = records.read_summary(folder) if state == ledger.FINISHED else None
    if summary and evaluations:
        evaluations[-1] |= {name: summary[name] for name in summary.get(records.OTHER_MEASURES, ())}
    run = Run(folder.name, stored["seed"], state, None, evaluations, stored["run"], summary or {}, folder, logs)
    if state == ledger.FINISHED and (not evaluations or evaluations[-1]["step"] != stored["train"]["steps"]):
        raise UserError(f"{folder / records.METRICS} lacks the last evaluation. Copy the run again, or remove it.")
    return dataclasses.replace(run, failure=ledger.read_failure(folder)) if state == ledger.FAILED else run
