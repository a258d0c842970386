"""The comparison of many runs. Only one tree is in memory at a time."""

import warnings
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
lazy from matplotlib.figure import Figure

from kinswarm.hostsim.errors import KinswarmError
from kinswarm.tools.phylogeny.summary import (
    log_assumed_rule,
    warn_of_first_parents,
    warn_of_orphans,
)
from kinswarm.tools.sources import open_source
lazy from kinswarm.tools.comparison.distances import (
    PROFILE_FUNCTIONS,
    Profile,
    compute_distance_matrix,
)
lazy from kinswarm.tools.comparison.groups import Runs, group_by_settings, resolve_members
lazy from kinswarm.tools.comparison.membership import MembershipTest, compute_membership_tests
lazy from kinswarm.tools.comparison.permanova import GroupTest, compute_permanova
lazy from kinswarm.tools.comparison.plot import plot_comparison

MAX_RUNS = 2000


@dataclass(frozen=True, eq=False)
class Comparison:
    """The result of `compare`.

    `runs` has the runs' names. `groups` (None if there are no groups), `survivors` (counts) and
    `survivor_rules` have one entry per run. `distances` maps each distance name to its matrix of
    shape (runs, runs), and `tests` to its PERMANOVA result. `placements` tests each run that is
    alone in its group against each group of several runs.
    """

    runs: list[str]
    groups: list[str] | None  # by run
    distances: dict[str, NDArray[np.float64]]
    tests: dict[str, GroupTest]  # empty unless there are groups, one of them of several runs
    placements: list[MembershipTest]  # of the runs that are alone in their groups
    survivors: list[int]  # by run; 0 if it went extinct
    survivor_rules: list[str]  # by run

    def figure(self) -> Figure:
        """Return a figure with a classical scaling plot and the matrix for each distance."""
        return plot_comparison(self)


def compare_runs(runs: Runs | Mapping[str, Runs], by: str | None) -> Comparison:
    """Compare `runs`, grouped by the settings key `by`. See `kinswarm.compare`."""
    members = resolve_members(runs)
    if not 2 <= len(members) <= MAX_RUNS:
        raise KinswarmError(f"Give 2 to {MAX_RUNS:,} runs to compare, not {len(members):,}.")
    if by is not None and isinstance(runs, Mapping):
        raise KinswarmError("Give the groups or a setting to group by, not both.")
    profiles: dict[str, list[Profile]] = {distance_name: [] for distance_name in PROFILE_FUNCTIONS}
    provenances, survivor_counts, survivor_rules = [], [], []
    for member in members:
        lineage = open_source(member.source)
        if not len(lineage.tree.parent):
            raise KinswarmError(f"{member.name} holds no genomes.")
        if not lineage.provenance.finished:
            warnings.warn(f"{member.name} is an unfinished run.", stacklevel=2)
        warn_of_orphans(lineage.tree, f"the comparison of {member.name}")
        warn_of_first_parents(lineage.tree, f"the comparison of {member.name}")
        provenances.append(lineage.provenance)
        survivor_counts.append(int(lineage.tree.get_survivors().sum()))
        survivor_rules.append(lineage.tree.survivor_rule)
        for distance_name, compute_profile in PROFILE_FUNCTIONS.items():
            profiles[distance_name].append(compute_profile(lineage.tree))

    for rule, run_count in Counter(survivor_rules).items():
        log_assumed_rule(rule, f"Survivors in {run_count:,} of the runs")
    asynchronous_flags = [
        provenance.out_of_step
        for provenance in provenances
        if provenance.engine not in ("robots", "imported")
    ]
    if (
        asynchronous_flags
        and not any(asynchronous_flags)
        and any(provenance.engine == "robots" for provenance in provenances)
    ):
        warnings.warn(
            "The simulated robots change generation together. Real ones do not, and so grow deeper "
            "trees. To match them, simulate with turnover.stagger=1.",
            stacklevel=2,
        )
    names = [member.name for member in members]
    explicit_groups = [member.group for member in members if member.group]
    groups = (
        explicit_groups
        if explicit_groups and by is None
        else group_by_settings(provenances, names, by)
    )
    distances = {
        distance_name: compute_distance_matrix(run_profiles)
        for distance_name, run_profiles in profiles.items()
    }
    tests = {}
    if groups and 1 < len(set(groups)) < len(groups):
        tests = {
            distance_name: compute_permanova(matrix, groups)
            for distance_name, matrix in distances.items()
        }
    membership_tests = [*compute_membership_tests(names, groups or [], distances)]
    return Comparison(
        names, groups, distances, tests, membership_tests, survivor_counts, survivor_rules
    )
