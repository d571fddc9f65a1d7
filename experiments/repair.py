"""Can the compartments of a trained model be merged, so that each knows what only the other was shown?"""

from compart_jax.config import load
from compart_jax.sweep import Claim, Experiment, Grid, Style

CIPHERS = {"vocab.permute": True}
# A model can rehearse only the facts that it knows well enough to state unasked.
WELL_KNOWN = {"laptop": {"facts.count": 512, "facts.doses": (0, 150), "facts.background": 0}}
VARIANTS = {
    "repaired": ("repaired", {}),
    "tied": ("the tie alone", {"rehearsal.weight": 0}),
    "rehearsed": ("rehearsal alone", {"induced.tie": False}),
}


def get_experiment(scale: str) -> Experiment:
    known = CIPHERS | WELL_KNOWN.get(scale, {})
    grids = [Grid("trained", "clone_facts", settings=known, baseline=True)]
    grids += [Grid(name, "repair", settings=known | own, after="trained") for name, (_, own) in VARIANTS.items()]
    styles = [Style({"grid": "trained"}, "before")] + [Style({"grid": x}, label) for x, (label, _) in VARIANTS.items()]
    if scale in WELL_KNOWN:
        most = max(load(f"clone_facts:{scale}").facts.doses)
        grids += [
            Grid("trained_rare", "clone_facts", settings=CIPHERS, baseline=True),
            Grid("repaired_rare", "repair", settings=CIPHERS, after="trained_rare"),
        ]
        styles += [
            Style({"grid": f"{grid}_rare"}, f"{label}, doses up to {most}")
            for grid, label in (("trained", "before"), ("repaired", "repaired"))
        ]
    claims = [
        Claim("Repair closes 80% of the gap", "gap_closed", {"grid": "repaired"}, above=0.8),
        Claim("The tie alone closes under half", "gap_closed", {"grid": "tied"}, below=0.5),
        Claim("Rehearsal alone closes none", "gap_closed", {"grid": "rehearsed"}, below=0.2),
    ]
    return Experiment(grids, figures=("gap_closed",), styles=styles, claims=claims)
