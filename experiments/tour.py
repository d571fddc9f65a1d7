"""What do eight copies of one source cost a model, and what wins it back? Do facts pass between two copies?

The main findings of Howe & Wingate, and of Gaber et al.
"""

from compart_jax.sweep import Claim, Experiment, Grid, Style

LABELS = {
    "baseline": "one copy",
    "plain": "eight copies",
    "duplication": "eight, init duplication",
    "infonce": "eight, InfoNCE",
    "decayed": "one copy under decay",
    "translation": "eight, translation 0.75 under decay",
    "little_translation": "eight, translation 0.25",
    "two": "two copies",
    "clones": "facts in two clones",
    "shared": "facts in clones with shared tokens",
    "order": "facts with shared tokens in another word order",
}
# Without weight decay some seeds never merge, and the claim then takes dozens.
DECAY = {"optimizer.weight_decay": 0.3}
SHARED = {"vocab.offset": False}


def get_experiment(scale: str) -> Experiment:
    plain, translation = {"grid": "plain"}, {"grid": "translation"}
    return Experiment(
        [
            Grid("baseline", "baseline"),
            Grid("plain", "c8"),
            Grid("duplication", "c8_init_duplication"),
            Grid("infonce", "c8_infonce"),
            Grid("decayed", "baseline", settings=DECAY),
            Grid("translation", "c8_translation", settings=DECAY | {"translation.ratio": 0.75}),
            Grid("little_translation", "c8_translation", settings={"translation.ratio": 0.25}),
            Grid("two", "c8", settings={"compartments": 2}),
            Grid("clones", "clone_facts"),
            Grid("shared", "clone_facts", settings=SHARED),
            Grid("order", "clone_facts", settings=SHARED | {"derived.order": 0.5}),
        ],
        figures=("curves", "cost", "slowdown", "cosine", "cleq", "dose_response"),
        styles=[Style({"grid": grid}, label) for grid, label in LABELS.items()],
        claims=[
            Claim("Eight copies cost over 0.3 nats", "cost", plain, above=0.3),
            Claim("Eight copies cost more than two", "cost", plain, minus={"grid": "two"}, above=0),
            Claim("Eight copies take several times the steps", "slowdown", plain, above=2),
            Claim("Eight copies stay apart", "cosine_centered", plain, below=0.5),
            Claim("Init duplication recovers most of the cost", "recovered", {"grid": "duplication"}, above=0.8),
            Claim("InfoNCE recovers most of the cost", "recovered", {"grid": "infonce"}, above=0.7),
            Claim("Much translation merges the copies in most seeds", "merged", translation, above=0.5),
            Claim(
                "A little translation does not merge them", "cosine_centered", {"grid": "little_translation"}, below=0.5
            ),
            Claim("Facts do not transfer between clones", "cleq_mean", {"grid": "clones"}, below=10),
            Claim("Shared tokens give full transfer", "cleq_mean", {"grid": "shared"}, above=90),
            Claim("Another word order stops over half of it", "cleq_mean", {"grid": "order"}, below=50),
        ],
    )
