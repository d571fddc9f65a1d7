"""The measures of the ladder's experiments, on made-up summaries."""

import dataclasses
import itertools

import pytest

from compart_jax.analysis import figures, measures, relations
from compart_jax.analysis.results import Design, Results
from compart_jax.analysis.runs import Run
from compart_jax.sweeps import sweep_folder
from compart_jax.sweeps.experiment import load_experiment
from tests.analysis.made_up import condition_of


def condition(name, settings, summary):
    runs = {0: Run(name, 0, sweep_folder.FINISHED, summary=summary)}
    return condition_of(name, {"compartments": 2, "facts.source": "toy"} | settings, runs)


def rate(estimate):
    return {"estimate": estimate, "low": estimate - 1, "high": estimate + 1}


def of_last(conditions, name):
    return measures.of(Results(conditions, {"any:toy": Design()}, {}), conditions[-1], name)


def along_shares(rates):
    return [condition(f"c{x}", {"soft_mapping.share": x}, {"cleq_mean": rate(y)}) for x, y in rates.items()]


@pytest.mark.parametrize("ceiling", [20, 100])
def test_the_half_dose_does_not_depend_on_the_ceiling(ceiling):
    rates = {0: 0, 0.5: 0.25 * ceiling, 0.9: 0.75 * ceiling, 1: ceiling}
    assert of_last(along_shares(rates), "half_dose").estimate == pytest.approx(0.7)


def test_the_half_dose_of_noise_is_undefined():
    assert "stays below" in of_last(along_shares({0: 1, 0.5: -2, 0.9: 3, 1: 4}), "half_dose").notes[0]


def test_the_minor_languages_are_those_but_the_first():
    ways = {"B->C": 10, "C->B": 20, "A->B": 40, "B->A": 50, "A->C": 60, "C->A": 70}
    summary = {"cleq": {}, "cleq_mean": {"by_direction": {way: rate(each) for way, each in ways.items()}}}
    three = [condition("three", {"facts.languages": 3}, summary)]
    assert [of_last(three, name).estimate for name in ("cleq_minor", "cleq_minor_gap")] == [15, -40]


def test_two_hops_are_told_apart_by_their_languages():
    a, b, never = [4, 0], [0, 4], [0, 0]
    groups = [("A", a, a, 0.9), ("B", a, a, 0.1), ("A", a, b, 0.4), ("B", a, b, 0.6), ("A", never, a, 0.25)]
    rows = [{"language": x, "doses": y, "further_doses": [z], "accuracy": p, "facts": 8} for x, y, z, p in groups]
    own = [condition("hops", {"facts.source": "two_hop"}, {"questions": {"two hops": rows}})]
    found = [of_last(own, f"two_hops_{name}").estimate for name in ("within", "across", "untold")]
    assert found == pytest.approx([0.9, 0.5, 0.25])


def test_a_dial_s_line_starts_at_the_clone_although_each_has_other_text():
    dialled = [condition(f"c{x}", {"derived.order": x, "data.sources": ["abc", str(x)]}, {}) for x in (0.5, 1)]
    line = [condition("clone", {}, {}), *dialled]
    assert relations.families(line, "derived.order") == [line]


def made_up_ladder():
    """Each dial halves CLeq at 1, in every condition of the packaged experiment."""
    experiment, conditions, design = load_experiment("ladder", "toy"), [], Design()
    for grid in experiment.grids:
        for values in itertools.product(*grid.axes.values()):
            keys = {**grid.settings, **dict(zip(grid.axes, values, strict=True))}
            dials = {key: value for key, value in keys.items() if key.startswith("derived.") and value}
            found = 100 * 0.5 ** sum(dials.values()) * ("vocab.offset" in keys)
            name = str(sorted(keys.items()))
            if name not in design.grids:
                sources = {"data.sources": ["abc", str(dials)]} if dials else {}
                conditions.append(condition(name, keys | sources, {"cleq_mean": rate(found)}))
            design.grids.setdefault(name, set()).add(grid.name)
    design.experiment = experiment
    return Results(conditions, {"ladder:toy": design}, {})


def test_the_ladder_has_a_panel_for_each_dial_and_one_for_the_rungs():
    *panels, rungs = figures.figure(made_up_ladder(), "ladder").axes
    curves = [[line.get_ydata() for line in each.lines if len(line.get_ydata()) == 4] for each in panels]
    assert [[(curve[0], curve[-1]) for curve in own] for own in curves] == [[(100, 50)]] * 6
    assert rungs.lines[0].get_ydata() == pytest.approx([100 * 0.5 ** (count / 2) for count in range(7)])


def test_the_gap_closed_counts_only_facts_of_one_language():
    def summary(own, other):
        groups = [("A", [4, 0], own), ("B", [0, 4], own), ("A", [0, 4], other), ("B", [4, 0], other), ("A", [4, 4], 0)]
        return {"facts": [{"language": x, "doses": y, "accuracy": p, "facts": 8} for x, y, p in groups]}

    before = condition("before", {}, summary(0.75, 0.25))
    after = dataclasses.replace(condition("after", {"facts.shown": False}, summary(0.7, 0.65)), after=before)
    found = [of_last([before, after], name).estimate for name in ("gap_closed", "knowledge_kept")]
    assert found == pytest.approx([0.8, 0.9])
