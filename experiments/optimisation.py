"""How much of the cost of compartments is slow optimisation, and how much is lack of capacity?

A shuffled map and a little translation each lower the cost, though nothing merges. If they only speed learning up,
their lead shrinks in a longer run.
"""

from compart_jax.config import default
from compart_jax.sweep import Claim, Experiment, Grid, Style

STEPS = "train.steps"
LABELS = {"baseline": "c = 1", "plain": "c = 8", "shuffled": "a shuffled map", "translation": "translation 0.25"}


def get_experiment(scale: str) -> Experiment:
    """In the longer run each of the eight compartments sees as much text as c = 1 does in the shorter."""
    usual = default(scale).train.steps
    lengths, short, long = {STEPS: (usual, 8 * usual)}, {STEPS: usual}, {STEPS: 8 * usual}
    plain = {"grid": "plain"}
    claims = [
        Claim("Eight times the steps lower the cost", "cost", plain | long, minus=plain | short, below=0),
        Claim("Over 0.3 nats of it stay", "cost", plain | long, above=0.3),
    ]
    for grid in ("shuffled", "translation"):
        text = f"In the longer run, {LABELS[grid]} still recovers over a tenth of the cost"
        claims.append(Claim(text, "recovered", {"grid": grid} | long, above=0.1))
    return Experiment(
        [
            Grid("baseline", "baseline", lengths),
            Grid("plain", "c8", lengths),
            Grid("shuffled", "c8", lengths, settings={"true_map.tie": True, "true_map.shuffled": True}),
            Grid("translation", "c8_translation", lengths, settings={"translation.ratio": 0.25}),
        ],
        figures=("curves", "cost"),
        styles=[Style({"grid": grid}, f"{label}, {{{STEPS}}} steps") for grid, label in LABELS.items()],
        claims=claims,
    )
