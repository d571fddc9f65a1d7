"""Figures that follow runs through training. Lines are means over finished seeds, and bands are their intervals."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from compart_jax import intervals
from compart_jax.analysis import measures
from compart_jax.analysis.figures import BANDS, COSINE_CONTROLS, drawing, style
from compart_jax.analysis.figures.style import Line
from compart_jax.analysis.measures.loss import untrained
from compart_jax.analysis.measures.slowdown import slowdown_at
from compart_jax.analysis.results import Results
from compart_jax.analysis.runs import Condition
from compart_jax.sweeps import sweep_folder
from compart_jax.sweeps.presentation import Plot

_UNITS = {"steps": "step", "tokens": "training tokens", "flops": "training FLOPs"}
_BAND: dict[str, Any] = {"alpha": 0.18, "linewidth": 0}
_SEEDS: dict[str, Any] = {"alpha": 0.45, "linewidths": 0.5}
_LEVELS = 50
_STATES = {sweep_folder.FAILED: "failed", sweep_folder.FINISHED: "single seeds"}
_COSINES = {"cosine": "same text"} | COSINE_CONTROLS


@drawing(BANDS)
def curves(results: Results) -> Figure | None:
    """Validation loss against steps, counting those of any run that a run starts from."""
    return plot(results, Plot("loss"), close_up=style.fits_two_panels())


@drawing(BANDS)
def compute(results: Results) -> Figure | None:
    """Validation loss against the FLOPs spent, which counts the larger head and any extra sequences."""
    return plot(results, Plot("loss", "flops"))


@drawing(BANDS)
def cosine(results: Results) -> Figure | None:
    """Cosine between the hidden states of one text in two compartments, at layer eval.block. Unrelated texts show what
    it reads where nothing is shared, and centering removes the mean state."""
    logged = {name: title for name, title in _COSINES.items() if any(_logs(each, name) for each in results.conditions)}
    return plot(results, Plot("cosine", axis="cosine between compartments"), logged if len(logged) > 1 else None)


@drawing(dict.fromkeys((2, 3), BANDS[3]))
def slowdown(results: Results) -> Figure | None:
    """Steps to reach each loss, over the baseline's. A line ends at the loss at which the table reads it."""
    tables = {each: _slowdowns(results, each) for each in results.conditions}
    if not (traced := style.panels(results, lambda each: tables[each].size)):
        return None
    figure, panels = style.canvas(len(traced))
    for axes, (title, lines) in zip(panels, traced.items(), strict=True):
        axes.axhline(1, color="black", linewidth=1)
        for condition, label, look in lines:
            axes.plot(*tables[condition].T[:2], label=label, marker="o", markevery=[0], **look)
        axes.set(title=title, xlabel=style.LOSS, ylabel="steps ÷ baseline's", ylim=(0, axes.get_ylim()[1] * 1.1))
        for condition, _, look in lines:
            losses, _, low, high = tables[condition].T
            axes.fill_between(losses, low, high, color=look["color"], **_BAND)
        axes.invert_xaxis()
    style.legend(figure, panels)
    return figure


