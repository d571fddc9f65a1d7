"""Do two real languages merge, with a shared vocabulary, with disjoint ones, or under an intervention?"""

from compart_jax.config import load
from compart_jax.sweep import GABER, Experiment, Grid, Quote

ARABIC = {"shared": "0.9%", "code_switching": "2.2%", "alignment": "2.5%"}


def get_experiment(scale: str) -> Experiment:
    config = "bilingual"
    # Gaber et al. end with about a fifth of clean steps.
    staged = {"stages.mixed_steps": round(0.78 * load(f"{config}:{scale}").train.steps)}
    infonce = {"infonce.weight": 1}
    grids = [
        Grid("first_only", config, settings={"data.weights": (1, 0)}, baseline=True),
        Grid("second_only", config, settings={"data.weights": (0, 1)}),
        Grid("shared", config),
        Grid("infonce", config, settings=infonce),
        Grid("disjoint", config, settings={"vocab.offset": True}),
        Grid("disjoint_infonce", config, settings=infonce | {"vocab.offset": True}),
        Grid("translation", config, settings=staged | {"translation.ratio": 0.6}),
        # Gaber et al. align beside parallel sentences. A pair is shorter than their sequences, so it takes more.
        Grid(
            "alignment",
            config,
            settings=staged | {"translation.ratio": 0.6, "alignment.weight": 1, "alignment.rows": 32},
        ),
        Grid("code_switching", config, settings=staged | {"code_switching.ratio": 0.6}),
        Grid("few_pairs", config, {"data.pair_limit": (100, 1000)}, settings=infonce),
    ]
    return Experiment(
        grids[: 4 if scale == "smoke" else None],
        figures=("retrieval", "curves", "cost", "slowdown", "cleq"),
        paper=[Quote("cleq", value, "English and Arabic", {"grid": grid}) for grid, value in ARABIC.items()],
        cited=GABER,
    )
