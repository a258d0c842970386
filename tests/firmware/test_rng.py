import numpy as np
import pytest
from scipy import stats

from kinswarm.firmware.rng import Random


def create_stream(seed=0, robot=0, boot=0):
    random = Random()
    random.start(seed.to_bytes(8, "little"), robot, boot)
    return random


def assert_uniform(values, bins):
    assert stats.chisquare(np.bincount(values, minlength=bins)).pvalue > 1e-4


def test_successive_draws_are_uniform_in_pairs():
    random = create_stream()
    draws = np.array([random.bits() for _ in range(200_000)])
    for shift in (0, 6, 12):
        nibbles = draws >> shift & 15
        assert_uniform(nibbles[::2] * 16 + nibbles[1::2], 256)


@pytest.mark.parametrize(
    "neighbour",
    [
        lambda n: create_stream(robot=n),
        lambda n: create_stream(robot=n << 12),
        lambda n: create_stream(boot=n),
        lambda n: create_stream(seed=n),
        lambda n: create_stream(seed=n << 51),
        lambda n: create_stream(seed=n // 2, robot=1 - n % 2),
    ],
)
def test_neighbouring_streams_are_independent_from_their_first_draw(neighbour):
    streams = [neighbour(n) for n in range(4096)]
    draws = np.array([[random.bits() for _ in range(4)] for random in streams])
    assert len(np.unique(draws, axis=0)) == len(streams)
    for shift in (0, 13):
        first = draws[:, 0] >> shift & 7
        assert_uniform(first[::2] * 8 + first[1::2], 64)
    changed = (draws[::2] ^ draws[1::2]).astype(np.uint16)
    assert np.unpackbits(changed.view(np.uint8)).mean() == pytest.approx(0.5, abs=0.006)


@pytest.mark.parametrize("bound", [3, 200, 3 << 27])
def test_below_has_no_bias(bound):
    random = create_stream(3)
    draws = np.array([random.below(bound) for _ in range(30_000)])
    bins = 3 if bound > 200 else bound
    assert_uniform(draws * bins // bound, bins)
