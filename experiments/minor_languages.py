"""Of three languages, do facts pass between the two that are minor?"""

from compart_jax.sweep import Claim, Experiment, Grid, Style

# Three doses in three languages make 27 groups, and a minor language needs room for its own.
BY_SCALE = {
    "smoke": {"facts.count": 32, "facts.doses": (0, 1), "train.steps": 40},
    "toy": {"facts.count": 27 * 64, "facts.doses": (0, 8, 20), "train.steps": 4000, "data.documents": "any"},
    "laptop": {"facts.count": 27 * 32, "facts.doses": (0, 30, 100), "train.steps": 6000},
    "colab": {"facts.count": 27 * 64, "facts.doses": (0, 60, 300)},
    "paper": {"facts.count": 27 * 64, "facts.doses": (0, 100, 1000)},
}


def get_experiment(scale: str) -> Experiment:
    """Between clones nothing passes at all, so the languages also share a part of each embedding."""
    three = BY_SCALE[scale] | {"compartments": 3, "facts.languages": 3}
    minor, soft = {"data.weights": (4, 1, 1)}, {"soft_mapping.share": (0.5,)}
    labels = {"clones": "clones", "soft": "soft mapping", "equal": "soft mapping, equal weights"}
    near = {"above": -10, "below": 10}
    return Experiment(
        [
            Grid("clones", "clone_facts", settings=three | minor, baseline=True),
            Grid("soft", "clone_facts", soft, settings=three | minor),
            Grid("equal", "clone_facts", soft, settings=three),
        ],
        figures=("cleq_minor", "cleq_minor_gap"),
        styles=[Style({"grid": grid}, label) for grid, label in labels.items()],
        claims=[
            Claim("Facts do not pass between two minor clones", "cleq_minor", {"grid": "clones"}, below=10),
            Claim("They pass where the two share dimensions", "cleq_minor", {"grid": "soft"}, above=10),
            Claim("They pass as well as with the major language", "cleq_minor_gap", {"grid": "soft"}, **near),
            Claim("With equal weights every pair is alike", "cleq_minor_gap", {"grid": "equal"}, **near),
        ],
    )
