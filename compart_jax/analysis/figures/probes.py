"""The linear probes at each layer, beside their control tasks and the untrained model."""

from collections.abc import Mapping, Sequence

from matplotlib import ticker
from matplotlib.figure import Figure

from compart_jax.analysis.figures import style

Measures = Mapping[str, Sequence[float]]

_UNTRAINED = {"linestyle": ":", "marker": "o", "markerfacecolor": "white", "label": "control: untrained model"}
_CONTROL = {"linestyle": "--", "marker": "x", "linewidth": 0.8, "label": "control task: shuffled labels"}
# Each panel's title, its measure, and that measure's control task.
_PANELS = (
    ("probe for the language", "compartment_probe", "compartment_probe_control"),
    ("topic probe, tested in the same language", "topic_probe_within", "topic_probe_within_control"),
    ("topic probe, tested in the other language", "topic_probe_across", "topic_probe_across_control"),
)


def draw(label: str, trained: Measures, untrained: Measures) -> Figure:
    """The measures are as `measure` returns them."""
    colour = style.look(0)["color"]
    with style.applied():
        figure, panels = style.canvas(len(_PANELS), sharey=True)
        for axes, (title, name, control) in zip(panels, _PANELS, strict=True):
            axes.plot(trained[f"{name}_by_layer"], color=colour, marker="o", label=style.text(label), zorder=3)
            axes.plot(untrained[f"{name}_by_layer"], color=colour, **_UNTRAINED)
            axes.plot(trained[f"{control}_by_layer"], color=colour, **_CONTROL)
            axes.set(title=title, xlabel="layer", ylim=(-0.03, 1.03))
            axes.xaxis.set_major_locator(ticker.MaxNLocator(integer=True, min_n_ticks=1))
        panels[0].set_ylabel("accuracy")
        style.legend(figure, panels)
    return figure
