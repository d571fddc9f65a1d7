"""The figures of a report, by name. Each is None where the results hold nothing for it."""

from typing import TYPE_CHECKING

from compart_jax.analysis.results import Results
from compart_jax.errors import UserError, suggest
from compart_jax.sweeps.design import FIGURES

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def figure(results: Results, name: str) -> "Figure | None":
    """One of the report's figures, to show in a notebook or to change before saving."""
    if name not in (*FIGURES, *results.measures):
        raise UserError(f"There is no figure '{name}'. {suggest(name, {*FIGURES, *results.measures})}")
    results.require_one_text()
    # Matplotlib is slow to import, and tables do without it.
    import matplotlib

    from compart_jax.analysis.figures import at_the_end, of_facts, over_training, style

    with matplotlib.rc_context(style.SETTINGS):
        drawn = vars(over_training) | vars(at_the_end) | vars(of_facts)
        if name in FIGURES and name in drawn:
            return drawn[name](results)
        return over_training.of_measure(results, name) if name in results.measures else None
