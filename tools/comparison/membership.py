"""The rank test of whether one run, such as a trial on robots, could belong to a group."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray


class MembershipTest(Struct, frozen=True):
    run: str
    group: str
    distance: str  # the distance's name
    apart: float  # the run's mean distance to the group's runs
    p_value: float  # the probability that a run of the group lies as far from the others


def compute_membership_tests(
    runs: Sequence[str], groups: Sequence[str], distances: Mapping[str, NDArray[np.float64]]
) -> Iterator[MembershipTest]:
    """Test each run that is alone in its group against each group of several, by each distance.

    Under the null hypothesis, the rank of the run's mean distance to the others is uniformly
    distributed, so it gives an exact p-value.
    """
    sizes = Counter(groups)
    for run in (index for index, group in enumerate(groups) if sizes[group] == 1):
        for distance_name, matrix in distances.items():
            for group in (group for group, size in sizes.items() if size > 1):
                pool = [
                    run,
                    *(index for index, run_group in enumerate(groups) if run_group == group),
                ]
                mean_distances = matrix[np.ix_(pool, pool)].sum(axis=1) / sizes[group]
                is_as_distant = mean_distances >= mean_distances[0] * (
                    1 - 1e-9
                )  # a tie may be rounded either way
                yield MembershipTest(
                    runs[run],
                    group,
                    distance_name,
                    float(mean_distances[0]),
                    float(is_as_distant.mean()),
                )
