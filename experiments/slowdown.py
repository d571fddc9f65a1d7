"""How many more steps does a model need to reach a loss when it sees c presentations of one text?"""

from compart_jax.sweep import Claim, Experiment, Grid, Quote

COUNTS = {"smoke": (8,), "toy": (2, 4, 8), "laptop": (2, 4, 8), "colab": (2, 4, 8), "paper": (2, 3, 4, 5, 6, 8)}
FINAL_LOSSES = {1: "3.93", 2: "4.09", 4: "4.24", 8: "4.35"}


def get_experiment(scale: str) -> Experiment:
    eight = {"compartments": 8}
    return Experiment(
        [Grid("baseline", "baseline"), Grid("plain", "c8", {"compartments": COUNTS[scale]})],
        figures=("slowdown", "curves", "final_loss", "compute", "cosine"),
        claims=[
            Claim("Compartments raise the final loss", "cost", {"grid": "plain"}, above=0),
            Claim("The cost rises with c", "cost", eight, minus={"compartments": 2}, above=0),
            Claim("Eight compartments cost over 0.3 nats", "cost", eight, above=0.3),
            Claim("Eight compartments take several times the steps", "slowdown", eight, above=2),
            Claim("Compartments stay apart", "cosine_centered", eight, below=0.5),
        ],
        paper=[
            Quote("slowdown", "5", "8-512, at loss 4.5", {"compartments": 8}),
            *(Quote("loss", loss, "8-256", {"compartments": c}) for c, loss in FINAL_LOSSES.items()),
        ],
    )
