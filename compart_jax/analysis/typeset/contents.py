"""What each table of a report holds."""

import collections
import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pandas as pd

from compart_jax.analysis import estimates, facts, labels, languages, measures, relations, summaries, transitions
from compart_jax.analysis.claims import verdicts
from compart_jax.analysis.intervals import ONE_SEED
from compart_jax.analysis.results import Results
from compart_jax.analysis.typeset.cells import BASELINE, UNDEFINED, Cell, PrintedTable
from compart_jax.facts import estimators

Row = Mapping[Any, Any]

_INTERVALS = "Means over seeds, with 95% intervals."
_NO_INTERVALS = "Each value is from one seed, so it has no interval."
_MAIN = ("loss", "cost", "recovered", "slowdown", "cleq", "cleq_curve", "extraction")
_DOSES = ("optimizer.weight_decay", "vocab.shared_mass")
_OF_LANGUAGES = {
    "loss": estimates.FORMS["loss"],
    "bits_per_byte": ("Bits a byte", "{:.3f}"),
    "cost_equal_tokens": ("Cost at equal tokens", "{:+z.3f}"),
    "cost_equal_flops": ("Cost at equal FLOPs", "{:+z.3f}"),
    "slowdown_tokens": ("Slowdown in its tokens", "{:.2f}×"),
    "slowdown_flops": ("Slowdown in FLOPs", "{:.2f}×"),
}
_RANKC_GROUPS = {
    "all": "All facts",
    "seen_in_both": "Seen in both",
    "seen_in_one": "Seen in one",
    "unseen": "Control: never seen",
    "chance": "Control: chance",
}


def all_of(results: Results) -> list[PrintedTable]:
    return [table for name in TABLES if (table := build(results, name)).rows]


def build(results: Results, name: str) -> PrintedTable:
    """A table in which nothing has an interval says so once."""
    table = TABLES[name](results)
    cells = [cell for row in table.rows for cell in row]
    if any(cell.interval for cell in cells) or not any(cell.one_seed for cell in cells):
        return table
    rows = [[dataclasses.replace(cell, one_seed=False) for cell in row] for row in table.rows]
    caption = (
        table.caption.replace(_INTERVALS, _NO_INTERVALS)
        if _INTERVALS in table.caption
        else f"{table.caption} {_NO_INTERVALS}"
    )
    return dataclasses.replace(table, rows=rows, caption=caption)


def _verdicts(results: Results) -> PrintedTable:
    rows, last = [], None
    for row in verdicts(results).to_dict("records"):
        heading, form = estimates.form(results, row["measure"])
        # A difference of two shares or rates is shown with its sign, and a bound without trailing zeros.
        form = form.replace("{:z", "{:+z") if row["minus"] else form
        unit, scale = form.rpartition("}")[2], 1
        if form.endswith("%}"):
            unit, scale = "%", 100
        bounds = [f"{side} {row[side] * scale:g}{unit}" for side in ("above", "below") if not math.isnan(row[side])]
        rule = f"{heading}{', difference' if row['minus'] else ''}: {' and '.join(bounds)}".replace(" -", " −")
        subject = row["label"] + (f" minus {row['minus']}" if row["minus"] else "")
        texts = "" if row["claim"] == last else row["claim"], row["verdict"], subject, rule
        rows.append([*map(Cell, texts), _cell(row, form)])
        last = row["claim"]
    caption = (
        "A claim shows if the whole 95% interval over seeds meets its rule, and does not show if none of it does. "
        "Otherwise, and with one seed, it is undecided."
    )
    return PrintedTable("verdicts", "Verdicts", caption, ["Claim", "Verdict", "Condition", "Rule", "Measured"], rows, 4)


def _results(results: Results) -> PrintedTable:
    """A column that is undefined only for want of a baseline or a control says nothing, and is left out."""
    frames = estimates.frames(results)
    shown = [key for key in _MAIN if key in frames and (key == "loss" or _says_something(frames[key]))]
    columns = {estimates.FORMS[key][0]: _column(results, key) for key in shown}
    if "cost" in shown:
        for each in results.conditions:
            if any(results.baseline(other) is each for other in results.conditions if other is not each):
                columns[estimates.FORMS["cost"][0]].setdefault(each.name, Cell(BASELINE))
    if "slowdown" in shown:
        ratios = frames["slowdown"].dropna(subset="flops_ratio").set_index("condition").flops_ratio
        in_flops = {name: Cell(f"{ratio:.2f}×") for name, ratio in ratios.items()}
        ordered = list(columns.items())
        ordered.insert(shown.index("slowdown") + 1, ("Slowdown in FLOPs", in_flops))
        columns = {heading: column for heading, column in ordered if column}
    seeds = {each.name: Cell(f"{len(each.finished)} of {len(each.runs)}") for each in results.conditions}
    caption = f"{_INTERVALS} Losses and costs are in nats a token."
    return _by_condition(results, "results", "Results", caption, {"Seeds": seeds} | columns)


