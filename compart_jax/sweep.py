"""Train every run of an experiment. Run the same command again to go on.

  python -m compart_jax.sweep --experiment=slowdown:laptop --workdir=sweeps/laptop --seeds=3
  python -m compart_jax.sweep --config=c8:laptop --grid.optimizer.learning_rate=1e-3,3e-3 --workdir=sweeps/rates

--config.KEY=VALUE sets a key in every run.
--grid.KEY=A,B replaces the experiment's axis KEY, or adds one. For a key that holds a list, repeat the flag.
"""

import dataclasses
import functools
import json
import os
import pathlib
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from etils import epy

from compart_jax.config import registry
from compart_jax.errors import ReportedError, UserError
from compart_jax.io import cli, files, machine, records, screen, storage
from compart_jax.io.screen import log
from compart_jax.sweeps import points, sweep_folder
from compart_jax.sweeps.experiment import GABER, Experiment, Grid, load_experiment
from compart_jax.sweeps.presentation import Claim, Plot, Quote, Style

if TYPE_CHECKING:
    from etils import epath

# These take seconds to import. A misspelt key waits for none of them, and a dry run for few.
with epy.lazy_imports():
    import pandas as pd

    from compart_jax.analysis import checking, deciding
    from compart_jax.data import scale_choice
    from compart_jax.distributed import devices, hosts
    from compart_jax.sweeps import listing, planning, running, simulating, stacks, superseding
    from compart_jax.sweeps import workers as pool
    from compart_jax.training import workdir as run_folder

__all__ = ["GABER", "Claim", "Experiment", "Grid", "Plot", "Quote", "Style", "sweep"]

_MOST_WORKERS, _MOST_STACKED = 1024, 64


def sweep(
    experiment: str | os.PathLike[str] | Experiment,
    workdir: storage.PathLike,
    *,
    seeds: int | Sequence[int] = 1,
    overrides: Mapping[str, Any] | None = None,
    grid: points.Axes | None = None,
    only: Sequence[str] = (),
    task: tuple[int, int] = (0, 1),
    workers: int | None = None,
    stack: int = 1,
    until_decided: int | None = None,
    dry_run: bool = False,
    quiet: bool = False,
) -> "pd.DataFrame":
    """Trains what is not finished, and returns a row for each run with its `state`, `failure` and `warnings`.

    `experiment` is `FILE[:SCALE]` or an `Experiment`. A mistake in any point raises `UserError` before any run starts.
    `workers` trains that many runs at once, each on one device. At `toy` scale the default is one a core.
    `stack` trains that many seeds of a condition as one program.
    `until_decided` adds seeds, up to so many, to the conditions whose claims are undecided.
    """
    rows = _sweep(
        experiment, workdir, seeds, overrides, grid, only, task, workers, stack, until_decided, dry_run, quiet
    )
    # A task's share may be empty.
    return pd.DataFrame(rows, columns=None if rows else listing.COLUMNS + listing.SIZES * dry_run)


