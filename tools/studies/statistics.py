"""Confidence intervals, significance tests and effect sizes. docs/studies.md defines each."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy  # its submodules load on first use
from numpy.typing import NDArray

Sample = NDArray[np.float64]

_UPPER_QUANTILE = 0.975  # of a 95% interval


class Estimate(NamedTuple):
    """A mean and the bounds of its 95% confidence interval."""

    mean: float
    low: float
    high: float


class Summary(NamedTuple):
    """Descriptive statistics of a sample. NaN marks those that need a larger sample."""

    mean: float
    low: float
    high: float
    sd: float
    median: float


class Comparison(NamedTuple):
    """The comparison of a sample with a reference sample."""

    difference: Estimate  # of the means, with Welch's interval
    a12: float  # the probability that a value exceeds a reference value; a tie counts as half
    p: float  # Mann-Whitney, two-sided


def _compute_margin(variance_of_mean: Any, degrees_of_freedom: Any) -> Any:
    """Return the half-width of Student's 95% confidence interval."""
    return scipy.special.stdtrit(degrees_of_freedom, _UPPER_QUANTILE) * np.sqrt(variance_of_mean)


def summarise_sample(sample: Sample) -> Summary:
    """Return the mean of `sample` with its confidence interval, its deviation and its median."""
    count = len(sample)
    if count < 2:
        value = float(sample[0]) if count else math.nan
        return Summary(value, math.nan, math.nan, math.nan, value)
    mean, variance = float(sample.mean()), float(sample.var(ddof=1))
    margin = float(_compute_margin(variance / count, count - 1))
    return Summary(
        mean, mean - margin, mean + margin, math.sqrt(variance), float(np.median(sample))
    )


def compare_samples(sample: Sample, reference: Sample) -> Comparison:
    """Compare `sample` with `reference`. Each must have at least two values.

    Welch's interval is computed here because `scipy.stats.ttest_ind` is many times slower, and
    warns about samples without variance.
    """
    sizes = np.array([len(sample), len(reference)])
    variances = np.array([sample.var(ddof=1), reference.var(ddof=1)]) / sizes
    total = variances.sum()
    margin = (
        float(_compute_margin(total, total**2 / (variances**2 / (sizes - 1)).sum()))
        if total
        else 0.0
    )
    mean_difference = float(sample.mean() - reference.mean())
    difference = Estimate(mean_difference, mean_difference - margin, mean_difference + margin)
    if _is_constant([sample, reference]):
        return Comparison(difference, 0.5, 1.0)
    test = scipy.stats.mannwhitneyu(sample, reference)
    return Comparison(difference, float(test.statistic / sizes.prod()), float(test.pvalue))


def apply_holm_correction(p_values: Sequence[float]) -> list[float]:
    """Return `p_values` with Holm's adjustment, which controls the family-wise error rate."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    steps = np.take(p_values, order) * np.arange(len(order), 0, -1)
    adjusted[order] = np.maximum.accumulate(steps).clip(max=1)
    return [float(value) for value in adjusted]


def compute_kruskal_wallis(samples: Sequence[Sample]) -> tuple[float, float]:
    """Return the Kruskal-Wallis p-value of `samples`, and the effect size epsilon squared."""
    if _is_constant(samples):
        return 1.0, 0.0
    test = scipy.stats.kruskal(*samples)
    return float(test.pvalue), float(test.statistic / (sum(map(len, samples)) - 1))


def compute_confidence_band(curves: Iterable[Sample]) -> tuple[Sample, Sample] | None:
    """Return the mean curve and its margin, over the curves that are not NaN at each point.

    Welford's updates hold one curve in memory at a time.
    """
    counts: Any = None
    mean: Any = 0.0
    squared_deviations: Any = 0.0
    for curve in curves:
        is_present = ~np.isnan(curve)
        counts = is_present + (0 if counts is None else counts)
        values = np.where(is_present, curve, mean)
        delta = values - mean
        mean = mean + delta / counts.clip(1)
        squared_deviations = squared_deviations + delta * (values - mean)
    if counts is None:
        return None
    degrees_of_freedom = np.where(counts > 1, counts - 1, np.nan)
    return np.where(counts > 0, mean, np.nan), _compute_margin(
        squared_deviations / degrees_of_freedom / counts, degrees_of_freedom
    )


def _is_constant(samples: Sequence[Sample]) -> bool:
    return not np.ptp(np.concatenate(samples))
