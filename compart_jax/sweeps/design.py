"""What an experiment file returns: grids of runs, the figures to draw, and the paper's values to show beside ours."""

import dataclasses
import inspect
import os
import pathlib
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from ml_collections import ConfigDict

from compart_jax.config import registry, scales
from compart_jax.config.catalog import Catalog
from compart_jax.errors import UserError, suggest
from compart_jax.facts.estimators.simulation import Simulation
from compart_jax.io import files
from compart_jax.sweeps import conditions

FIGURES = (
    "curves",
    "slowdown",
    "compute",
    "cost",
    "final_loss",
    "phase_map",
    "cosine",
    "cosine_by_layer",
    "cleq",
    "cleq_by_setting",
    "dose_response",
    "extraction",
)
MEASURES = ("loss", "cost", "slowdown", "first_loss", "cosine", "cleq", "extraction")
HOWE_AND_WINGATE = "Howe & Wingate (2026), read off their plots"
GABER = "Gaber et al. (2026), as their development code and published reading notes give them"


@dataclasses.dataclass(frozen=True)
class Grid:
    """One config at every combination of the values in `axes`, such as `{"compartments": (2, 4)}`."""

    name: str
    config: str | os.PathLike[str] | ConfigDict
    axes: Mapping[str, Sequence[Any]] = dataclasses.field(default_factory=dict)
    _: dataclasses.KW_ONLY
    settings: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # Fixed keys, which no --grid replaces.
    after: str | None = None  # An earlier grid. Each run starts from the weights of its run with the same seed.
    baseline: bool = False  # Others are compared with it. Plain c = 1 is a baseline without this.


@dataclasses.dataclass(frozen=True)
class Quote:
    """A value from the paper, to show beside that of each condition whose settings match `where`."""

    measure: str
    value: str
    setting: str  # The paper's own, in a few words.
    # Config keys, `grid` for a grid's name, `after` for whether it starts from a run, `noise` for whether it reads any.
    where: Mapping[str, Any]

    def speaks_of(self, settings: conditions.Settings, grids: Collection[str], catalog: Catalog) -> bool:
        def agrees(key: str, wanted: Any) -> bool:
            if key == "grid":
                return wanted in grids
            if key == "noise":
                return wanted == any(source in conditions.NOISES for source in settings.get("data.sources", ()))
            found = conditions.value(settings, key, catalog)
            return (bool(found) if isinstance(wanted, bool) else found) == wanted

        return all(agrees(key, wanted) for key, wanted in self.where.items())


@dataclasses.dataclass(frozen=True)
class Experiment:
    grids: Sequence[Grid]
    _: dataclasses.KW_ONLY
    figures: Sequence[str] = FIGURES
    paper: Sequence[Quote] = ()
    cited: str = HOWE_AND_WINGATE  # Whose the quotes are.
    simulations: Sequence[Simulation] = ()  # In place of grids: studies of CLeq with a known answer.
    simulated_runs: int = 200
    name: str = ""  # Loading fills these three in, from the file's name, its docstring and `FILE:SCALE`.
    question: str = ""
    scale: str = ""

    def __post_init__(self) -> None:
        are_grids = isinstance(self.grids, Sequence) and all(isinstance(grid, Grid) for grid in self.grids)
        if not are_grids or bool(self.grids) == bool(self.simulations):
            raise UserError("An Experiment takes a list of one Grid or more, or else simulations.")
        names = [grid.name for grid in self.grids]
        for index, grid in enumerate(self.grids):
            if grid.name in names[:index]:
                raise UserError(f"Two grids are named '{grid.name}'. Rename one.")
            if grid.after is not None and grid.after not in names[:index]:
                raise UserError(f"Grid '{grid.name}' comes after '{grid.after}', which is no earlier grid.")
        for figure in self.figures:
            _require_known("figure", figure, FIGURES)
        for quote in self.paper:
            _require_known("measure", quote.measure, MEASURES)


def _require_known(kind: str, name: str, built_in: Sequence[str]) -> None:
    """The measure of any packaged metric is a figure too."""
    if name not in built_in and name not in (declared := registry.catalog().measures):
        raise UserError(f"There is no {kind} '{name}'. {suggest(name, {*built_in, *declared})}")


def load(spec: str | os.PathLike[str], default_scale: str) -> Experiment:
    """The experiment that `FILE[:SCALE]` names."""
    name, scale = files.split_scale(os.fspath(spec))
    path, scale = files.find(name, "experiments"), scale or default_scale
    scales.settings(scale)
    module = files.import_file(path)
    if not callable(getattr(module, "get_experiment", None)):
        cure = " For a grid over a config, name it with --config." if hasattr(module, "get_config") else ""
        raise UserError(f"{path} is no experiment file: it lacks the function get_experiment(scale).{cure}")
    with files.blame(path):
        experiment = module.get_experiment(scale)
    if not isinstance(experiment, Experiment):
        raise UserError(f"get_experiment in {path} must return a compart_jax.sweep.Experiment.")
    return dataclasses.replace(
        experiment,
        grids=[_beside(path.parent, grid) for grid in experiment.grids],
        name=experiment.name or path.stem,
        question=experiment.question or inspect.cleandoc(module.__doc__ or ""),
        scale=scale,
    )


def _beside(folder: pathlib.Path, grid: Grid) -> Grid:
    """A config file next to the experiment's is found from any working directory."""
    if isinstance(grid.config, ConfigDict) or not (folder / grid.config).is_file():
        return grid
    return dataclasses.replace(grid, config=folder / grid.config)
