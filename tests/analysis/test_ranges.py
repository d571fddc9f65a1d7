"""Intervals that suit the quantity."""

import math

import numpy as np
import pytest
from scipy import stats

from compart_jax import analysis, intervals
from compart_jax.sweep import Claim
from tests.analysis.made_up import STEPS, Sweep, described, falling

BASE = falling(STEPS)
C8 = {"compartments": 8}
MERGES, STAYS_APART = [0, 0, 0, 0.25, 0.75, 0.98], [0, 0, 0, 0, 0.1, 0.2]


@pytest.mark.parametrize(
    ("name", "finals", "interval"),
    [
        ("cosine", (0.98, 0.98, 0.23), (-0.3457, 1)),
        ("retrieval", (0, 0, 0.03), (0, 0.053)),
        ("translation_loss", (0.003, 0.004, 1.5), (0, 2.6488)),
    ],
)
def test_an_interval_stays_in_its_measures_range(sweep, name, finals, interval):
    settings = {"translation.ratio": 0.5} | ({"data.pairs": "pairs", "compartments": 2} if name == "retrieval" else C8)
    sweep.add(settings, [BASE] * 3, **{name: [np.full(6, each) for each in finals]})
    (row,) = analysis.final(analysis.load(sweep.folder), name).itertuples()
    assert (row.low, row.high) == pytest.approx(interval, abs=1e-3)


def test_a_band_stays_in_its_measures_range(sweep):
    sweep.add(C8, [BASE] * 3, cosine=[MERGES, MERGES, STAYS_APART])
    (band,) = analysis.figure(analysis.load(sweep.folder), "cosine").axes[0].collections
    assert band.get_paths()[0].vertices[:, 1].max() == 1


@pytest.mark.parametrize("merged", [0, 7, 8])
def test_the_interval_of_a_count_is_clopper_and_pearsons(merged):
    found = intervals.share([True] * merged + [False] * (8 - merged))
    assert found == pytest.approx((merged / 8, *stats.binomtest(merged, 8).proportion_ci()))


def test_seeds_that_merge_are_counted(sweep):
    sweep.add(C8, [BASE] * 8, cosine_centered=[MERGES] * 7 + [STAYS_APART])
    assert "| 7 of 8 (47% to 100%) |" in analysis.table(analysis.load(sweep.folder), "measures")


def test_the_step_of_merging_is_that_of_the_seeds_that_merge(sweep):
    sweep.add(C8, [BASE] * 3, cosine_centered=[MERGES, STAYS_APART, MERGES])
    (row,) = analysis.transition(analysis.load(sweep.folder)).itertuples()
    assert (row.estimate, row.note) == (pytest.approx(math.sqrt(100 * 300)), "in the 2 of 3 seeds that merge")


def test_a_step_that_leaves_seeds_out_decides_no_claim(tmp_path):
    sweep = Sweep(tmp_path, **described(claims=[Claim("They merge early", "transition_step", C8, below=500)]))
    sweep.add(C8, [BASE] * 3, cosine_centered=[MERGES, STAYS_APART, MERGES])
    assert analysis.verdicts(analysis.load(tmp_path)).verdict.tolist() == ["undecided"]