def _sweep(
    experiment: str | os.PathLike[str] | Experiment,
    workdir: storage.PathLike,
    seeds: int | Sequence[int],
    overrides: Mapping[str, Any] | None,
    grid: points.Axes | None,
    only: Sequence[str],
    task: tuple[int, int],
    workers: int | None,
    stack: int,
    until_decided: int | None,
    dry_run: bool,
    quiet: bool = False,
) -> list[dict[str, Any]]:
    if workers is not None and not 1 <= workers <= _MOST_WORKERS:
        raise UserError(f"--workers must be from 1 to {_MOST_WORKERS}, not {workers}.")
    if not isinstance(stack, int) or not 1 <= stack <= _MOST_STACKED:
        raise UserError(f"--stack must be a whole number from 1 to {_MOST_STACKED}, not {stack}.")
    if not 0 <= task[0] < task[1]:
        raise UserError(f"task={task} is not (i, n) with 0 <= i < n.")
    axes, overrides, given = dict(grid or {}), dict(overrides or {}), experiment
    other_axes = {key: values for key, values in axes.items() if key != "seed"}

    @functools.cache
    def points_at(scale: str) -> list[points.Point]:
        return points.expand(_at_scale(given, scale), other_axes, overrides, _names(only))

    def configs_at(scale: str) -> list[Any]:
        return [point.config for point in points_at(scale)]

    named = f":{given.scale}" if isinstance(given, Experiment) else given
    if (overrides or other_axes) and machine.can_load_before_jax(named):
        points_at("laptop")  # Refuses a key before JAX is imported.

    with screen.quiet(quiet):
        default_scale = scale_choice.choose(configs_at)
        experiment = _at_scale(given, default_scale)
        if until_decided is not None:
            seeds = _first_seeds(experiment, seeds, until_decided, is_split=task[1] > 1 or "seed" in axes)
        if experiment.simulations:
            if axes or overrides or only or task[1] > 1:
                raise UserError(f"{experiment.name} trains nothing, so it takes no --config, --grid, --only or --task.")
            return _simulate(experiment, workdir, dry_run)

        with hosts.together(), storage.explained(workdir):
            folder = run_folder.locate(workdir)
            _check_folder(folder)
            plans = sweep_folder.read_plans(folder)
            expanded = points_at(default_scale)
            chosen_seeds = _seeds(seeds, axes.get("seed"), expanded[0].config.seed or 0)
            planned = planning.conditions_of(expanded, dry_run, plans)
        catalog = planning.catalog_of(planned)
        checking.check(experiment, catalog)
        runs = planning.share(planning.runs_of(planned, chosen_seeds), *task)
        scale = expanded[0].config.scale
        log.info(listing.heading(experiment.name, scale, workdir, len(planned), len(chosen_seeds), len(runs), task))
        for key in overrides.keys() & {key for each in experiment.grids for key in (*each.axes, *each.settings)}:
            log.info(f"--config.{key} holds in every run, baselines too. To change only the axis, use --grid.{key}.")
        names = [each.name for each in planned]
        if workers and not dry_run:
            pool.require_available()
        if not dry_run or until_decided or stack > 1:
            workers = workers or (pool.available() if scale == "toy" else 0)
        if stack > 1:
            stacks.check(planned, min(stack, until_decided or len(chosen_seeds)), workers or 0)
        if until_decided:
            log.info(hosts.from_process_zero(lambda: deciding.forecast(folder, names, workers or 1)))
        if dry_run:
            table = listing.table(runs, folder, {}, sizes=True)
            log.info(listing.dry_run(table, planned))
            return table

        def train(some: Sequence[planning.PlannedRun]) -> dict[str, str]:
            if workers:
                return pool.train_all(stacks.of_runs(some, stack), folder, workers)
            with devices.sharing_compiled(folder):
                return running.train_all(stacks.of_runs(some, stack), folder)

        def next_round() -> list[tuple[int, list[str]]]:
            allowed, tried = range(chosen_seeds[0], chosen_seeds[0] + (until_decided or 0)), {run.name for run in runs}
            return deciding.next_runs(folder, f"{experiment.name}:{scale}", names, allowed, tried, workers or 1)

        with storage.explained(workdir):
            request = _request(overrides, other_axes, _names(only))
            plan = {"experiment": experiment.name, "scale": scale, **experiment.to_record(), "request": request}
            plan |= {"catalog": catalog.to_record(), "conditions": [each.to_record() for each in planned]}
            plan |= {"until_decided": until_decided} if until_decided else {}
            earlier = superseding.revised(plans, experiment, request, planned)
            hosts.from_process_zero(lambda: _record(folder, plan | {"seeds": chosen_seeds}, earlier))
            failures = train(runs)
            while until_decided and (added := hosts.from_process_zero(next_round)):
                more = []
                for seed, wanted in added:
                    own = [each for each in planned if each.name in wanted]
                    of_seed = plan | {"conditions": [each.to_record() for each in own], "seeds": [seed]}
                    replaced = [each for each in earlier if (each["request"], each["seeds"]) == (request, [seed])]
                    hosts.from_process_zero(functools.partial(_record, folder, of_seed, replaced))
                    more += planning.runs_of(own, [seed])
                failures |= train(more)
                runs = list({run.name: run for run in (*runs, *more)}.values())
            table = listing.table(runs, folder, failures, sizes=False)
        log.info(listing.outcome(table, workdir))
        return table


def _at_scale(experiment: str | os.PathLike[str] | Experiment, default_scale: str) -> Experiment:
    if not isinstance(experiment, Experiment):
        experiment = load_experiment(experiment, default_scale)
    return dataclasses.replace(experiment, name=experiment.name or "grid", scale=experiment.scale or default_scale)


def _simulate(experiment: Experiment, workdir: storage.PathLike, dry_run: bool) -> list[dict[str, Any]]:
    log.info(
        f"{experiment.name}: {len(experiment.simulations)} settings, {experiment.simulated_runs} simulated runs of each"
    )
    if dry_run:
        return list(map(dataclasses.asdict, experiment.simulations))
    folder = storage.as_path(workdir)
    with storage.explained(workdir):
        _check_folder(folder)
        table = pd.DataFrame(hosts.from_process_zero(lambda: simulating.run_all(experiment, folder))).drop(
            columns="key"
        )
    log.info(table.round(2).to_string(index=False))
    return table.assign(state=sweep_folder.FINISHED).to_dict("records")


def _names(only: str | Sequence[str]) -> Sequence[str]:
    return [name.strip() for name in only.split(",") if name.strip()] if isinstance(only, str) else only


def _seeds(seeds: int | Sequence[int], axis: Sequence[Any] | None, first: int) -> list[int]:
    if axis is not None and str(seeds) != "1":
        raise UserError("--seeds and --grid.seed both choose the seeds. Keep one.")
    if axis is None and not isinstance(seeds, Iterable):
        if not str(seeds).isdecimal() or not 1 <= seeds <= 10_000:
            raise UserError(f"--seeds must be a whole number of at least 1 and at most 10,000, not {seeds}.")
        axis = range(first, first + seeds)
    listed = points.as_list("seed", seeds if axis is None else axis)
    for seed in listed:
        if not str(seed).isdecimal():
            raise UserError(f"A seed is a whole number of 0 or more, not '{seed}'.")
    return list(dict.fromkeys(map(int, listed)))


