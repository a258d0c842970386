"""The error bounds that docs/firmware.md states, against floating point."""

from array import array

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from kinswarm.firmware.controller_perceptron import Perceptron
from kinswarm.firmware.fitness import Mean, compute_navigation_score
from kinswarm.firmware.fixed import sigmoid, sqrt
from kinswarm.firmware.rng import gaussian_from_bits


def compute_exact_sigmoid(x):
    return np.tanh(4.924273 * x / 2)


def test_sigmoid_error_is_bounded():
    xs = np.concatenate([np.arange(-3 << 20, 3 << 20, 61), [-(2**29), 0, 2**29]])
    values = np.array([sigmoid(x) for x in xs.tolist()]) / 2**14
    assert np.abs(values - compute_exact_sigmoid(xs / 2**20)).max() < 0.0007
    assert values[-3:].tolist() == [-1, 0, 1]
    assert np.all(np.diff(values[:-3]) >= 0)


def test_sqrt_error_is_bounded_for_every_input():
    values = np.array([sqrt(x) for x in range(2**15 + 1)]) / 2**14
    assert np.abs(values - np.sqrt(np.arange(2**15 + 1) / 2**15)).max() < 0.0004
    assert (values[0], values[-1]) == (0, 1)


def test_navigation_score_error_is_bounded():
    rng = np.random.default_rng(0)
    lefts = rng.integers(-(2**14), 2**14 + 1, 60_000)
    gaps = rng.integers(-(2**15), 2**15, 60_000) >> rng.integers(0, 16, 60_000)
    rights = np.clip(lefts + gaps, -(2**14), 2**14)
    nearest = rng.integers(0, 1025, 60_000) * rng.integers(0, 2, 60_000)
    scores = [
        compute_navigation_score(left, right, array("h", [0, near, near // 2]))
        for left, right, near in zip(lefts.tolist(), rights.tolist(), nearest, strict=True)
    ]
    left, right = lefts / 2**14, rights / 2**14
    exact = (abs(left) + abs(right)) / 2 * (1 - np.sqrt(abs(left - right) / 2))
    assert np.abs(np.array(scores) / 2**15 - exact * (1 - nearest / 1024)).max() < 0.0004
    assert compute_navigation_score(-(2**14), -(2**14), array("h", [0])) == 2**15


@given(st.lists(st.integers(0, 2**15), min_size=1))
def test_mean_equals_floor_of_exact_mean(scores):
    mean = Mean()
    for score in scores:
        mean.add(score)
    assert mean.value() == sum(scores) // len(scores)


def test_perceptron_matches_floating_point():
    rng = np.random.default_rng(1)
    network = Perceptron(12)
    for _ in range(500):
        weights, sensors = rng.integers(-600, 600, (2, 13)), rng.integers(0, 1025, 12)
        network.weights[:] = array("h", weights.ravel().tolist())
        network.drive(array("h", sensors.tolist()))
        exact = compute_exact_sigmoid(weights @ np.append(sensors, 1024) / 2**20)
        assert np.array([network.left, network.right]) / 2**14 == pytest.approx(exact, abs=0.0007)


@pytest.mark.parametrize("sigma", [0.01, 0.25, 1, 10])
def test_gaussian_matches_exact_quantiles(sigma):
    sigma_q12 = round(sigma * 4096)
    draws = np.sort([gaussian_from_bits(bits, sigma_q12) for bits in range(2**16)]) / 1024
    exact = stats.norm.ppf((np.arange(2**16) + 0.5) / 2**16, scale=sigma_q12 / 4096)
    assert np.abs(draws - exact).max() < 0.001 * sigma + 0.5 / 1024
    assert draws.mean() == 0
    assert draws.std() == pytest.approx(sigma, rel=0.002)
