"""What does a second source cost the first: a copy of it, another language, or noise?"""

from compart_jax.sweep import Claim, Experiment, Grid, Quote

# Russian under the first corpus's tokenizer. At the smaller scales, --grid.data.sources names one: see
# docs/languages.md.
RUSSIAN = {"colab": "data/russian-sample", "paper": "data/russian"}
OTHER_LANGUAGE = {"data.sources": True, "noise": False}
SMALL = {"above": -0.05, "below": 0.05}


def get_experiment(scale: str) -> Experiment:
    two = {"compartments": 2}
    grids = [
        Grid("baseline", "baseline"),
        Grid("copy", "baseline", settings=two),
        Grid("noise", "baseline", {"data.sources": [("corpus", "unigram"), ("corpus", "uniform")]}, settings=two),
    ]
    if scale in RUSSIAN:
        grids.append(Grid("language", "baseline", {"data.sources": [("corpus", RUSSIAN[scale])]}, settings=two))
    claims = [
        Claim("Noise as a second source costs next to nothing", "cost", {"noise": True}, **SMALL),
        Claim("Noise costs less than a copy", "cost", {"noise": True}, minus={"grid": "copy"}, below=0),
    ]
    if scale != "toy":
        text = "Another language costs about as much as a copy"
        claims.append(Claim(text, "cost", OTHER_LANGUAGE, minus={"grid": "copy"}, **SMALL))
    return Experiment(
        grids,
        figures=("curves", "cost", "slowdown"),
        claims=claims,
        paper=[
            Quote("cost", "0", "English with noise ends like c = 1", {"noise": True}),
            Quote("cost", "that of c = 2", "English with Russian", OTHER_LANGUAGE),
            Quote("cost", "0.16", "8-256, c = 2", {"grid": "copy"}),
        ],
    )
