"""PERMANOVA (Anderson 2001): a permutation test of whether groups of runs differ."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

PERMUTATIONS = 9999
_BATCH_SIZE = 500


class GroupTest(Struct, frozen=True):
    p_value: float
    r_squared: float  # the fraction of the squared distances that lies between the groups
    pseudo_f: float | None  # None if the runs of each group are identical


def compute_permanova(distances: NDArray[np.float64], groups: Sequence[str]) -> GroupTest:
    """Test the labels `groups` against the matrix `distances`, of shape (runs, runs)."""
    _, labels, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    squares = distances**2 / 2

    def sum_within_groups(labellings: NDArray[np.intp]) -> NDArray[np.float64]:
        sums = np.zeros(len(labellings))
        for group, size in enumerate(sizes):
            is_member = (labellings == group).astype(np.float64)
            sums += ((is_member @ squares) * is_member).sum(axis=1) / size
        return sums

    total, within = float(squares.sum()) / len(labels), float(sum_within_groups(labels[None])[0])
    rng = np.random.default_rng(0)  # so that the same runs give the same p
    extreme_count = 0
    for offset in range(0, PERMUTATIONS, _BATCH_SIZE):
        shuffled = rng.permuted(
            np.tile(labels, (min(_BATCH_SIZE, PERMUTATIONS - offset), 1)), axis=1
        )
        extreme_count += int((sum_within_groups(shuffled) <= within * (1 + 1e-9)).sum())
    degrees_of_freedom_ratio = (len(labels) - len(sizes)) / (len(sizes) - 1)
    return GroupTest(
        p_value=(extreme_count + 1) / (PERMUTATIONS + 1),
        r_squared=1 - within / total if total else 0.0,
        pseudo_f=(total - within) / within * degrees_of_freedom_ratio if within else None,
    )
