"""Do facts cross between two real languages, with no parallel text and no dictionary?

Name two corpora and the languages of the facts: --config.data.sources=data/en,data/de --config.facts.written_in=en,de
"""

from compart_jax.sweep import Claim, Experiment, Grid, Style

UNTIED, UNBRIDGED = {"word_tying.share": 0}, {"bridges.ratio": 0}
GRIDS = {
    "plain": ("plain", UNTIED | UNBRIDGED | {"lexicon.words": 0}),
    "recipe": ("the recipe", {}),
    "shuffled": ("the recipe, lexicon shuffled", {"lexicon.shuffled": True}),
    "untied": ("without the tie", UNTIED),
    "unbridged": ("without bridges", UNBRIDGED),
}


def get_experiment(scale: str) -> Experiment:
    facts: dict = {"facts.source": "fictive"}
    if scale == "smoke":
        facts |= {"facts.written_in": ("en", "en")}
    recipe, plain = {"grid": "recipe"}, {"grid": "plain", "word_translation.dictionary": ""}
    return Experiment(
        [
            Grid(name, "bilingual_cure", settings=facts | own, baseline=name == "plain")
            for name, (_, own) in GRIDS.items()
        ],
        figures=("cleq",),
        styles=[Style({"grid": name}, label) for name, (label, _) in GRIDS.items()],
        claims=[
            Claim("Plain training passes next to nothing", "cleq_mean", plain, below=15),
            Claim("The recipe beats the 23% that a dictionary gave Gaber et al.", "cleq_mean", recipe, above=23),
            Claim("It does so through its lexicon", "cleq_mean", recipe, minus={"grid": "shuffled"}, above=0),
            Claim("It costs neither language over 2%", "bits_added", recipe, below=0.02),
        ],
    )
