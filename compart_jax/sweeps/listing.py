"""The table of a sweep's runs, and what the command says before and after them."""

import collections
import os
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from etils import epath

from compart_jax.io import records, storage
from compart_jax.sweeps import superseding, sweep_folder
from compart_jax.sweeps.planning import PlannedCondition, PlannedRun
from compart_jax.training.display import count

Row = dict[str, Any]
COLUMNS = ("run", "grid", "condition", "seed", "state", "failure", "steps", "tokens", "warnings")
SIZES = ("parameters", "flops")


def table(runs: Sequence[PlannedRun], workdir: epath.Path, failures: Mapping[str, str], sizes: bool) -> list[Row]:
    rows = []
    for run in runs:
        condition = run.condition
        state = sweep_folder.FAILED if run.name in failures else sweep_folder.state(workdir / run.name)
        if sizes and state != sweep_folder.WAITING and superseding.outdated(run, workdir):
            state = sweep_folder.WAITING
        row = [run.name, condition.point.grid.name, condition.name, run.seed, state, failures.get(run.name)]
        summary = records.read_summary(workdir / run.name) if state == sweep_folder.FINISHED else None
        row += [condition.resolved.train.steps, condition.tokens, (summary or {}).get(records.WARNINGS, [])]
        row += [condition.size[0], float(condition.size[1])] if sizes else []
        rows.append(dict(zip(COLUMNS + SIZES * sizes, row, strict=True)))
    return rows


def heading(
    name: str, scale: str, workdir: storage.PathLike, points: int, seeds: int, runs: int, task: tuple[int, int]
) -> str:
    share = f", of which task {task[0]}/{task[1]} has {runs}" if task[1] > 1 else ""
    return f"{name} at {scale} scale, in {workdir}: {points} conditions x {seeds} seeds = {points * seeds} runs{share}"


def dry_run(runs: Sequence[Row], planned: Sequence[PlannedCondition]) -> str:
    values = {each.name: " ".join(f"{key}={value}" for key, value in each.point.values.items()) for each in planned}
    rows = [("run", "grid", "state", "parameters", "tokens", "FLOPs", "")]
    for run in runs:
        sizes = count(run["parameters"]), count(run["tokens"]), f"{run['flops']:.2e}"
        rows.append((run["run"], run["grid"], run["state"], *sizes, values[run["condition"]]))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in rows]
    left = [run for run in runs if run["state"] != sweep_folder.FINISHED]
    tokens, flops = (sum(run[column] for run in left) for column in ("tokens", "flops"))
    lines.append(f"To do: {len(left)} runs, {count(tokens)} tokens, {flops:.2e} FLOPs.")
    for path in dict.fromkeys(each.missing_data for each in planned if each.missing_data):
        lines.append(f"There is no data at {path} yet. The names of runs depend on it, so they will change.")
    return "\n".join(lines)


def outcome(runs: Sequence[Row], workdir: storage.PathLike) -> str:
    failed = [run for run in runs if run["state"] == sweep_folder.FAILED]
    lines = [f"\n{len(runs) - len(failed)} of {len(runs)} runs have finished."]
    lines += [f"  failed: {run['run']}: {run['failure']}" for run in failed]
    warned = collections.defaultdict(list)
    for run in runs:
        for text in run["warnings"]:
            warned[text].append(run["run"])
    for text, names in warned.items():
        lines.append(f"  warning: {names[0]}{f' and {len(names) - 1} more' * (len(names) > 1)}: {text}")
    lines.append(f"For the figures: python -m compart_jax.report --workdir={shlex.quote(os.fspath(workdir))}")
    return "\n".join(lines)
