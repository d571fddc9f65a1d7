"""Retrieval, mutual retrieval and CKA at each layer, beside their two controls."""

from collections.abc import Mapping
from typing import Any

import matplotlib
import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from compart_jax.analysis.figures import style

_TITLES = {
    "retrieval": "retrieval (precision at 1)",
    "mutual_retrieval": "mutual retrieval (MEXA)",
    "cka": "CKA",
}
_UNTRAINED = {"linestyle": ":", "marker": "o", "markerfacecolor": "white"}
_SHUFFLED = {"linestyle": "--", "marker": "x", "linewidth": 0.8}

# As `metrics.similarity.by_layer` returns it. A value may also be a list of such lists, one a seed.
Measures = Mapping[str, Any]


def draw(
    trained: Mapping[str, Measures], untrained: Mapping[str, Measures], colours: Mapping[str, str] | None = None
) -> Figure:
    """A panel a measure and a colour a label. All arguments are by label. A band spans the seeds."""
    with matplotlib.rc_context(style.SETTINGS):
        figure, panels = style.canvas(len(_TITLES), sharey=True)
        for axes, (name, title) in zip(panels, _TITLES.items(), strict=True):
            for index, (label, measures) in enumerate(trained.items()):
                colour = colours[label] if colours else style.look(index)["color"]
                marker = "osD^"[index // 7 % 4]
                _line(axes, measures[f"{name}_by_layer"], colour, marker=marker, label=style.text(label), zorder=3)
                _line(axes, measures[f"{name}_shuffled_by_layer"], colour, **_SHUFFLED)
                if label in untrained:
                    _line(axes, untrained[label][f"{name}_by_layer"], colour, **_UNTRAINED)
            axes.set(title=title, xlabel="layer")
            axes.xaxis.set_major_locator(ticker.MaxNLocator(integer=True, min_n_ticks=1))
        panels[0].set_ylim(min(-0.03, panels[0].get_ylim()[0]), 1.03)
        if untrained:
            panels[0].plot([], [], color="#555555", label="control: untrained model", **_UNTRAINED)
        panels[0].plot([], [], color="#555555", label="control: shuffled pairs", **_SHUFFLED)
        style.legend(figure, panels)
    return figure


def _line(axes: Axes, values: Any, colour: str, **look: Any) -> None:
    by_seed = np.atleast_2d(np.asarray(values, float))
    layers = np.arange(by_seed.shape[1])
    axes.plot(layers, by_seed.mean(axis=0), color=colour, **look)
    if len(by_seed) > 1:
        axes.fill_between(layers, by_seed.min(axis=0), by_seed.max(axis=0), color=colour, alpha=0.15, linewidth=0)
