"""What a sweep writes beside its runs: a plan for each command, and why a run failed. Reading them needs no JAX."""

import datetime
import re
from typing import Any

from etils import epath

from compart_jax.io import records, storage
from compart_jax.sweeps import conditions

FORMAT_VERSION = 1
PLANS, SIMULATIONS, FAILURE = "plans", "simulations", "failure.json"
FINISHED, STARTED, FAILED, WAITING = "finished", "started", "failed", "waiting"


def write_plan(workdir: epath.Path, description: dict[str, Any], planned: list[dict], seeds: list[int]) -> None:
    """Each set of runs has a file of its own, so that sweeps in one folder never lose each other's plans."""
    runs = {"conditions": planned, "seeds": seeds}
    stem = _stem(description["experiment"])
    written = datetime.datetime.now(datetime.UTC).isoformat()
    (workdir / PLANS).mkdir(parents=True, exist_ok=True)
    storage.write_json(
        workdir / PLANS / f"{stem}-{conditions.digest([description['experiment'], runs])}.json",
        {"format_version": FORMAT_VERSION, "written": written, **description, **runs},
    )


def read_plans(workdir: epath.Path) -> list[dict[str, Any]]:
    """Oldest first."""
    return sorted(_read_all(workdir / PLANS), key=lambda plan: plan["written"])


def names_by_digest(plans: list[dict[str, Any]]) -> dict[str, str]:
    """A condition keeps the name that its folders have, whatever words a later release would choose."""
    return {conditions.digest(each["settings"]): each["name"] for plan in plans for each in plan["conditions"]}


def revision(plans: list[dict[str, Any]], experiment: str) -> int | None:
    """Of the defaults with which this experiment began in the folder, if it has."""
    return min((plan.get("revision", 0) for plan in plans if plan["experiment"] == experiment), default=None)


def write_simulations(workdir: epath.Path, experiment: str, question: str, rows: list[dict[str, Any]]) -> None:
    (workdir / SIMULATIONS).mkdir(parents=True, exist_ok=True)
    content = {"format_version": FORMAT_VERSION, "experiment": experiment, "question": question, "rows": rows}
    storage.write_json(workdir / SIMULATIONS / f"{_stem(experiment)}.json", content)


def read_simulations(workdir: epath.Path) -> list[dict[str, Any]]:
    return _read_all(workdir / SIMULATIONS)


def _stem(experiment: str) -> str:
    return re.sub(r"[^\w-]", "_", experiment)[:64]


def _read_all(folder: epath.Path) -> list[dict[str, Any]]:
    paths = sorted(folder.iterdir()) if folder.exists() else ()
    wanted = [path for path in paths if path.suffix == ".json" and not path.name.startswith(".")]
    return [storage.read_versioned_json(path, FORMAT_VERSION) for path in wanted]


def write_failure(folder: epath.Path, message: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    storage.write_json(folder / FAILURE, {"format_version": FORMAT_VERSION, "message": message})


def read_failure(folder: epath.Path) -> str | None:
    path = folder / FAILURE
    return storage.read_versioned_json(path, FORMAT_VERSION)["message"] if path.exists() else None


def state(folder: epath.Path) -> str:
    if (folder / records.SUMMARY).exists():
        return FINISHED
    if (folder / FAILURE).exists():
        return FAILED
    return STARTED if (folder / records.CONFIG).exists() else WAITING
