"""Does the cost of c presentations shrink as the model grows?"""

from compart_jax.config import SIZES
from compart_jax.sweep import Claim, Experiment, Grid, Quote

COUNTS_AND_SIZES = {
    "smoke": ((8,), ("1-32", "2-32")),
    "toy": ((8,), ("2-16", "2-32", "2-64")),
    "laptop": ((2, 8), ("2-32", "2-64", "2-128")),
    "colab": ((2, 8), SIZES[:3]),
    "paper": ((2, 4, 8), SIZES),
}
FINAL_LOSSES = {"8-256": {1: "3.93", 2: "4.09", 4: "4.24", 8: "4.35"}, "24-1792": {1: "3.11", 2: "3.26", 8: "3.46"}}


def get_experiment(scale: str) -> Experiment:
    counts, sizes = COUNTS_AND_SIZES[scale]
    # Below paper scale, our two largest sizes stand beside the two that the paper gives values for.
    ours = list(FINAL_LOSSES) if scale == "paper" else sizes[-2:]
    return Experiment(
        [
            Grid("baseline", "baseline", {"model.size": sizes}),
            Grid("plain", "c8", {"model.size": sizes, "compartments": counts}),
        ],
        figures=("final_loss", "cost", "curves", "slowdown", "compute"),
        claims=[
            Claim("The cost persists at every size", "cost", {"compartments": 8}, above=0),
            Claim(
                "The cost falls with model size",
                "cost",
                {"compartments": 8, "model.size": sizes[-1]},
                minus={"model.size": sizes[0]},
                below=0,
            ),
        ],
        paper=[
            Quote("loss", loss, theirs, {"compartments": c, "model.size": size})
            for size, (theirs, losses) in zip(ours, FINAL_LOSSES.items(), strict=True)
            for c, loss in losses.items()
        ],
    )
