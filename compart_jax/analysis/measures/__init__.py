"""Every measure by its name: those that the files here or a plug-in declare in `MEASURES`, and the logged numbers."""

import dataclasses
import functools
import importlib
import pathlib
import pkgutil
from collections.abc import Iterable, Mapping

import pandas as pd

from compart_jax import intervals
from compart_jax.analysis.estimates import Comparison, Derived, Estimate, Status, Undefined
from compart_jax.analysis.measures.loss import VALIDATION_KEYS, logged
from compart_jax.analysis.results import Results, kept
from compart_jax.analysis.runs import Condition
from compart_jax.errors import UserError, suggest
from compart_jax.io import files


@functools.cache
def packaged() -> dict[str, Derived]:
    modules = [importlib.import_module(f"{__name__}.{each.name}") for each in pkgutil.iter_modules(__path__)]
    return {name: measure for module in modules for name, measure in module.MEASURES.items()}


def of_plugins(paths: Iterable[str]) -> dict[str, Derived]:
    """Each file is run afresh, so an edit shows at once."""
    found = {}
    for path in map(pathlib.Path, paths):
        if not path.is_file():
            raise UserError(f"There is no plug-in at {path}.")
        declared = getattr(files.import_file(path), "MEASURES", None)
        if not isinstance(declared, Mapping) or not all(isinstance(each, Derived) for each in declared.values()):
            raise UserError(f"The plug-in {path} lacks MEASURES, a dict of analysis.Derived by name.")
        for name, each in declared.items():
            blamed = files.blame(path)
            found[name] = dataclasses.replace(
                each, by_seed=blamed(each.by_seed), figure=each.figure and blamed(each.figure)
            )
    return found


@kept
def declared(results: Results) -> dict[str, Derived]:
    """In the order of a table's columns. A user's name goes before a packaged one, so a new one is never in the way."""
    found = packaged() | {name: logged(name, measure) for name, measure in results.measures.items()}
    return dict(sorted((found | plugged_in(results)).items(), key=lambda pair: pair[1].order))


@kept
def plugged_in(results: Results) -> dict[str, Derived]:
    """A folder opens without the files of its plug-ins, and then lacks their measures."""
    return of_plugins(path for path in results.plugins if pathlib.Path(path).is_file())


def names(results: Results) -> set[str]:
    return {*declared(results), *results.logged}


def find(results: Results, name: str) -> Derived:
    return declared(results).get(name) or logged(name)


@kept
def of(results: Results, condition: Condition, name: str) -> Estimate:
    if name not in declared(results) and name not in results.logged:
        return Undefined(f"no run logs '{name}'. {suggest(name, names(results))}", Status.NOT_MEASURED).estimate
    return find(results, name).of(results, condition)


def difference(results: Results, condition: Condition, other: Condition, name: str) -> Estimate:
    """Paired by seed."""
    measure = find(results, name)

    def by_seed(compared: Comparison) -> dict[int, float]:
        ours, theirs = sides = [of(results, each, name) for each in (condition, other)]
        compared.conditions += [*ours.conditions, *theirs.conditions]
        if differing := _other_validation(condition, other, name):
            if not measure.any_data:
                raise Undefined(f"the two differ in {differing}, so their losses do not compare")
            compared.notes.append(f"the two differ in {differing}")
        if measure.interval is not intervals.mean:
            raise Undefined(f"'{name}' is no mean over seeds, so two of them cannot be subtracted")
        paired = compared.beside(other)
        if lacking := [side for side in sides if not side.by_seed]:
            raise Undefined(lacking[0].notes[0], lacking[0].status)
        compared.notes += [note for side in sides if side.seeds for note in side.notes]
        seeds = paired.keys() & ours.by_seed.keys() & theirs.by_seed.keys()
        return {seed: ours.by_seed[seed] - theirs.by_seed[seed] for seed in sorted(seeds)}

    width = measure.most - measure.least
    return Derived(name, by_seed, least=-width, most=width).of(results, condition)


def _other_validation(condition: Condition, other: Condition, name: str) -> str:
    """What sets apart the texts on which a measure is taken. The loss is compartment 0's, but `val_loss` is of all."""
    if condition.text != other.text or (
        name in ("val_loss", "train_loss") and {*condition.sources} != {*other.sources}
    ):
        return "their data"
    return next((key for key in VALIDATION_KEYS if condition[key] != other[key]), "")


def final(results: Results, metric: str = "loss") -> pd.DataFrame:
    """Each condition's last `loss` or other logged number, or any derived measure."""
    require(results, metric)
    if not find(results, metric).any_data:
        results.require_one_text()
    return find(results, metric).frame(results)


def require(results: Results, name: str) -> None:
    if name not in names(results):
        raise UserError(f"The runs log no number '{name}'. {suggest(name, names(results))}")
