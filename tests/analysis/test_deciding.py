"""Sweeps that add seeds until their claims are decided."""

import numpy as np
import pytest
from scipy import stats

from compart_jax import analysis, intervals
from compart_jax.analysis import deciding
from compart_jax.errors import UserError
from compart_jax.io import records
from compart_jax.sweep import Claim, Experiment, Grid, sweep
from tests.analysis.made_up import STEPS, Sweep, described, falling

BASE = falling(STEPS)
C2, C8 = {"compartments": 2}, {"compartments": 8}
CLAIMS = [Claim("Two cost", "cost", C2, above=0), Claim("Eight cost", "cost", C8, above=0)]


def share_decided(values_SxN, alpha_at):
    """Of N studies of whether a mean is above or below 0, each of which looks after every seed."""
    looks = [intervals.mean(values_SxN[:n], alpha_at(n)) for n in range(deciding.FEWEST_SEEDS, len(values_SxN) + 1)]
    return np.any([(low > 0) | (high < 0) for _, low, high in looks], axis=0).mean()


def test_few_verdicts_are_wrong_with_the_truth_at_the_bound():
    values = np.random.default_rng(0).normal(size=(60, 4000))
    assert (
        0.02
        < share_decided(values, intervals.alpha_at_every_look)
        < 0.035
        < 0.2
        < share_decided(values, lambda n: 0.05)
    )


@pytest.mark.parametrize("effect", [4, 1])
def test_the_forecast_seeds_decide_four_claims_in_five(effect):
    values = effect + np.random.default_rng(0).normal(size=(deciding.seeds_for(effect), 2000))
    assert (
        share_decided(values[: len(values) // 2], intervals.alpha_at_every_look)
        < 0.8
        < share_decided(values, intervals.alpha_at_every_look)
    )


@pytest.fixture
def names(tmp_path):
    """The cost of two compartments is clear at 95%, but not yet at every look. That of eight is clear in both."""
    made = Sweep(tmp_path, **described(claims=CLAIMS), until_decided=5)
    costs = (({}, (0, 0, 0)), (C2, (0.08, 0.1, 0.12)), (C8, (0.8, 0.81, 0.82)))
    return [made.add(settings, [BASE + cost for cost in own]) for settings, own in costs]


def next_runs(folder, own, seeds=5, tried=None):
    tried = [f"{name}-seed{seed}" for name in own for seed in range(3)] if tried is None else tried
    return deciding.next_runs(folder, "made_up:laptop", own, range(seeds), tried, workers=1)


def test_the_report_judges_by_the_sweeps_rule(tmp_path, names):
    table = analysis.verdicts(analysis.load(tmp_path, "made_up"))
    assert table.verdict.tolist() == ["undecided", "shows"]
    assert table.low[0] == pytest.approx(stats.ttest_1samp([0.08, 0.1, 0.12], 0).confidence_interval(1 - 0.025 / 3).low)


def test_only_an_open_claims_conditions_get_a_seed(tmp_path, names):
    assert next_runs(tmp_path, names) == [(3, names[:2])]


def test_no_seed_is_added_beyond_the_limit(tmp_path, names):
    assert next_runs(tmp_path, names, seeds=3) == []


def test_no_seed_is_added_against_another_commands_baseline(tmp_path, names):
    assert next_runs(tmp_path, names[1:]) == []


def test_a_stopped_round_is_finished_first(tmp_path, names):
    Sweep(tmp_path, **described(claims=CLAIMS)).add(C8, {3: None})
    assert next_runs(tmp_path, names) == [(3, names[2:])]


def test_the_forecast_gives_minutes_from_finished_runs(tmp_path, names):
    for name in names:
        records.write_summary(tmp_path / f"{name}-seed0", {"tokens_per_second": 2048 * 1000 / 120})
    count = deciding.seeds_for(1)
    assert deciding.forecast(tmp_path, names, workers=2).endswith(
        f"by {count} seeds, or about {3 * count} min of training"
    )


@pytest.mark.parametrize(
    ("claims", "options", "message"),
    [
        ([], {"until_decided": 5}, "has no claims"),
        (CLAIMS, {"until_decided": 2}, "from 3 to 1,000"),
        (CLAIMS, {"until_decided": 5, "seeds": 6}, "from 6 to 1,000"),
        (CLAIMS, {"until_decided": 5, "task": (0, 2)}, "takes no --task"),
        (CLAIMS, {"until_decided": 5, "seeds": [4, 7]}, "takes no --task or --grid.seed"),
    ],
)
def test_a_mistake_is_refused_before_any_run(tmp_path, claims, options, message):
    with pytest.raises(UserError, match=message):
        sweep(Experiment([Grid("a", "c8")], claims=claims, scale="smoke"), tmp_path / "sweep", **options)
    assert not (tmp_path / "sweep").exists()


@pytest.mark.slow
def test_a_sweep_trains_more_seeds_of_the_open_claim_alone(tmp_path, one_device):
    # No five seeds can settle a count.
    claims = [Claim("Open", "merged", C2, above=0.5), Claim("Clear", "loss", {"compartments": 1}, below=100)]
    experiment = Experiment([Grid("a", "c8", {"compartments": (1, 2)})], claims=claims, name="e", scale="smoke")
    for _ in range(2):
        runs = sweep(experiment, tmp_path, overrides={"train.steps": 0}, until_decided=4, quiet=True)
        assert runs.groupby("condition").seed.max().tolist() == [2, 3] and set(runs.state) == {"finished"}
    results = analysis.load(tmp_path)
    assert len(results.runs) == 7 and analysis.verdicts(results).verdict.tolist() == ["undecided", "shows"]