@drawing({})
def cosine_by_layer(results: Results) -> Figure | None:
    """The cosine between compartments after each layer, beside its controls, as a mean over seeds."""
    maps = {}
    for condition in results.conditions:
        bands = {title: common_steps(condition, f"{name}_by_layer") for name, title in _COSINES.items()}
        steps = bands[_COSINES["cosine"]][0]
        if steps.any():
            means = {title: x.mean(0)[steps > 0].T for title, (own, x) in bands.items() if np.array_equal(own, steps)}
            maps[condition] = steps[steps > 0], means
    if not maps:
        return None
    height = 1.2 + 0.3 * max(len(means) for _, means in maps.values())
    figure, panels = style.canvas(len(maps), columns=4 if len(maps) > 6 else 3, size=(2.8, height))
    for axes, (condition, (steps, means)) in zip(panels, maps.items(), strict=True):
        logs, cells = np.log(steps), np.concatenate(list(means.values())[::-1])
        layers = len(cells) // len(means)
        edges = np.exp(np.r_[logs[0] - 0.1, (logs[1:] + logs[:-1]) / 2, logs[-1] + 0.1])
        axes.grid(False)
        mesh = axes.pcolormesh(edges, np.arange(len(cells) + 1) - 0.5, cells, cmap="RdBu_r", vmin=-1, vmax=1)
        ticks = [row for row in range(len(cells)) if row % layers % -(-layers * len(means) // 9) == 0]
        axes.set(xscale="log", yticks=ticks, yticklabels=[row % layers for row in ticks], ylabel="layer")
        for index, title in enumerate(reversed(means) if len(means) > 1 else ()):
            axes.axhline(index * layers - 0.5, color="black", linewidth=0.8)
            box = {"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 1}
            axes.text(
                0.02, (index + 1) / len(means) - 0.02, title, va="top", size=6.5, bbox=box, transform=axes.transAxes
            )
        axes.set_xlabel("step after the start from trained weights" if condition.after else "step")
        axes.set_title(style.text(results.labels[condition.name]))
        style.log_ticks(axes.xaxis)
    style.titles_fit(figure)
    figure.colorbar(mesh, ax=panels, label="cosine", fraction=0.04, aspect=25)
    return figure


def mean_line(
    axes: Axes,
    x: np.ndarray,
    values_SxN: np.ndarray,
    label: str,
    look: style.Look,
    bounds: tuple[float, float] = (0, np.inf),
) -> None:
    """Step 0 has no place on a logarithmic axis, and would flatten the rest on any other."""
    x, values = x[x > 0], values_SxN[:, x > 0]
    mean, low, high = intervals.mean(values)
    axes.plot(x, mean, label=label, marker="o" if len(x) == 1 else "", **look)
    if len(values) == 2:
        # The interval of two seeds is 13 times as wide as they are apart, and would cover the figure.
        axes.add_collection(LineCollection([np.c_[x, seed] for seed in values], colors=look["color"], **_SEEDS))
    else:
        # A wide interval must not decide the axis.
        limits = axes.dataLim.frozen()
        axes.fill_between(x, *np.clip([low, high], *bounds), color=look["color"], **_BAND)
        axes.dataLim.set(limits)
    axes.autoscale_view()


def close_in(axes: Axes, from_share: float) -> None:
    """Shows the values that each curve takes from this share of its length on."""
    lines = [line for line in axes.lines if line.get_linestyle() != ":"] or axes.lines
    curves = [(np.asarray(line.get_xdata()), np.asarray(line.get_ydata())) for line in lines]
    late = [(x[x >= start], y[x >= start]) for x, y in curves for start in [x[0] + (x[-1] - x[0]) * from_share]]
    xs, ys = map(np.concatenate, zip(*late, strict=True))
    margin = 0.06 * np.ptp(ys) or 0.1
    limits = (xs.min() / 1.5, xs.max() * 1.15) if axes.get_xscale() == "log" else (0, None)
    axes.set(xlim=limits, ylim=(ys.min() - margin, ys.max() + margin))


def common_steps(condition: Condition, metric: str) -> tuple[np.ndarray, np.ndarray]:
    """The steps that every finished seed measured, and the values by seed and step."""
    series = [run.series(metric) for run in condition.finished.values()]
    steps = np.array(sorted(set.intersection(*(set(each.tolist()) for each, _ in series)) if series else []))
    return steps, np.array([values[np.isin(each, steps)] for each, values in series] if steps.size else [])


def plot(
    results: Results, wanted: Plot, side_by_side: Mapping[str, str] | None = None, close_up: bool = False
) -> Figure | None:
    """`side_by_side` has the title of each measure that gets a column of panels."""
    metrics, is_loss = side_by_side or {wanted.measure: ""}, wanted.measure == "loss"
    groups = style.panels(results, lambda x: _logs(x, wanted.measure) and (x.trains_what_it_measures or not is_loss))
    shown = [
        (", ".join(filter(None, [title, name])), lines, metric)
        for title, lines in groups.items()
        for metric, name in metrics.items()
    ]
    if not shown:
        return None
    measure = measures.find(results, wanted.measure)
    label = wanted.axis or (style.LOSS if is_loss else measure.axis or measure.label)
    close_up = close_up and len(shown) == 1
    figure, panels = style.canvas(len(shown) + close_up, sharey=not close_up)
    for axes, (title, lines, metric) in zip(panels, shown, strict=False):
        axes.set(title=title, xscale="linear" if wanted.log_x is False else "log")
        _draw(results, axes, lines, metric, wanted.against)
        for level in {untrained(results, line.condition, metric) for line in lines} - {None}:
            axes.axhline(level, color="#555555", linewidth=0.8, linestyle=":", label="control: untrained model")
    if close_up:
        _draw(results, panels[1], shown[0][1], wanted.measure, wanted.against)
        close_in(panels[1], from_share=1 / 4)
    for axes in panels:
        first_in_row = axes.get_subplotspec().is_first_col()
        axes.set(xlabel=_UNITS[wanted.against], ylabel=style.wrap(style.text(label), 28) if first_in_row else "")
        if axes.get_xscale() == "log":
            style.log_ticks(axes.xaxis)
        else:
            axes.xaxis.set_major_formatter(lambda value, _: style.number(value))
        if wanted.log_y:
            style.log_scale(axes)
        if is_loss:
            style.entropy_floor(axes, results)
    style.legend(figure, panels)
    return figure


def _logs(condition: Condition, metric: str) -> bool:
    return any(run.series(metric)[0].any() for run in condition.runs.values())


def _draw(results: Results, axes: Axes, lines: Sequence[Line], metric: str, unit: str) -> None:
    """A condition with no finished seed shows its unfinished runs, dotted."""
    unfinished, measure = [], measures.find(results, metric)
    for condition, label, look in lines:
        steps, values = common_steps(condition, metric)
        if steps.any():
            mean_line(axes, condition.spent(steps, unit), values, label, look, (measure.least, measure.most))
        else:
            unfinished += [(condition, run, label, look["color"]) for run in condition.runs.values()]
    low, high = axes.dataLim.intervaly
    for condition, run, label, colour in unfinished:
        steps, values = run.series(metric)
        if steps.any():
            x, label = condition.spent(steps, unit), f"{label} ({_STATES.get(run.state, 'unfinished')})"
            axes.plot(x[x > 0], values[x > 0], color=colour, label=label, linestyle=":", marker="x", markevery=[-1])
    # A run that diverged would press the others flat, so it widens the axis by half of its range on each side at most.
    if (room := (high - low) / 2) > 0:
        axes.dataLim.intervaly = np.clip(axes.dataLim.intervaly, low - room, high + room)
    axes.autoscale_view()


def _slowdowns(results: Results, condition: Condition) -> np.ndarray:
    """Rows of loss, estimate, low and high, from the first evaluation down to the loss of the table."""
    if not (found := measures.of(results, condition, "slowdown")).seeds:
        return np.empty(0)
    series = [side.finished[seed].series("loss") for side in found.conditions for seed in found.by_seed]
    levels = np.linspace(found.columns["loss"], min(losses[steps > 0][0] for steps, losses in series), _LEVELS)
    table = np.array([[level, *slowdown_at(level).of(results, condition).interval] for level in levels])
    return table[np.isfinite(table[:, 1])]
