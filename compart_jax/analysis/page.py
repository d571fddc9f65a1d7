"""The report's page: one HTML file with its figures inside."""

import base64
import dataclasses
import importlib.resources
import math
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2

import compart_jax
from compart_jax.analysis import caveats, facts, labels, relations, tables, transitions
from compart_jax.analysis.intervals import ONE_SEED
from compart_jax.analysis.results import Results
from compart_jax.facts import estimators
from compart_jax.sweeps import conditions, ledger

_CAPTIONS = {
    "curves": "Validation loss against steps. A continued run's steps come on top of those it started from.",
    "slowdown": "Steps to reach each loss, over the baseline's. A line ends where any seed stops reaching the loss.",
    "compute": "Validation loss against the FLOPs spent, which counts the larger head and any extra sequences.",
    "cost": "Capacity cost: final loss minus the baseline's, paired by seed.",
    "final_loss": "Final loss along each setting that varies. Bars are of each mean alone, not of paired differences.",
    "phase_map": "Where compartments merge. Cells are means over seeds; the tables give their intervals.",
    "cosine_by_layer": "The same cosine after each layer.",
    "cleq": "What one exposure to a fact in B is worth in A. The published estimator reads rates below 100% too high.",
    "cleq_by_setting": "CLeq along each setting that has three values or more.",
    "dose_response": "Multiple-choice accuracy on held-out wordings. Lines that coincide mean that B adds nothing.",
    "extraction": "Exact match by greedy decoding, by the formats in which a person was seen.",
}
_MEASURES = {
    "loss": ("Final loss", "{:z.3f}"),
    "cost": ("Capacity cost", "{:+z.3f}"),
    "recovered": ("Cost recovered", "{:z.0%}"),
    "slowdown": ("Slowdown", "{:.2f}×"),
    "cleq": ("CLeq, B → A", "{:z.1f}%"),
    "cleq_curve": ("CLeq by the curve", "{:z.1f}%"),
    "extraction": ("Extraction from biographies", "{:z.0%}"),
    "transition_step": ("Merges at step", "{:,.0f}"),
    "first_loss": ("Loss before training on", "{:.3f}"),
}
# Said once above a table, since they hold for whole columns.
_WARNINGS = {caveats.SCHEDULED: ("slowdown", "Slowdown"), caveats.SATURATED: ("cleq", "CLeq")}
_MAIN_MEASURES = ("loss", "cost", "recovered", "slowdown", "cleq", "cleq_curve")
_DOSES = ("optimizer.weight_decay", "vocab.shared_mass")
_STATED = ("model.size", "model.context", "data.vocab_size", "train.batch_size", "optimizer.learning_rate")


@dataclasses.dataclass(frozen=True)
class Section:
    """One experiment on one data set."""

    anchor: str
    results: Results
    images: Mapping[str, bytes]  # PNG, by the figure's name.
    on_several_data: bool


@dataclasses.dataclass(frozen=True)
class Simulated:
    anchor: str
    content: Mapping[str, Any]  # As its file has it.
    png: bytes


@dataclasses.dataclass(frozen=True)
class _Cell:
    value: str = ""
    interval: str = ""
    notes: Sequence[str] = ()


def render(title: str, results: Results, sections: Sequence[Section], simulated: Sequence[Simulated]) -> str:
    template = importlib.resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    runs = results.runs
    return environment.from_string(template).render(
        title=title,
        version=compart_jax.__version__,
        states=runs.state.value_counts().to_dict(),
        total=len(runs),
        failures=runs[runs.state == ledger.FAILED].to_dict("records"),
        left_out=results.left_out,
        threshold=transitions.THRESHOLD,
        sections=[_section(section) for section in sections],
        simulated=[{"anchor": s.anchor, "png": base64.b64encode(s.png).decode(), **s.content} for s in simulated],
    )


