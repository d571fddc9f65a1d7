"""Do tokens that the compartments have in common tie them together, and do frequent ones help more than rare ones?"""

from compart_jax.sweep import Experiment, Grid

MASSES = {
    "smoke": (0.5,),
    "toy": (0.25, 0.75),
    "laptop": (0.25, 0.75),
    "colab": (0.25, 0.5, 0.75),
    "paper": (0.1, 0.25, 0.5, 0.75, 0.9),
}


def get_experiment(scale: str) -> Experiment:
    ends = ("frequent",) if scale == "smoke" else ("frequent", "rare")
    return Experiment(
        [
            Grid("baseline", "baseline"),
            Grid("plain", "c8"),
            Grid("shared", "c8", {"vocab.shared_end": ends, "vocab.shared_mass": MASSES[scale]}),
        ],
        figures=("final_loss", "cost", "curves", "slowdown", "cosine"),
    )
