"""Figures of finished runs. Points are means over seeds, and bars are their intervals."""

import numbers
from collections.abc import Callable, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from compart_jax.analysis import labels, measures, relations
from compart_jax.analysis.figures import style
from compart_jax.analysis.results import Results
from compart_jax.analysis.runs import Condition

_COST = "final loss − baseline's (nats)"


def cost(results: Results) -> Figure | None:
    table = measures.capacity_cost(results).dropna(subset="estimate")
    if table.empty:
        return None
    longest = table.label.str.len().max()
    figure, (axes,) = style.canvas(1, size=(3.8 + 0.07 * longest, 0.5 + 0.26 * len(table)))
    axes.axvline(0, color="black", linewidth=1)
    rows = np.arange(len(table))
    axes.hlines(rows, table.low, table.high, color=style.look(0)["color"])
    axes.plot(table.estimate, rows, "o", color=style.look(0)["color"])
    axes.set(yticks=rows, yticklabels=table.label.map(style.text), ylim=(len(table) - 0.5, -0.5), xlabel=_COST)
    return figure


def final_loss(results: Results) -> Figure | None:
    """A panel for each key that varies, with a line through each group that differs in that key alone."""
    groups = {key: lines for key in labels.varying_keys(results.conditions) if (lines := _lines_along(results, key))}
    if not groups:
        return None
    figure, panels = style.canvas(len(groups), sharey=True)
    entries = max(map(len, groups.values()))
    figure.set_figheight(figure.get_figheight() + 0.17 * entries * panels[0].get_gridspec().nrows)
    for axes, (key, lines) in zip(panels, groups.items(), strict=True):
        place = _lay_out(axes, key, [each for line in lines for each in line])
        names = labels.labels(results.conditions, omit=[key])
        for index, line in enumerate(lines):
            x = [place(each) for each in line]
            mean, low, high = np.array([measures.final_of(each, "loss")[:3] for each in line]).T
            label = style.text(names[line[-1].name] or "plain")
            axes.plot(x, mean, marker="o", label=label, **style.look(index))
            axes.vlines(x, low, high, color=style.look(index)["color"], linewidth=1)
        axes.set(xlabel=style.text(labels.axis(key, results.catalog)), ylabel=f"final {style.LOSS}")
        if len(lines) > 1 or names[lines[0][-1].name]:
            axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2))
    return figure


def phase_map(results: Results) -> Figure | None:
    """Cosine and cost over c and an intervention's strength, or over c and the decay where that is fixed."""
    finished = [each for each in results.conditions if each["compartments"] > 1 and each.finished]
    varying = labels.varying_keys(finished)
    key = next((key for key in (*relations.doses(results.catalog), "optimizer.weight_decay") if key in varying), None)
    if key is None:
        return None
    # Conditions that differ in anything else never share a map.
    rest = labels.labels(finished, omit=["compartments", key])
    maps: dict[str, list[Condition]] = {}
    for family in relations.families(finished, key):
        maps.setdefault(rest[family[-1].name], []).extend(family)
    if not maps:
        return None
    height = 1.3 + 0.38 * len({each["compartments"] for each in finished})
    figure, panels = style.canvas(2 * len(maps), columns=2, size=(4, height))
    for index, (title, members) in enumerate(maps.items()):
        cosines = {each: measures.final_of(each, "cosine").estimate for each in members}
        costs = {each: measures.cost_of(each, results.baseline(each)).estimate for each in members}
        largest = max((abs(value) for value in costs.values() if np.isfinite(value)), default=0) or 1
        below = style.text(f"\n{title}" if title else "")
        _map(panels[2 * index], key, cosines, "RdBu_r", 1, "final cosine between compartments" + below)
        _map(panels[2 * index + 1], key, costs, "PuOr_r", largest, _COST + below)
    return figure


def _map(axes: Axes, key: str, values: dict[Condition, float], colours: str, limit: float, title: str) -> None:
    counts, doses = (sorted({each[name] for each in values}) for name in ("compartments", key))
    catalog = next(iter(values)).catalog
    cells = np.full((len(counts), len(doses)), np.nan)
    for condition, value in values.items():
        cells[counts.index(condition["compartments"]), doses.index(condition[key])] = value
    axes.grid(False)
    axes.imshow(cells, cmap=colours, vmin=-limit, vmax=limit, origin="lower", aspect="auto")
    for (row, column), value in np.ndenumerate(cells):
        colour = "white" if abs(value) > 0.6 * limit else "black"
        axes.text(column, row, "–" if np.isnan(value) else f"{value:z.2f}", ha="center", va="center", color=colour)
    axes.set(
        xticks=range(len(doses)),
        xticklabels=list(map(labels.show, doses)),
        xlabel=style.text(labels.axis(key, catalog)),
        title=title,
    )
    axes.set(yticks=range(len(counts)), yticklabels=counts, ylabel=labels.axis("compartments", catalog))


def _lines_along(results: Results, key: str) -> list[list[Condition]]:
    values = [each[key] for each in results.conditions if each[key] is not None]
    if key != "model.size" and not all(isinstance(v, numbers.Real) and not isinstance(v, bool) for v in values):
        return []
    lines = relations.families([each for each in results.conditions if each.finished], key)
    if key == "compartments":
        # At c = 1 an intervention between compartments is the baseline, so each line starts there.
        bases = [results.baseline(line[0]) for line in lines]
        lines = [
            [base, *line] if base and base.finished and base[key] < line[0][key] else line
            for base, line in zip(bases, lines, strict=True)
        ]
        if len({each[key] for line in lines for each in line}) < 3:
            lines = lines if labels.varying_keys(results.conditions) == [key] else []
    return [line for line in lines if len(line) > 1]


def _lay_out(axes: Axes, key: str, members: Sequence[Condition]) -> Callable[[Condition], float]:
    """Sets the ticks. Values of very different magnitude, with 0 among them perhaps, are spaced evenly."""
    values = list(dict.fromkeys(each[key] for each in sorted(members, key=lambda each: relations.rank(each, key))))
    positive = [] if key == "model.size" else [value for value in values if value > 0]
    if key == "compartments":
        positions = np.log2(values).tolist()
    else:
        positions = values if positive and max(positive) <= 10 * min(positive) else list(range(len(values)))
    axes.set(xticks=positions, xticklabels=list(map(labels.show, values)))
    return lambda condition: positions[values.index(condition[key])]
