"""Which measures stay exact when some parents are unknown.

An orphan's parent is some genome of its family, one depth above it, which may have no row. A
measure is exact if every such choice gives the same value.
"""

import numpy as np
from numpy.typing import NDArray

from kinswarm.tools.phylogeny import traversal
from kinswarm.tools.phylogeny.tree import Tree


def find_inexact_measures(tree: Tree, offspring: NDArray[np.int32]) -> set[str]:
    """Return the names of the inexact fields of `Stats`. `offspring` counts known children."""
    gaps = tree.find_gaps()
    depth_count = int(tree.depth.max()) + 1
    group = traversal.find_founders(tree.parent).astype(np.int64) * depth_count + tree.depth
    groups, counts = np.unique(group[gaps] - 1, return_counts=True)
    indices = np.searchsorted(groups, group).clip(max=len(groups) - 1)
    possible_children = np.where(groups[indices] == group, counts[indices], 0)

    max_offspring = np.zeros(depth_count, np.int32)
    np.maximum.at(max_offspring, tree.depth, offspring)
    has_max_offspring = offspring == max_offspring[tree.depth]
    is_unique_max = (
        has_max_offspring & (np.bincount(tree.depth[has_max_offspring]) == 1)[tree.depth]
    )
    may_reach_max = (
        (possible_children > 0)
        & ~is_unique_max
        & (offspring + possible_children >= max_offspring[tree.depth])
    )
    unrecorded_may_reach_max = counts >= max_offspring[groups % depth_count]

    inexact = {"mean_degree"}
    if possible_children[offspring == 0].any():
        inexact.add("leaves")
    if max(counts.max(), (offspring + possible_children).max()) > offspring.max():
        inexact.add("max_degree")
    if may_reach_max.any() or unrecorded_may_reach_max.any():
        inexact |= {"sf", "sf_r"}
    if not _is_radius_exact(tree):
        inexact.add("radius")
    return inexact


def _is_radius_exact(tree: Tree) -> bool:
    """A path through the founder is an upper bound, and is exact between two families."""
    heights, max_diameter = traversal.compute_heights_and_diameter(tree.parent, tree.depth)
    between_founders = int((np.sort(heights[tree.depth == 0])[-2:] + 1).sum())
    known_parent = tree.parent.copy()
    known_parent[tree.find_gaps()] = traversal.DETACHED
    min_diameter = max(
        between_founders, traversal.compute_heights_and_diameter(known_parent, tree.depth)[1]
    )
    return (min_diameter + 1) // 2 == (max_diameter + 1) // 2