def _measures(results: Results) -> PrintedTable:
    keys = [key for key in (*results.measures, "transition_step") if key not in (*_MAIN, "rankc")]
    shown = [key for key in keys if estimates.frames(results)[key].estimate.notna().any()]
    columns = {estimates.form(results, key)[0]: _column(results, key) for key in shown}
    return _by_condition(results, "measures", "Other measures at the last step", _INTERVALS, columns)


def _languages(results: Results) -> PrintedTable:
    by_row: dict[tuple[str, str], dict[str, Cell]] = collections.defaultdict(dict)
    table = languages.by_language(results)
    shown = [key for key in _OF_LANGUAGES if _says_something(table[table.measure == key])]
    several_alone = (table[table.alone != ""].groupby("language").alone.nunique() > 1).any()
    for row in table[table.measure.isin(shown)].to_dict("records"):
        unit, details = row["measure"].rpartition("_")[2], []
        if row["measure"].startswith("cost"):
            details = [f"at {row['at']:.3g} {'FLOPs' if unit == 'flops' else unit}"]
            details += [f"against {row['alone']}"] if several_alone else []
        elif row["measure"].startswith("slowdown"):
            details = [f"at loss {row['at']:g}"]
        by_row[row["language"], row["label"]][row["measure"]] = _cell(row, _OF_LANGUAGES[row["measure"]][1], details)
    rows = [[*map(Cell, names), *(cells.get(key, Cell()) for key in shown)] for names, cells in by_row.items()]
    caption = (
        f"{_INTERVALS} Costs, in nats a token, and slowdowns are against that language trained alone. A language's "
        "tokens are counted by data.weights, whatever an intervention adds or replaces."
    )
    headings = ["Language", "Condition", *(_OF_LANGUAGES[key][0] for key in shown)]
    # Beside noise there is one language, whose loss the results give already.
    return PrintedTable(
        "languages", "Each language", caption, headings, rows if table.language.nunique() > 1 else [], 2
    )


def _cleq(results: Results) -> PrintedTable:
    """In each direction by both estimators, each beside its paired difference from the control."""
    rows: dict[tuple[str, str], list[Cell]] = {}
    for method in estimators.METHODS:
        gains = {
            (row["label"], row["direction"]): row for row in facts.cleq_difference(results, method).to_dict("records")
        }
        for row in facts.cleq(results, method).to_dict("records"):
            key = row["label"], row["direction"]
            gain = _cell(gains[key], "{:+z.1f}", [f"against {gains[key]['control']}"]) if key in gains else Cell()
            cells = rows.setdefault(key, [Cell(key[0]), Cell(key[1].replace("->", " → "))])
            cells += [_cell(row, estimates.FORMS["cleq"][1]), gain]
    headings = ["Condition", "Direction", "Linear, as published", "Difference", "By the curve", "Difference"]
    return PrintedTable("cleq", "CLeq in each direction", _INTERVALS, headings, list(rows.values()), 2)


def _rankc(results: Results) -> PrintedTable:
    rows = []
    for names, own in facts.rankc(results).groupby(["label", "pair"], sort=False):
        cells = {row["group"]: _cell(row, estimates.FORMS["rankc"][1]) for row in own.to_dict("records")}
        rows.append([*(Cell(str(name)) for name in names), *(cells.get(group, Cell()) for group in _RANKC_GROUPS)])
    caption = f"How alike a question's options are ranked in two languages, right or wrong, from 0 to 1. {_INTERVALS}"
    headings = ["Condition", "Languages", *_RANKC_GROUPS.values()]
    return PrintedTable("rankc", "Consistency between languages (RankC)", caption, headings, rows, 2)


def _transitions(results: Results) -> PrintedTable:
    varying = labels.varying_keys(results.conditions)
    rows = [
        [Cell(row["label"] or "all"), Cell(key), _cell(row, "{:.3g}", _enclosure(row))]
        for key in (*relations.doses(results.catalog), *_DOSES)
        if key in varying
        for row in transitions.transition(results, key).to_dict("records")
    ]
    caption = f"The value from which the final centered cosine stays at {transitions.THRESHOLD} or above. {_INTERVALS}"
    return PrintedTable(
        "transitions", "Where compartments merge", caption, ["Conditions", "Along", "Transition"], rows, 2
    )


