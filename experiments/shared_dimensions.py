"""Why does word-wise translation need more of each embedding shared than clones do?

A perfect dictionary leaves two things different: the order of words, and the words that it cannot map one to one.
"""

from compart_jax.sweep import Claim, Experiment, Grid, Plot, Style

SHARE = "soft_mapping.share"
SHARES = {"smoke": (0, 1), "toy": (0, 0.25, 0.5, 1)}
# Toy languages without a common background fact learn too little when they share a part of each embedding.
BY_SCALE = {"toy": {"data.documents": "any"}}
LANGUAGES = {
    "clones": ("clones", {}),
    "order": ("another word order", {"derived.order": 0.5}),
    "words": ("words that do not map one to one", {"derived.meanings": 0.5}),
}


def get_experiment(scale: str) -> Experiment:
    """`half_dose` is the share that gives a language half of its own CLeq at 1, whatever that ceiling is."""
    shares = {SHARE: SHARES.get(scale, (0, 0.2, 0.5, 0.75, 0.9, 1))}
    whole = {name: {"grid": name, SHARE: 1} for name in LANGUAGES}
    claims = []
    for name, cause in (("order", "Word order"), ("words", "A map that is not one to one")):
        claims += [
            Claim(f"{cause} raises the share that is needed", "half_dose", whole[name], minus=whole["clones"], above=0),
            Claim(f"{cause} lowers the most that passes", "cleq_mean", whole[name], minus=whole["clones"], below=0),
        ]
    common = BY_SCALE.get(scale, {})
    return Experiment(
        [Grid(name, "clone_facts", shares, settings=common | dials) for name, (_, dials) in LANGUAGES.items()],
        figures=(Plot("cleq_mean", SHARE), "half_dose"),
        styles=[Style({"grid": name}, label) for name, (label, _) in LANGUAGES.items()],
        claims=claims,
    )