def _section(section: Section) -> dict[str, Any]:
    results = section.results
    ((experiment, design),) = results.designs.items()
    name, _, scale = experiment.rpartition(":")
    rows = tables.summary(results).to_dict("records")
    forms = _forms(results)
    captions = {
        name: each.caption or f"{each.label} against steps." for name, each in results.measures.items()
    } | _CAPTIONS
    shown = [key for key in forms if any(_is_shown(row, key) for row in rows)]
    first, varying = results.conditions[0], labels.varying_keys(results.conditions)
    return {
        "anchor": section.anchor,
        "name": name,
        "scale": scale,
        "question": design.question,
        "on_several_data": section.on_several_data,
        "settings": {key: labels.show(first[key]) for key in (*_STATED, conditions.DATA) if key not in varying},
        "compartment_zero": any(each["data.sources"] for each in results.conditions),
        "one_seed": any(row["finished"] == 1 for row in rows),
        "warnings": [
            f"{heading}: {note}."
            for note, (key, heading) in _WARNINGS.items()
            if any(note in str(row.get(f"{key}_note")) for row in rows)
        ],
        "headings": [forms[key][0] for key in shown],
        "rows": [
            {"label": row["label"], "seeds": f"{row['finished']} of {row['planned']}", "spent": _spent(row)}
            | {"cells": [_measured(row, key, forms[key][1]) for key in shown]}
            for row in rows
        ],
        "doses": [
            {"key": key, "label": row["label"], "cell": _cell(row, "{:.3g}", _enclosure(row["below"], row["above"]))}
            for key in (*relations.doses(results.catalog), *_DOSES)
            if key in varying
            for row in transitions.transition(results, key).to_dict("records")
        ],
        "directions": _directions(results),
        "cited": design.cited,
        "paper": [
            row | {"heading": forms[row["measure"]][0], "cell": _cell(row, forms[row["measure"]][1])}
            for row in tables.beside_paper(results).to_dict("records")
            if row["measure"] in forms
        ],
        "figures": [
            {"file": f"{section.anchor}-{key}", "caption": captions[key], "png": base64.b64encode(png).decode()}
            for key, png in section.images.items()
        ],
        "runs": [
            row | {"step": "" if _is_absent(row["step"]) else f"{row['step']:,}"}
            for row in results.runs.to_dict("records")
        ],
    }


def _forms(results: Results) -> dict[str, tuple[str, str]]:
    """The heading and the format of each column, in order."""
    of_metrics = {name: (each.label, each.form) for name, each in results.measures.items() if name not in _MEASURES}
    last = ("transition_step", "first_loss")
    return {key: _MEASURES[key] for key in _MEASURES if key not in last} | of_metrics | _MEASURES


def _directions(results: Results) -> list[dict[str, Any]]:
    """CLeq in each direction by both estimators, each beside its paired difference from the control."""
    rows: dict[tuple[str, str], dict[str, Any]] = {}
    for method in estimators.METHODS:
        gains = {
            (row["label"], row["direction"]): row for row in facts.cleq_difference(results, method).to_dict("records")
        }
        for row in facts.cleq(results, method).to_dict("records"):
            key = row["label"], row["direction"]
            gain = _cell(gains[key], "{:+z.1f}", [f"against {gains[key]['control']}"]) if key in gains else _Cell()
            entry = rows.setdefault(key, {"label": key[0], "direction": key[1].replace("->", " → "), "cells": []})
            entry["cells"] += [_cell(row, _MEASURES["cleq"][1]), gain]
    return list(rows.values())


def _is_shown(row: Mapping[Any, Any], key: str) -> bool:
    """The main measures also show why they are undefined. The others need a value somewhere to get a column."""
    return not _is_absent(row.get(f"{key}_seeds" if key in _MAIN_MEASURES else key))


def _measured(row: Mapping[Any, Any], key: str, form: str) -> _Cell:
    if _is_absent(row[f"{key}_seeds"]):
        return _Cell(notes=["baseline"] if key == "cost" else [])
    if row[f"{key}_note"] == "not measured" or (key != "loss" and not row["finished"]):
        return _Cell()
    estimate = {"estimate": row[key]} | {part: row[f"{key}_{part}"] for part in ("low", "high", "seeds", "note")}
    details = []
    if key == "cost":
        details = [f"against {row['cost_baseline']}"]
    elif key == "recovered":
        details = [f"of that of {row['recovered_control']}"]
    elif key == "slowdown":
        details = [f"at loss {row['slowdown_loss']:g}", f"{row['slowdown_flops_ratio']:.2f}× in FLOPs"]
    elif key == "transition_step":
        details = _enclosure(row["transition_step_below"], row["transition_step_above"])
    if 1 < estimate["seeds"] < row["finished"]:
        details.append(f"{estimate['seeds']:.0f} paired seeds")
    return _cell(estimate, form, details)


def _cell(row: Mapping[Any, Any], form: str, details: Sequence[str] = ()) -> _Cell:
    notes = [note for note in row["note"].split("; ") if note and note not in (ONE_SEED, *_WARNINGS)]
    if math.isnan(row["estimate"]):
        return _Cell("undefined", notes=notes)
    bounds = f"{form.format(row['low'])} to {form.format(row['high'])}"
    return _Cell(form.format(row["estimate"]), "no interval" if math.isnan(row["low"]) else bounds, [*details, *notes])


def _enclosure(below: float, above: float) -> list[str]:
    return [f"measured at {below:,g} and {above:,g}"]


def _spent(row: Mapping[Any, Any]) -> _Cell:
    if math.isnan(row["flops"]):
        return _Cell(f"{row['steps']:,} steps")
    share = row["text_tokens"] / row["tokens"] if row["tokens"] else 1
    return _Cell(f"{row['steps']:,} steps", f"{row['flops']:.2e} FLOPs", [f"{share:.0%} new text"] if share < 1 else [])


def _is_absent(value: Any) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))