def _first_seeds(experiment: Experiment, seeds: int | Sequence[int], most: int, is_split: bool) -> int:
    """How many every condition gets before any claim is looked at."""
    if not experiment.claims:
        raise UserError(f"--until_decided has nothing to decide: {experiment.name} has no claims. Use --seeds.")
    if is_split or isinstance(seeds, Iterable):
        raise UserError("--until_decided chooses the seeds from all results, so it takes no --task or --grid.seed.")
    first = max(seeds, deciding.FEWEST_SEEDS)
    if not isinstance(most, int) or not first <= most <= deciding.MOST_SEEDS:
        raise UserError(f"--until_decided must be from {first} to {deciding.MOST_SEEDS:,} seeds, not {most}.")
    return first


def _check_folder(folder: "epath.Path") -> None:
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is a file. Name a folder with --workdir.")
    if (folder / records.METRICS).exists():
        raise UserError(f"{folder} is the folder of one run. Give the sweep a --workdir of its own.")


def _request(overrides: Mapping[str, Any], axes: points.Axes, only: Sequence[str]) -> dict[str, Any]:
    """What a command adds to its experiment, as JSON values."""

    def plain(value: Any) -> Any:
        return (
            value.tolist() if hasattr(value, "tolist") else list(value) if isinstance(value, Iterable) else str(value)
        )

    return json.loads(json.dumps({"overrides": overrides, "grid": axes, "only": only}, default=plain))


def _record(folder: "epath.Path", plan: dict[str, Any], earlier: Sequence[dict[str, Any]]) -> None:
    try:
        sweep_folder.write_plan(folder, plan, earlier)
    except (PermissionError, NotADirectoryError, FileExistsError) as error:
        raise UserError(f"{folder} cannot be written: {error.strerror}. Choose another --workdir.") from None


def _split_axes(words: list[str]) -> tuple[list[str], dict[str, list[str]]]:
    flags, axes = [], dict[str, list[str]]()
    for word in words:
        key, equals, text = word.removeprefix("--grid.").partition("=")
        if not word.startswith("--grid."):
            flags.append(word)
        elif not equals:
            raise UserError(f"{word} has no values. Write {word}=A,B.")
        elif isinstance(registry.catalog().defaults.get(key), list):
            axes.setdefault(key, []).append(text)
        else:
            axes.setdefault(key, []).extend(_names(text))
    return flags, axes


def _ad_hoc(spec: str) -> Experiment:
    name, scale = files.split_scale(spec)
    stem = pathlib.Path(name).stem
    return Experiment([Grid(stem, name)], name=stem, scale=scale or "")


def main(argv: Sequence[str] | None = None) -> None:
    parser = cli.parser("sweep", __doc__)
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("--experiment", metavar="FILE[:SCALE]", help="an experiment file, or the name of a packaged one")
    what.add_argument("--config", metavar="FILE[:SCALE]", help="one config instead, to vary with --grid.KEY")
    parser.add_argument("--workdir", required=True, metavar="DIR", help="the sweep's folder; experiments may share one")
    parser.add_argument("--seeds", type=int, default=1, metavar="N", help="seeds for each point (default: 1)")
    parser.add_argument("--until_decided", type=int, metavar="N", help="add seeds, up to N, where a claim is undecided")
    parser.add_argument("--only", default="", metavar="GRID,...", help="these grids alone; --dry_run names them")
    parser.add_argument("--task", default="0/1", metavar="I/N", help="train share I of N, counted from 0")
    parser.add_argument("--workers", type=int, metavar="N", help="train N runs at once, each on one core or GPU")
    parser.add_argument("--stack", type=int, default=1, metavar="N", help="train N seeds as one program")
    parser.add_argument("--dry_run", action="store_true", help="list the runs with their tokens and FLOPs")
    flags, overrides = cli.split_overrides(argv)
    flags, axes = _split_axes(flags)
    arguments = parser.parse_args(flags)

    runs = _sweep(
        arguments.experiment if arguments.config is None else _ad_hoc(arguments.config),
        arguments.workdir,
        seeds=arguments.seeds,
        overrides=overrides,
        grid=axes,
        only=arguments.only,
        task=cli.parse_task(arguments.task),
        workers=arguments.workers,
        stack=arguments.stack,
        until_decided=arguments.until_decided,
        dry_run=arguments.dry_run,
    )
    if not arguments.dry_run and (failed := sum(run["state"] == sweep_folder.FAILED for run in runs)):
        raise ReportedError(f"{failed} of {len(runs)} runs failed. The same command tries them again.")


if __name__ == "__main__":
    cli.run(main)
