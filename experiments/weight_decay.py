"""Does weight decay push a model that sees translation sequences to merge its compartments?"""

from compart_jax.sweep import Claim, Experiment, Grid, Quote

# The values of c, the translation ratios and the decays. The claims are at the last ratio and decay.
AXES = {
    "smoke": ((8,), (0.75,), (0, 0.1)),
    "toy": ((3, 4, 8), (0.5, 0.75), (0, 0.1, 0.3)),
    "laptop": ((8,), (0.75,), (0, 0.1, 0.2)),
    "colab": ((6, 8), (0.75,), (0, 0.1, 0.2)),
    "paper": ((2, 3, 4, 5, 6, 8), (0.75,), (0, 0.01, 0.05, 0.1, 0.2)),
}
# The largest c that does not merge without decay. At toy scale it was chosen on seeds 100 and 101.
EDGE = {"toy": 3, "colab": 6, "paper": 6}
AT_SIX = {0: "4.36", 0.1: "4.28", 0.2: "4.07"}


def get_experiment(scale: str) -> Experiment:
    counts, ratios, decays = AXES[scale]
    nearest = {"compartments": EDGE.get(scale, 8), "translation.ratio": 0.75}
    decayed = nearest | {"optimizer.weight_decay": decays[-1]}
    merged = decayed | {"compartments": 8}
    axes = {"compartments": counts, "translation.ratio": ratios, "optimizer.weight_decay": decays}
    return Experiment(
        [
            # Decay changes the loss at c = 1 too, so each decay has its own baseline.
            Grid("baseline", "baseline", {"optimizer.weight_decay": decays}),
            Grid("decay", "c8_translation", axes),
            Grid("untranslated", "c8", settings={"optimizer.weight_decay": decays[-1]}),
        ],
        figures=("final_loss", "cost", "curves", "phase_map", "cosine"),
        claims=[
            Claim(
                "Weight decay lowers the loss under translation",
                "loss",
                decayed,
                minus={"optimizer.weight_decay": 0},
                below=0,
            ),
            Claim(
                "Decay brings the compartments closer",
                "cosine_centered",
                decayed,
                minus={"optimizer.weight_decay": 0},
                above=0,
            ),
            Claim(
                "Under decay, translation lowers the loss at c = 8 by over 0.3",
                "loss",
                merged,
                minus={"grid": "untranslated"},
                below=-0.3,
            ),
            Claim("Under decay, translation merges most seeds", "merged", merged, above=0.5),
        ],
        paper=[
            Quote("loss", loss, "c = 6, ratio 0.75", {**nearest, "optimizer.weight_decay": decay})
            for decay, loss in AT_SIX.items()
        ],
    )
