"""Intervals and crossings, against SciPy and against simulation."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from compart_jax import intervals
from compart_jax.analysis import crossings


def test_the_interval_of_a_mean_is_students():
    values = [3.1, 3.4, 3.2, 3.25]
    assert intervals.mean(values)[1:3] == pytest.approx(tuple(stats.ttest_1samp(values, 0).confidence_interval()))


def test_fiellers_bounds_are_the_ratios_that_a_t_test_just_accepts():
    tops, bottoms = np.array([0.2, 0.31, 0.22]), np.array([0.5, 0.58, 0.47])
    found = intervals.ratio_of_means(np.c_[tops, bottoms])
    assert found[1] < found[0] == pytest.approx(0.73 / 1.55)
    assert [stats.ttest_1samp(tops - r * bottoms, 0).pvalue for r in found[1:3]] == pytest.approx([0.05, 0.05])


def test_intervals_of_three_seeds_cover_the_truth_19_times_in_20():
    noise = np.random.default_rng(0).normal(size=(1000, 2, 3))
    ratios = [intervals.ratio_of_means(np.c_[0.3 + 0.03 * a + 0.01 * b, 0.6 + 0.02 * b]) for a, b in noise]
    slowdowns = [intervals.geometric_mean(4 * np.exp(0.2 * a)) for a, _ in noise]
    for found, truth in ((ratios, 0.5), (slowdowns, 4)):
        assert np.mean([low <= truth <= high for _, low, high in found]) == pytest.approx(0.95, abs=0.02)


@given(st.lists(st.floats(2, 8), min_size=1, max_size=8), st.floats(1, 9))
def test_a_crossing_is_the_first_and_lies_within_the_measurements(losses, level):
    steps, losses = 2 ** np.arange(len(losses)), np.array(losses)
    step = crossings.first_step_at(steps, losses, level)
    assert math.isnan(step) == (losses.min() > level or losses[0] < level)
    if not math.isnan(step):
        assert np.interp(math.log(step), np.log(steps), losses) == pytest.approx(level)
        assert 1 <= step <= steps[-1] * (1 + 1e-9) and (losses[steps < step * (1 - 1e-9)] > level).all()
