"""Is the cost one of capacity or of learning? Copy compartment 0 to the others, at the start or after training it."""

from compart_jax.sweep import Claim, Experiment, Grid, Quote


def get_experiment(scale: str) -> Experiment:
    counts = {"compartments": (2, 4, 8) if scale == "paper" else (8,)}
    post_hoc = {"compartments": 8, "init.duplicate": True, "after": True}
    return Experiment(
        [
            Grid("baseline", "baseline"),
            Grid("plain", "c8", counts),
            Grid("init", "c8_init_duplication", counts),
            Grid("post_hoc", "c8_posthoc_duplication", counts, after="baseline"),
            # Post hoc gets more steps than the baseline, so it is compared with a baseline that gets them too.
            Grid("continued", "c8_posthoc_duplication", settings={"compartments": 1}, after="baseline"),
        ],
        figures=("curves", "slowdown", "cost", "compute", "cosine"),
        claims=[
            Claim("Init duplication recovers most of the cost", "recovered", {"grid": "init"}, above=0.8),
            Claim("Init duplication removes most of the slowdown", "slowdown", {"grid": "init"}, below=1.6),
            Claim("Post-hoc duplication recovers over half of the cost", "recovered", post_hoc, above=0.5),
        ],
        paper=[
            Quote("slowdown", "1 to 1.6", "over the losses reached", {"init.duplicate": True, "after": False}),
            Quote("first_loss", "5.16", "the spike after copying", post_hoc),
            Quote("loss", "4.03", "about 30,000 steps after copying", post_hoc),
        ],
    )
