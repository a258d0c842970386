"""A sample of trials: the robots' start poses, and the noise of every step."""

from itertools import combinations_with_replacement

import numpy as np

from kinswarm.hostsim.config.assembly_schema import Assembly
from kinswarm.hostsim.self_assembly.build import LANES, TRIALS_PER_BLOCK

_HEADING_PAIRS = np.array(list(combinations_with_replacement((0, 90, 180, 270), 2)))
_HEADING_SPREAD = 5
# By field of world.pxd's Noise: the camera's centimetres and degrees, and the two wheels' factors.
_NOISE_MEAN = np.array([[0], [0], [1], [1]], np.float32)
_NOISE_SPREAD = np.array([[1.25], [1.5], [0.1], [0.1]], np.float32)
_START_DTYPE = np.dtype([("distance", np.float32, TRIALS_PER_BLOCK), ("heading", np.uint32, LANES)])


class TrialSample:
    """Stored in blocks of `TRIALS_PER_BLOCK` trials.

    With one `seed`, a shorter sample is a prefix of a longer one.
    """

    def __init__(self, rules: Assembly, trials: int, seed: int) -> None:
        self.trials, self.steps, self.head_on = trials, rules.steps, rules.head_on
        block_count = -(-trials // TRIALS_PER_BLOCK)
        self.starts = np.empty(block_count, _START_DTYPE)
        self.noise = np.empty((block_count, rules.steps, 4, LANES), np.float32)
        rng = np.random.default_rng(seed)
        headings = np.resize(_HEADING_PAIRS, (TRIALS_PER_BLOCK, 2)).T.ravel()
        for start, noise in zip(self.starts, self.noise, strict=True):
            spread = rules.max_distance - rules.min_distance
            start["distance"] = rules.min_distance + spread * rng.random(TRIALS_PER_BLOCK)
            degrees = headings + _HEADING_SPREAD * (2 * rng.random(LANES) - 1)
            start["heading"] = (degrees * (2**32 / 360)).astype(np.int64) % 2**32
            rng.random(dtype=np.float32, out=noise)
            noise -= 0.5
            noise *= 2 * rules.noise * _NOISE_SPREAD
            noise += _NOISE_MEAN


def estimate_sample_bytes(rules: Assembly, trials: int) -> int:
    """Return an upper bound on the bytes of a sample of `trials` trials."""
    return (trials + TRIALS_PER_BLOCK) * rules.steps * 2 * _NOISE_MEAN.nbytes
