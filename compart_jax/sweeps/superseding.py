"""Keeps a sweep's folder true to the present experiment, plug-ins and files. It never deletes a run."""

import functools
import itertools
import json
from collections.abc import Sequence
from typing import Any

from etils import epath

from compart_jax.config import identity
from compart_jax.config.catalog import Catalog
from compart_jax.errors import UserError
from compart_jax.io import records, storage
from compart_jax.io.screen import log
from compart_jax.sweeps import conditions, planning, points
from compart_jax.sweeps.experiment import Experiment
from compart_jax.sweeps.planning import PlannedCondition, PlannedRun
from compart_jax.training import inputs, lock, stored_run

SET_ASIDE = "superseded"

Plan = dict[str, Any]


def revised(
    plans: Sequence[Plan], experiment: Experiment, request: Plan, planned: Sequence[PlannedCondition]
) -> list[Plan]:
    """The experiment's earlier plans, each with the conditions that its command would still give."""

    @functools.cache
    def given_now(text: str) -> dict[str, PlannedCondition] | None:
        """None where that cannot be known."""
        if (asked := json.loads(text)) == request:
            return {each.name: each for each in planned}
        only = [grid.name for grid in experiment.grids if grid.name in asked["only"]]
        try:
            expanded = points.expand(experiment, asked["grid"], asked["overrides"], only or asked["only"])
        except UserError:  # A grid or a key that the command named has gone.
            return {}
        try:
            found = planning.conditions_of(expanded, True, plans, names_only=True)
        except UserError:
            return None
        return None if any(each.missing_data for each in found) else {each.name: each for each in found}

    def revise(plan: Plan) -> Plan:
        if (now := given_now(json.dumps(plan["request"]))) is None:
            return plan
        names = [each["name"] for each in plan["conditions"]]
        gone = [conditions.run_name(name, seed) for name in names if name not in now for seed in plan["seeds"]]
        return plan | {
            "catalog": planning.catalog_of(list(now.values())).to_record(),
            "conditions": [now[name].to_record() for name in names if name in now],
            "superseded": sorted({*plan["superseded"], *gone}),
        }

    scale = planned[0].resolved.scale
    own = [plan for plan in plans if (plan["experiment"], plan["scale"]) == (experiment.name, scale)]
    return [revise(plan) for plan in own if plan["request"]]


def outdated(run: PlannedRun, workdir: epath.Path) -> list[str]:
    """The keys in which what a run's folder holds differs from the present inputs."""
    if not (stored := stored_run.read(workdir / run.name)):
        return []
    condition, after = run.condition, run.after
    catalog = condition.catalog.beside(Catalog.from_record(stored["run"]["catalog"]))
    held = identity.of_run(stored, catalog, after.condition.name if after else None)
    wanted = condition.settings | condition.inputs | {"seed": run.seed}
    if after and inputs.START in stored["run"]["files"] and records.read_summary(workdir / after.name):
        wanted |= identity.inputs_of(inputs.of_start(str(workdir / after.name)), wanted)
    return list(identity.differences(held, wanted))


def free_place(folder: epath.Path) -> epath.Path:
    """Where this run folder goes when it is set aside."""
    places = (folder.parent / SET_ASIDE / f"{folder.name}-{number}" for number in itertools.count(1))
    return next(each for each in places if not each.exists())


def set_aside(folder: epath.Path, why: Sequence[str]) -> None:
    place = free_place(folder)
    with lock.hold(folder):
        # Without its summary the run no longer counts, and without its config the rest could not be told from a user's.
        last = {records.SUMMARY: -1, records.CONFIG: 1}
        for path in sorted(folder.iterdir(), key=lambda each: last.get(each.name, 0)):
            if not path.name.startswith("."):
                storage.move(path, place / path.name)
    log.info(f"{', '.join(why)} changed, so it is trained anew. The earlier run is now in {place}.")
