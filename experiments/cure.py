"""Does a map that is found from unpaired text cure compartments as well as the cures that are told the answer?"""

from typing import Any

from compart_jax.config import load
from compart_jax.sweep import Claim, Experiment, Grid, Style

# Each label ends with what the method has to be told.
LABELS = {
    "plain": "no cure",
    "induced": "induced map (told nothing)",
    "true_map": "true map (told the map)",
    "shuffled_map": "shuffled map (told a wrong map)",
    "duplication": "init duplication (told the map)",
    "infonce": "InfoNCE (told pairs)",
    "forgetting": "active forgetting (told nothing)",
    "curriculum": "curriculum (told nothing)",
    "imbalance": "90/10 imbalance (told nothing)",
}
CIPHERS = {"vocab.permute": True, "data.documents": "disjoint"}
# By the end of a grid's name: its config, what it changes there, and the end of its label.
SETTINGS: dict[str, tuple[str, dict[str, Any], str]] = {
    "": ("c8", {}, "c = 8"),
    "_facts": ("clone_facts", {}, "c = 2 with facts"),
    "_four": ("c8", {"compartments": 4}, "c = 4, a quarter of the steps"),
    "_noise": ("c8", {"compartments": 2, "data.sources": ("corpus", "uniform")}, "beside noise"),
}


def methods(steps: int, compartments: int) -> dict[str, dict[str, Any]]:
    quarter, others = steps // 4, compartments - 1
    return {
        "plain": {},
        "induced": {"induced.tie": True},
        "true_map": {"true_map.tie": True},
        "shuffled_map": {"true_map.tie": True, "true_map.shuffled": True},
        "duplication": {"init.duplicate": True},
        "infonce": {"infonce.weight": 1},
        # The last tables get half of the run, or they would be judged before they had learnt.
        "forgetting": {"active_forgetting.every": quarter, "active_forgetting.until": 2 * quarter},
        "curriculum": {"curriculum.steps": quarter},
        "imbalance": {"data.weights": (9 * others, *[1] * others)},
    }


def get_experiment(scale: str) -> Experiment:
    # Facts need words, which the toy scale lacks.
    endings = {"smoke": [""], "toy": ["", "_four", "_noise"]}.get(scale, list(SETTINGS))
    grids, styles = [Grid("baseline", "baseline")], [Style({"grid": "baseline"}, "c = 1")]
    if "_facts" in endings:
        grids.append(Grid("baseline_facts", "clone_facts", settings={"compartments": 1}))
        styles.append(Style({"grid": "baseline_facts"}, "c = 1 with facts"))
    # The runs of four compartments ask how early the cure acts.
    short = {"train.steps": load(f"c8:{scale}").train.steps // 4}
    if "_four" in endings:
        grids.append(Grid("baseline_four", "baseline", settings=short))
        styles.append(Style({"grid": "baseline_four"}, "c = 1, a quarter of the steps"))
    for ending in endings:
        config, changes, label = SETTINGS[ending]
        changes = changes | short if ending == "_four" else changes
        loaded = load(f"{config}:{scale}", changes)
        count = 4 if scale == "smoke" else 2 if changes else None
        for name, settings in list(methods(loaded.train.steps, loaded.compartments).items())[:count]:
            if name + ending == "imbalance_facts" and scale != "paper":
                # A tenth of a small run has no room for all of the second language's facts.
                settings = settings | {"facts.count": loaded.facts.count // 4, "facts.background": 0}
            grids.append(Grid(name + ending, config, settings=CIPHERS | changes | settings))
            styles.append(Style({"grid": name + ending}, f"{LABELS[name]}, {label}"))
    claims = [
        Claim("The induced map recovers 95% of the cost at c = 8", "recovered", {"grid": "induced"}, above=0.95),
        Claim(
            "At c = 4 the map recovers 85% in a quarter of the steps", "recovered", {"grid": "induced_four"}, above=0.85
        ),
        Claim("A shuffled map recovers little of the cost", "recovered", {"grid": "shuffled_map"}, below=0.25),
        Claim("Facts transfer under the induced map", "cleq_mean", {"grid": "induced_facts"}, above=80),
        Claim(
            "Facts do not transfer under a shuffled map",
            "cleq_mean",
            {"grid": "shuffled_map_facts"},
            above=-30,
            below=30,
        ),
        Claim(
            "Beside noise the induced map does no harm",
            "cost",
            {"grid": "induced_noise"},
            minus={"grid": "plain_noise"},
            below=0.03,
        ),
    ]
    names = {grid.name for grid in grids}
    return Experiment(
        grids,
        figures=("cost", "curves", "slowdown", "compute", *["cleq"] * ("_facts" in endings)),
        styles=styles,
        claims=[claim for claim in claims if claim.where["grid"] in names],
    )
