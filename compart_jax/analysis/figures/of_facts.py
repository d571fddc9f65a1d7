"""Figures of what runs know about their facts, and of simulated studies."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from compart_jax.analysis import facts, labels, relations
from compart_jax.analysis.figures import style
from compart_jax.analysis.results import Results
from compart_jax.facts import biographies, estimators

_METHODS = {estimators.LINEAR: "linear, as published", estimators.CURVE: "fitted curve"}
_CLEQ = "CLeq, B → A (%)"
_FORMATS = {"biography": "asked as a biography", "qa": "asked as Q&A"}


def dose_response(results: Results) -> Figure | None:
    """Accuracy in the first language against its dose there, with a line for each dose in the second."""
    table = facts.accuracy(results)
    table = table[(table.language == "A") & table.doses.map(lambda doses: not any(doses[2:])).astype(bool)]
    if table.empty:
        return None
    table = table.assign(native=table.doses.str[0], other=table.doses.str[1].fillna(0))
    natives, others = sorted(set(table.native)), sorted(set(table.other))
    figure, panels = style.canvas(table.label.nunique(), size=(2.8, 1.9), sharey=True)
    for axes, (label, own) in zip(panels, table.groupby("label", sort=False), strict=True):
        for other, line in own.groupby("other"):
            x, look = [natives.index(dose) for dose in line.native], style.look(others.index(other))
            axes.plot(
                x,
                line.estimate,
                marker=style.MARKERS[others.index(other) % len(style.MARKERS)],
                label=f"dose in B: {other:g}",
                **look,
            )
            axes.vlines(x, line.low.clip(lower=0), line.high.clip(upper=1), color=look["color"], linewidth=1)
        axes.set(xticks=range(len(natives)), xticklabels=natives, xlabel="dose in A", ylabel="accuracy in A")
        axes.set(title=style.text(str(label)), ylim=(-0.03, 1.03))
    style.titles_fit(figure)
    style.legend(figure, panels)
    return figure


def cleq(results: Results) -> Figure | None:
    tables = [facts.cleq(results, method).query("direction == @facts.MAIN_DIRECTION") for method in _METHODS]
    names = tables[0].label.tolist()
    if not names:
        return None
    figure, (axes,) = style.canvas_of_rows(names, points=len(_METHODS))
    for limit in (0, 100):
        axes.axvline(limit, color="black", linewidth=1)
    for index, (table, method) in enumerate(zip(tables, _METHODS.values(), strict=True)):
        rows, colour = np.arange(len(names)) + 0.3 * index - 0.15, style.look(index)["color"]
        style.points(axes, rows, table, index, method)
        for row in rows[table.estimate.isna()]:
            axes.text(50, row, "undefined", color=colour, fontsize=7, ha="center", va="center")
    axes.set_xlabel(_CLEQ)
    style.legend(figure, [axes])
    return figure


def cleq_by_setting(results: Results) -> Figure | None:
    """CLeq along each intervention's strength and the quality of the dictionary, by each estimator."""
    finished = [each for each in results.conditions if each.finished and each["facts.source"]]
    keys = (*relations.doses(results.catalog), "word_translation.quality")
    along = {key: [line for line in relations.families(finished, key) if len(line) > 2] for key in keys}
    shown = [(key, method) for key in along if along[key] for method in _METHODS]
    if not shown:
        return None
    figure, panels = style.canvas(len(shown), columns=2, sharey=True)
    for axes, (key, method) in zip(panels, shown, strict=True):
        for line, look in zip(along[key], style.looks_of_lines(results, along[key]), strict=True):
            x = [each[key] for each in line]
            mean, low, high = np.array([facts.cleq_of(each, facts.MAIN_DIRECTION, method)[:3] for each in line]).T
            axes.plot(x, mean, marker="o", label=style.text(results.label_of_line(line, key)), **look)
            axes.vlines(x, low, high, color=look["color"], linewidth=1)
        axes.set(xlabel=style.text(labels.axis(key, results.catalog)), ylabel=_CLEQ, title=_METHODS[method])
    style.legend(figure, panels)
    return figure


def extraction(results: Results) -> Figure | None:
    table = facts.extraction(results)
    if table.empty:
        return None
    names = list(dict.fromkeys(table.label))
    figure, panels = style.canvas_of_rows(names, len(_FORMATS), points=len(biographies.POPULATIONS))
    for axes, (asked, title) in zip(panels, _FORMATS.items(), strict=True):
        for index, seen in enumerate(biographies.POPULATIONS):
            own = table[(table.asked == asked) & (table.seen == seen)]
            rows = np.array([names.index(label) for label in own.label]) + 0.2 * index - 0.3
            style.points(axes, rows, own.assign(low=own.low.clip(lower=0), high=own.high.clip(upper=1)), index, seen)
        axes.set(title=title, xlabel="right answers", xlim=(-0.04, 1.04))
    style.legend(figure, panels)
    return figure


def simulation(table: pd.DataFrame) -> Figure:
    """Each estimator's mean and standard deviation against the true rate, in a panel for each true curve."""
    table = table.astype({"mean": float, "deviation": float})
    curves = table.groupby(["shape", "knee"], sort=False)
    figure, panels = style.canvas(len(curves), size=(3.0, 2.7), sharey=True)
    for axes, (_, own) in zip(panels, curves, strict=True):
        axes.axline((0, 0), slope=1, color="black", linewidth=1, label="the truth")
        for index, (method, name) in enumerate(_METHODS.items()):
            line = own[own.method == method]
            axes.errorbar(line.rate, line["mean"], line.deviation, marker="o", label=name, **style.look(index))
        title = f"{own['shape'].iloc[0]}, knee {own.knee.iloc[0]:g}"
        axes.set(title=title, xlabel="true rate (%)", ylabel="estimate (%)")
    style.legend(figure, panels)
    return figure
