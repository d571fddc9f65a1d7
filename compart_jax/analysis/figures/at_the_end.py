"""The cost and the phase map of finished runs. Points and cells are means over seeds."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from compart_jax.analysis import labels, measures, relations, transitions
from compart_jax.analysis.figures import style
from compart_jax.analysis.results import Results
from compart_jax.analysis.runs import Condition

_COST = "final loss − baseline's (nats)"


def cost(results: Results) -> Figure | None:
    table = measures.capacity_cost(results).dropna(subset="estimate")
    if table.empty:
        return None
    figure, (axes,) = style.canvas_of_rows(table.label.tolist())
    axes.axvline(0, color="black", linewidth=1)
    colours = [results.styled(results.find(name), "color") or style.look(0)["color"] for name in table.condition]
    axes.hlines(range(len(table)), table.low, table.high, color=colours)
    axes.scatter(table.estimate, range(len(table)), color=colours, zorder=3)
    style.hollow(axes, table.estimate, range(len(table)), table.low)
    axes.set_xlabel(_COST)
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
    height = 1.0 + 0.3 * len({each["compartments"] for each in finished})
    figure, panels = style.canvas(2 * len(maps), columns=2, size=(3.5, height))
    for index, (title, members) in enumerate(maps.items()):
        measure, raw = transitions.merging_measure(members)
        cosines = {each: measures.final_of(each, measure).estimate for each in members}
        costs = {each: measures.cost_of(each, results.baseline(each)).estimate for each in members}
        largest = max((abs(value) for value in costs.values() if np.isfinite(value)), default=0) or 1
        below = style.text(f"\n{style.wrap(title, 45)}" if title else "")
        _map(
            panels[2 * index],
            key,
            cosines,
            "RdBu_r",
            1,
            ("final cosine (raw, not centered)" if raw else "final centered cosine") + below,
        )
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
