"""The founders' expected survival under the Wright-Fisher process, with uniform parents.

Both algorithms are exact, except that they drop probabilities below `EPSILON`. The forward one is
fast for wide trees and the backward one for deep trees, so for a constant population the cost is
linear in the number of genomes.
"""

from libc.math cimport exp, lgamma, log, log1p
from libc.stdint cimport int64_t

import numpy as np

cdef double EPSILON = 1e-18


def compute_neutral_survival(widths):
    """Return the expected survival by depth, given the genome count `widths` of each depth.

    Return None if a depth is empty, or if the sum would need too many terms.
    """
    if not len(widths) or not widths.all():
        return None
    if widths[0] == 1:
        return np.ones(len(widths))
    if (widths == widths[0]).all() and 20 * len(widths) ** 2.5 > widths[0] ** 1.5:
        return compute_survival_backward(widths[0], len(widths))
    return compute_survival_forward(widths.astype(np.int64), 1e8 + 50.0 * widths.sum())


def compute_survival_backward(Py_ssize_t size, Py_ssize_t depth_count):
    """Return the survival by depth for a constant population of `size`.

    Propagates, backward in time, the probability that a generation has k distinct ancestors.
    """
    cdef double[::1] survival = np.full(depth_count, 1 / <double>size)
    cdef double[::1] probability = np.zeros(size + 2), updated = np.zeros(size + 2)
    cdef double[::1] transition = np.zeros(size + 2)  # P(k children have j parents)
    cdef Py_ssize_t depth, max_count = size, k, j, low, high
    cdef double inverse_size = 1 / <double>size, expected
    probability[size] = survival[0] = 1
    for depth in range(1, depth_count):
        transition[: max_count + 2] = 0
        updated[: max_count + 2] = 0
        transition[0], low, high = 1, 0, 0
        for k in range(1, max_count + 1):
            high += 1
            for j in range(high, max(low, 1) - 1, -1):
                transition[j] = inverse_size * (
                    transition[j] * j + transition[j - 1] * (size - j + 1)
                )
            transition[0] = 0
            while transition[low] < EPSILON:
                transition[low] = 0
                low += 1
            while transition[high] < EPSILON:
                transition[high] = 0
                high -= 1
            if probability[k] >= EPSILON:
                for j in range(low, high + 1):
                    updated[j] += probability[k] * transition[j]
        probability, updated = updated, probability
        while probability[max_count] < EPSILON:
            max_count -= 1
        if max_count == 1:
            break
        expected = 0
        for k in range(1, max_count + 1):
            expected += k * probability[k]
        survival[depth] = expected * inverse_size
    return np.asarray(survival)


def compute_survival_forward(const int64_t[::1] widths, double max_terms):
    """Return the survival by depth, or None if that needs more than `max_terms` terms.

    Propagates, forward in time, the probability that one founder has k descendants.
    """
    cdef double[::1] survival = np.ones(len(widths))
    cdef double[::1] probability = np.zeros(np.max(widths) + 1)
    cdef double[::1] updated = np.zeros(np.max(widths) + 1)
    cdef Py_ssize_t depth, max_count = 1, k, parent_count, size
    cdef double total
    probability[1] = 1
    for depth in range(1, len(widths)):
        parent_count, size = widths[depth - 1], widths[depth]
        updated[: size + 1] = 0
        for k in range(1, max_count + 1):
            if k == parent_count:
                updated[size] += probability[k]
            elif probability[k] >= EPSILON:
                max_terms -= add_binomial(
                    &updated[0], probability[k], size, k / <double>parent_count
                )
                if max_terms < 0:
                    return None
        probability, updated = updated, probability
        max_count, total = size, 0
        while max_count and probability[max_count] < EPSILON:
            max_count -= 1
        for k in range(1, max_count + 1):
            total += probability[k]
        survival[depth] = total
    return np.asarray(survival)


cdef Py_ssize_t add_binomial(double* sums, double weight, Py_ssize_t trials, double p) noexcept:
    """Add `weight` times the binomial PMF to `sums`, and return the number of terms added.

    Proceeds outward from the mode until the terms fall below `EPSILON`.
    """
    cdef Py_ssize_t mode = <Py_ssize_t>((trials + 1) * p), low = mode, high = mode
    cdef double odds = p / (1 - p), term
    cdef double peak = weight * exp(
        lgamma(trials + 1) - lgamma(mode + 1) - lgamma(trials - mode + 1)
        + mode * log(p) + (trials - mode) * log1p(-p)
    )
    sums[mode] += peak
    term = peak
    while high < trials and term >= EPSILON:
        term *= odds * (trials - high) / (high + 1)
        high += 1
        sums[high] += term
    term = peak
    while low > 0 and term >= EPSILON:
        term *= low / (odds * (trials - low + 1))
        low -= 1
        sums[low] += term
    return high - low + 1
