"""How much of the cost of compartments is poor optimisation, and how much is lack of capacity?

A shuffled map and a little translation each lower the cost, though nothing merges. In the longer and in the larger
run, each of the eight compartments sees as much text as c = 1 usually does. Only the larger batch lowers the noise.
"""

from compart_jax.config import default
from compart_jax.sweep import Claim, Experiment, Grid, Style

CONDITIONS = {
    "baseline": ("c = 1", "baseline", {}),
    "plain": ("c = 8", "c8", {}),
    "shuffled": ("a shuffled map", "c8", {"true_map.tie": True, "true_map.shuffled": True}),
    "translation": ("translation 0.25", "c8_translation", {"translation.ratio": 0.25}),
}


def get_experiment(scale: str) -> Experiment:
    usual = default(scale).train
    budgets = {
        "": ("", {}),
        "_longer": (", eight times the steps", {"train.steps": 8 * usual.steps}),
        "_larger": (", eight times the batch", {"train.batch_size": 8 * usual.batch_size}),
    }
    grids, styles = [], []
    for ending, (budget, changes) in budgets.items():
        for name, (label, config, settings) in list(CONDITIONS.items())[: 2 if ending == "_longer" else None]:
            grids.append(Grid(name + ending, config, settings=settings | changes))
            styles.append(Style({"grid": name + ending}, label + budget))
    plain, longer, larger = ({"grid": f"plain{ending}"} for ending in budgets)
    claims = [
        Claim("More steps lower the cost", "cost", longer, minus=plain, below=0),
        Claim("The same text in larger batches lowers it further", "cost", larger, minus=longer, below=0),
        Claim("A cost stays", "cost", larger, above=0),
    ]
    for name in ("shuffled", "translation"):
        text = f"With larger batches, {CONDITIONS[name][0]} recovers under a tenth of it"
        claims.append(Claim(text, "recovered", {"grid": f"{name}_larger"}, below=0.1))
    return Experiment(grids, figures=("cost", "curves"), styles=styles, claims=claims)
