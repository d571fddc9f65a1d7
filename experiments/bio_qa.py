"""Is what a model reads in biographies the same knowledge as what it reads in questions and answers?"""

from compart_jax.sweep import Claim, Experiment, Grid, Quote, Style

EXTRACTION = {"biographies": "84%", "disjoint": "51%", "shared": "19%"}
LABELS = {
    "biographies": "biographies alone",
    "disjoint": "split, two vocabularies",
    "shared": "split, one vocabulary",
    "bare": "split, one vocabulary, bare answers",
}


def get_experiment(scale: str) -> Experiment:
    disjoint = {"vocab.offset": True}
    grids = [
        Grid("shared", "bio_qa", baseline=True),
        Grid("infonce", "bio_qa", settings=disjoint | {"infonce.weight": 1}),
    ]
    if scale != "smoke":
        grids += [
            Grid("disjoint", "bio_qa", settings=disjoint),
            Grid("bare", "bio_qa", settings={"biographies.restated": 0}),
            Grid("biographies", "bio_qa", settings={"biographies.formats": "biography"}),
            Grid("qa", "bio_qa", settings={"biographies.formats": "qa"}),
            Grid("both", "bio_qa", settings={"biographies.formats": "both"}),
        ]
    return Experiment(
        grids,
        figures=("extraction",),
        styles=[Style({"grid": grid}, label) for grid, label in LABELS.items()],
        claims=[
            Claim(
                "Splitting people between two formats lowers extraction",
                "extraction",
                {"grid": "disjoint"},
                minus={"grid": "biographies"},
                below=0,
            ),
            Claim(
                "A shared vocabulary lowers extraction further",
                "extraction",
                {"grid": "shared"},
                minus={"grid": "disjoint"},
                below=0,
            ),
            Claim("There, a prompt that opens a document extracts more", "opening_gain", {"grid": "shared"}, above=0),
        ],
        paper=[Quote("extraction", value, "12-256", {"grid": grid}) for grid, value in EXTRACTION.items()],
    )