def _paper(results: Results) -> PrintedTable:
    rows = []
    for row in summaries.beside_paper(results).to_dict("records"):
        heading, form = estimates.form(results, row["measure"])
        rows.append(
            [
                Cell(row["label"]),
                Cell(heading),
                Cell(f"≈ {row['paper']}", notes=[row["paper_setting"]]),
                _cell(row, form),
            ]
        )
    experiment, design = next(iter(results.designs.items()))
    scale = experiment.rpartition(":")[2]
    caption = f"Their values are those of {design.cited}: one seed, with their own data, tokenizer and scale."
    caption += (
        "" if scale == "paper" else " That is another scale than this one, so compare the pattern and not the losses."
    )
    headings = ["Condition", "Measure", "Theirs, at paper scale", f"Ours, at {scale} scale"]
    return PrintedTable("paper", "Beside the paper", caption, headings, rows, 2)


def _budget(results: Results) -> PrintedTable:
    rows = []
    for row in summaries.summary(results).to_dict("records"):
        share = row["text_tokens"] / row["tokens"] if row["tokens"] > 0 else 1
        counts = ["" if math.isnan(row[key]) else f"{row[key]:,.0f}" for key in ("parameters", "steps", "tokens")]
        tokens = Cell(counts.pop(), notes=[f"{share:.0%} new text"] if share < 1 else [])
        flops = Cell("" if math.isnan(row["flops"]) else f"{row['flops']:.2e}")
        rows.append([Cell(row["label"]), *map(Cell, counts), tokens, flops])
    caption = "Of one run, with those of any run that it starts from."
    return PrintedTable(
        "budget", "Size and training budget", caption, ["Condition", "Parameters", "Steps", "Tokens", "FLOPs"], rows
    )


TABLES: dict[str, Callable[[Results], PrintedTable]] = {
    "verdicts": _verdicts,
    "results": _results,
    "measures": _measures,
    "languages": _languages,
    "cleq": _cleq,
    "rankc": _rankc,
    "transitions": _transitions,
    "paper": _paper,
    "budget": _budget,
}


def _by_condition(
    results: Results, name: str, title: str, caption: str, columns: Mapping[str, Mapping[Any, Cell]]
) -> PrintedTable:
    rows = [
        [Cell(results.labels[each.name]), *(column.get(each.name, Cell()) for column in columns.values())]
        for each in results.conditions
        if any(each.name in column for column in columns.values())
    ]
    return PrintedTable(name, title, caption, ["Condition", *columns], rows)


def _says_something(frame: pd.DataFrame) -> bool:
    return any(not note.startswith((measures.NO_BASELINE, languages.NOT_ALONE, "not measured")) for note in frame.note)


def _column(results: Results, key: str) -> dict[str, Cell]:
    """By condition. One with no finished run says so once, under its loss."""
    finished, cells = {each.name: len(each.finished) for each in results.conditions}, {}
    for row in estimates.frames(results)[key].to_dict("records"):
        if row["note"].startswith("not measured") or (key != "loss" and not finished[row["condition"]]):
            continue
        details = []
        if key == "cost":
            details = [f"against {row['baseline']}"]
        elif key == "recovered":
            details = [f"of the cost of {row['control']}"]
        elif key == "slowdown":
            details = [f"at loss {row['loss']:g}"]
        elif key == "transition_step":
            details = _enclosure(row)
        elif (level := estimates.untrained(results, results.find(row["condition"]), key)) is not None:
            details = [f"untrained {estimates.form(results, key)[1].format(level)}"]
        if 1 < row["seeds"] < finished[row["condition"]]:
            details.append(f"{row['seeds']} paired seeds")
        cells[row["condition"]] = _cell(row, estimates.form(results, key)[1], details)
    return cells


def _cell(row: Row, form: str, details: Sequence[str] = ()) -> Cell:
    notes = [note for note in row["note"].split("; ") if note and note != ONE_SEED]
    if math.isnan(row["estimate"]):
        return Cell(UNDEFINED, notes=notes)
    value, low, high = (form.format(row[key]).replace("-", "−") for key in ("estimate", "low", "high"))
    one_seed = math.isnan(row["low"])
    return Cell(value, "" if one_seed else f"{low} to {high}", [*details, *notes], one_seed)


def _enclosure(row: Row) -> list[str]:
    return [f"measured at {row['below']:,g} and {row['above']:,g}"]
