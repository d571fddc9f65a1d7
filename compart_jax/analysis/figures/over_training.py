"""Figures that follow runs through training. Lines are means over finished seeds, and bands are their intervals."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from compart_jax.analysis import intervals, measures
from compart_jax.analysis.figures import style
from compart_jax.analysis.figures.style import Line
from compart_jax.analysis.results import Results
from compart_jax.analysis.runs import Condition
from compart_jax.sweeps import ledger

_UNITS = {"steps": "step", "flops": "training FLOPs"}
_BAND: dict[str, Any] = {"alpha": 0.18, "linewidth": 0}


def curves(results: Results) -> Figure | None:
    return _against(results, "loss", style.LOSS, close_up=True)


def compute(results: Results) -> Figure | None:
    return _against(results, "loss", style.LOSS, unit="flops")


def of_measure(results: Results, name: str) -> Figure | None:
    measure = results.measures[name]
    return _against(results, name, style.text(measure.axis or measure.label))


def slowdown(results: Results) -> Figure | None:
    traced = {
        title: [(line, table) for line in lines if (table := _slowdowns(results, line.condition)).size]
        for title, lines in style.panels(results).items()
    }
    traced = {title: lines for title, lines in traced.items() if lines}
    if not traced:
        return None
    figure, panels = style.canvas(len(traced))
    for axes, (title, lines) in zip(panels, traced.items(), strict=True):
        axes.axhline(1, color="black", linewidth=1)
        for line, table in lines:
            axes.plot(table[:, 0], table[:, 1], label=line.label, **line.look)
        axes.set(
            title=title, xlabel=style.LOSS, ylabel="slowdown (steps ÷ baseline's)", ylim=(0, axes.get_ylim()[1] * 1.1)
        )
        for line, table in lines:
            axes.fill_between(table[:, 0], table[:, 2], table[:, 3], color=line.look["color"], **_BAND)
        axes.invert_xaxis()
    style.legend(figure, panels)
    return figure


def cosine_by_layer(results: Results) -> Figure | None:
    ordered = sorted(results.conditions, key=lambda each: each["compartments"])
    maps = {each: _common_steps(each, "cosine_by_layer") for each in ordered}
    maps = {each: (steps[steps > 0], values[:, steps > 0]) for each, (steps, values) in maps.items() if steps.any()}
    if not maps:
        return None
    figure, panels = style.canvas(len(maps), columns=4 if len(maps) > 6 else 3, size=(2.7, 1.7))
    for axes, (condition, (steps, values)) in zip(panels, maps.items(), strict=True):
        logs, layers = np.log(steps), values.shape[2]
        edges = np.exp(np.r_[logs[0] - 0.1, (logs[1:] + logs[:-1]) / 2, logs[-1] + 0.1])
        axes.grid(False)
        mesh = axes.pcolormesh(edges, np.arange(layers + 1) - 0.5, values.mean(0).T, cmap="RdBu_r", vmin=-1, vmax=1)
        axes.set(xscale="log", yticks=range(0, layers, max(1, layers // 4)), ylabel="layer")
        axes.set_xlabel("step after the start from trained weights" if condition.after else "step", fontsize=8)
        axes.set_title(style.text(style.wrap(results.labels[condition.name])), fontsize=8)
        style.log_ticks(axes.xaxis)
    figure.colorbar(mesh, ax=panels, label="cosine", fraction=0.04, aspect=25)
    return figure


def _against(results: Results, metric: str, label: str, unit: str = "steps", close_up: bool = False) -> Figure | None:
    groups = {
        title: [line for line in lines if any(run.series(metric)[0].any() for run in line.condition.runs.values())]
        for title, lines in style.panels(results).items()
    }
    shown = [(title, lines) for title, lines in groups.items() if lines]
    if not shown:
        return None
    close_up = close_up and len(shown) == 1
    figure, panels = style.canvas(len(shown) + close_up, sharey=not close_up)
    for axes, (title, lines) in zip(panels, shown, strict=False):
        axes.set(title=title, xscale="log", xlabel=_UNITS[unit], ylabel=label)
        _draw(axes, lines, metric, unit)
        style.log_ticks(axes.xaxis)
    if close_up:
        panels[1].set(xlabel=_UNITS[unit])
        _draw(panels[1], shown[0][1], metric, unit)
        _close_in(panels[1])
    style.legend(figure, panels)
    return figure


def _draw(axes: Axes, lines: Sequence[Line], metric: str, unit: str) -> None:
    """A condition with no finished seed shows its unfinished runs, dotted."""
    for line in lines:
        condition = line.condition
        steps, values = _common_steps(condition, metric)
        if steps.size:
            x = condition.spent(steps, unit)
            mean, low, high = np.array([intervals.mean(column)[:3] for column in values.T.tolist()])[x > 0].T
            axes.plot(x[x > 0], mean, label=line.label, **line.look)
            # A wide interval of two seeds must not decide the axis.
            limits = axes.dataLim.frozen()
            axes.fill_between(x[x > 0], low, high, color=line.look["color"], **_BAND)
            axes.dataLim.set(limits)
            continue
        for run in condition.runs.values():
            steps, values = run.series(metric)
            if steps.any():
                x, state = condition.spent(steps, unit), "failed" if run.state == ledger.FAILED else "unfinished"
                axes.plot(x[x > 0], values[x > 0], ":", color=line.look["color"], label=f"{line.label} ({state})")
    axes.autoscale_view()


def _close_in(axes: Axes) -> None:
    """Shows the losses of the last three quarters of each curve."""
    lines = [line for line in axes.lines if line.get_linestyle() != ":"] or axes.lines
    curves = [(np.asarray(line.get_xdata()), np.asarray(line.get_ydata())) for line in lines]
    late = np.concatenate([y[x >= x[0] + (x[-1] - x[0]) / 4] for x, y in curves])
    margin = 0.06 * np.ptp(late) or 0.1
    axes.set(xlim=(0, None), ylim=(late.min() - margin, late.max() + margin))


def _common_steps(condition: Condition, metric: str) -> tuple[np.ndarray, np.ndarray]:
    """The steps that every finished seed measured, and the values by seed and step."""
    series = [run.series(metric) for run in condition.finished.values()]
    steps = np.array(sorted(set.intersection(*(set(each.tolist()) for each, _ in series)) if series else []))
    return steps, np.array([values[np.isin(each, steps)] for each, values in series])


def _slowdowns(results: Results, condition: Condition) -> np.ndarray:
    """Rows of loss, estimate, low and high, wherever the slowdown is defined."""
    base = results.baseline(condition)
    if base is None or base is condition or not (base.finished and condition.finished):
        return np.empty(0)
    series = [run.series("loss") for side in (base, condition) for run in side.finished.values()]
    losses = [values[steps > 0] for steps, values in series if steps.any()]
    if not losses:
        return np.empty(0)
    targets = np.linspace(max(each.min() for each in losses), min(each[0] for each in losses), 80)
    table = np.array([[target, *measures.slowdown_of(condition, base, target)[:3]] for target in targets])
    return table[np.isfinite(table[:, 1])]
