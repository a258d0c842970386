"""Intervals, tests and effect sizes, against their definitions and other implementations."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from kinswarm.tools.studies import formatting, statistics

samples = st.lists(st.integers(0, 9), min_size=2, max_size=12).map(lambda x: np.array(x, float))


@settings(max_examples=40)
@given(samples, samples)
def test_a12_equals_fraction_of_pairs_won(sample, reference):
    expected = np.mean([(a > b) + (a == b) / 2 for a in sample for b in reference])
    actual, mirrored = (
        statistics.compare_samples(sample, reference),
        statistics.compare_samples(reference, sample),
    )
    assert actual.a12 == pytest.approx(expected)
    assert 0 < actual.p <= 1 and actual.p == pytest.approx(mirrored.p)


def test_p_value_of_disjoint_samples_is_exact():
    # Of the 252 ways to split ten values in halves, two are so extreme.
    assert statistics.compare_samples(np.arange(5.0), np.arange(5.0) + 9).p == pytest.approx(
        2 / 252
    )


def test_intervals_match_student_and_welch():
    rng = np.random.default_rng(1)
    sample, reference = rng.normal(1, 3, 7), rng.normal(0, 1, 20)
    assert statistics.summarise_sample(sample)[1:3] == pytest.approx(
        stats.ttest_1samp(sample, 0).confidence_interval()
    )
    assert statistics.compare_samples(sample, reference).difference[1:] == pytest.approx(
        stats.ttest_ind(sample, reference, equal_var=False).confidence_interval()
    )


def test_band_matches_interval_at_each_generation():
    curves = np.random.default_rng(2).random((9, 4))
    mean, margin = statistics.compute_confidence_band(iter(curves))
    interval = stats.ttest_1samp(curves, 0).confidence_interval()
    assert mean - margin == pytest.approx(interval.low)
    assert mean + margin == pytest.approx(interval.high)


def test_holm_matches_manual_calculation():
    adjusted = statistics.apply_holm_correction([0.04, 0.01, 0.03, 0.005, 0.9, 0.6])
    assert adjusted == pytest.approx([0.12, 0.05, 0.12, 0.03, 1, 1])


def test_epsilon_squared_equals_between_sample_rank_variance():
    groups = np.random.default_rng(3).normal([[0], [1], [1]], 1, (3, 10))
    ranks = stats.rankdata(groups).reshape(3, 10)
    expected = ranks.mean(axis=1).var() / ranks.var()
    assert statistics.compute_kruskal_wallis(list(groups))[1] == pytest.approx(expected)


def test_constant_samples_have_defined_statistics():
    ones = np.ones(5)
    assert statistics.compare_samples(ones, ones) == ((0, 0, 0), 0.5, 1)
    assert statistics.compare_samples(ones + 1, ones)[:2] == ((1, 1, 1), 1)
    assert statistics.compute_kruskal_wallis([ones, ones, ones]) == (1, 0)
    assert np.isnan(statistics.summarise_sample(ones[:1])).tolist() == [
        False,
        True,
        True,
        True,
        False,
    ]


def test_numbers_and_effect_sizes_are_formatted():
    values = (0.000123456, -0.5, 12.34, 20_000, 1e-17, None)
    assert [*map(formatting.format_number, values)] == [
        "0.000123",
        "-0.500",
        "12.3",
        "20,000",
        "0",
        "n/a",
    ]
    sizes = [formatting.describe_effect_size(a12) for a12 in (0.5, 0.43, 0.65, 0.1)]
    assert sizes == ["negligible", "small", "medium", "large"]
