"""Fills in the tables and draws the figures of the docs, from the records in this folder.

  python results/write_docs.py

A table stands between `<!-- FOLDER EXPERIMENT TABLE -->` and `<!-- end -->`. Claims are those of the experiment's file.
`<!-- FOLDER EXPERIMENT TABLE without Seeds, Rule -->` leaves out those columns.
`<!-- measures NAME,NAME of EXPERIMENT in FOLDER,FOLDER -->` sets those measures of several folders in one table.
`<!-- curves GRID,GRID of EXPERIMENT in FOLDER -->` gives CLeq along each grid's one axis.
"""

import collections
import functools
import math
import pathlib
import re
from collections.abc import Iterable

from matplotlib.figure import Figure

from compart_jax import analysis
from compart_jax.analysis import figures, measures

HERE = pathlib.Path(__file__).parent
DOCS = HERE.parent / "docs"
FIGURES = {
    "tour.png": ("toy", "tour", "curves"),
    "phase_map.png": ("toy", "translation", "phase_map"),
    "cure.png": ("cure", "cure", "cleq"),
    "ladder.png": ("toy_facts", "ladder", "ladder"),
    "soft_mapping.png": ("facts", "soft_mapping", "cleq_by_setting"),
}
_TABLE = re.compile(r"(<!-- (\w+) (\w+) (\w+)(?: without ([^\n]+))? -->\n).*?(<!-- end -->)", re.DOTALL)
_MEASURES = re.compile(r"(<!-- measures (\S+) of (\w+) in (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)
_CURVES = re.compile(r"(<!-- curves (\S+) of (\w+) in (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


@functools.cache
def results_of(folder: str, experiment: str) -> analysis.Results:
    return _load(folder).presented_as(experiment).select(experiment)


@functools.cache
def _load(folder: str) -> analysis.Results:
    return analysis.load(HERE / folder)


def figure(folder: str, experiment: str, name: str) -> Figure | None:
    """Of the runs on the experiment's first corpus, unless any may share it."""
    results = results_of(folder, experiment)
    return analysis.figure(results if figures.suits_any_data(results, name) else results.by_data()[0], name)


def _without(table: str, headings: list[str]) -> str:
    """A Markdown table less some columns and the footnotes that only they use."""
    grid, _, footnotes = table.strip().partition("\n\n")
    rows = [line[2:-2].split(" | ") for line in grid.splitlines()]
    columns = [column for column in zip(*rows, strict=True) if column[0].partition("<sup>")[0] not in headings]
    grid = _markdown(zip(*columns, strict=True))
    letters = ",".join(re.findall(r"<sup>(.+?)</sup>", grid)).split(",")
    used = [note for note in re.split(r" (?=<sup>)", footnotes) if note[5:].partition("<")[0] in filter(None, letters)]
    return grid + (f"\n{' '.join(used)}\n" if used else "")


def _measures_table(found: re.Match) -> str:
    opening, names, experiment, folders, closing = found.groups()
    by_folder = {folder: results_of(folder, experiment) for folder in folders.split(",")}
    shown = {name: measures.find(next(iter(by_folder.values())), name) for name in names.split(",")}
    rows = [["Condition", "Seeds", *(each.label for each in shown.values())], [":--", *["--:"] * (1 + len(shown))]]
    for folder, results in by_folder.items():
        for condition in results.conditions:
            estimates = [(each.form, measures.of(results, condition, name)) for name, each in shown.items()]
            cells = ["{} ({} to {})".format(*map(form.format, x.interval)) if x.seeds else "" for form, x in estimates]
            cells = [cell.replace("-", "−") for cell in cells]
            label = f"{folder.title()}, " * (len(by_folder) > 1) + results.labels[condition.name]
            rows += [[label, str(len(condition.finished)), *cells]] * any(cells)
    return f"{opening}\n{_markdown(rows)}\n{closing}"


def _curves_table(found: re.Match) -> str:
    opening, names, experiment, folder, closing = found.groups()
    results, cells = results_of(folder, experiment), collections.defaultdict(dict)
    (design,) = results.designs.values()
    axes = {grid.name: grid.axes for grid in design.experiment.grids}
    for name in names.split(","):
        (key,) = axes[name]
        for condition in design.matching({"grid": name}, results.conditions):
            mean, _, high = measures.of(results, condition, "cleq_mean").interval
            cell = "undefined" if math.isnan(mean) else f"{mean:z.0f} ± {high - mean:.1f}".replace("-", "−")
            cells[name][condition[key]] = f"{cell} ({len(condition.finished)})"
    settings = sorted({setting for own in cells.values() for setting in own})
    rows = [["Grid", *(f"{each:g}" for each in settings)], [":--", *["--:"] * len(settings)]]
    rows += [[f"`{name}`", *(own.get(each, "") for each in settings)] for name, own in cells.items()]
    return f"{opening}\n{_markdown(rows)}\n{closing}"


def _markdown(rows: Iterable[Iterable[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def filled(page: str) -> str:
    def table(found: re.Match) -> str:
        opening, folder, experiment, name, columns, closing = found.groups()
        _, _, without_caption = analysis.table(results_of(folder, experiment), name).partition("\n\n")
        return f"{opening}\n{_without(without_caption, (columns or '').split(', '))}\n{closing}"

    return _CURVES.sub(_curves_table, _MEASURES.sub(_measures_table, _TABLE.sub(table, page)))


if __name__ == "__main__":
    for path in DOCS.glob("*.md"):
        path.write_text(filled(path.read_text(encoding="utf-8")), encoding="utf-8")
    for file, (folder, experiment, name) in FIGURES.items():
        figure(folder, experiment, name).savefig(DOCS / "figures" / file, dpi=150)
