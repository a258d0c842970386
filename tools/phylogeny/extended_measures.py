"""The measures that Boumaza (2017) does not define. docs/measures.md defines each."""

import math
from typing import Any

import numpy as np
from msgspec.structs import asdict
from numpy.typing import NDArray

from kinswarm.tools.phylogeny import traversal
from kinswarm.tools.phylogeny.lazy_lineage import WeightBatches
from kinswarm.tools.phylogeny.measures import Stats, to_optional_list
from kinswarm.tools.phylogeny.neutral import compute_neutral_survival
from kinswarm.tools.phylogeny.subtrees import are_joins_known, find_common_ancestor_row
from kinswarm.tools.phylogeny.tree import Tree


class FullStats(Stats, frozen=True, kw_only=True):
    """All measures. Those inherited from `Stats` are fast enough to compute after every run."""

    parent_followed: str | None = None
    mrca: int | None = None
    mrca_depth: int | None = None
    coalescence_time: int | None = None
    phylogenetic_diversity: float | None = None
    mean_pairwise_distance: float | None = None
    sackin: int | None = None
    colless_like: float | None = None
    effective_size: float | None = None
    fitness_offspring_correlation: float | None = None
    offspring_distribution: list[int] | None = None
    neutral_survival: list[float] | None = None
    genetic_diversity: list[float | None] | None = None

    def __eq__(self, other: object) -> bool:
        """Compare the fields that `other` has, except `survivor_rule`. It may be a `Stats`."""
        return isinstance(other, Stats) and all(
            getattr(self, name) == value
            for name, value in asdict(other).items()
            if name != "survivor_rule"
        )

    def __ne__(self, other: object) -> bool:
        return not self == other


def compute_full_stats(tree: Tree, stats: Stats, weights: WeightBatches = ()) -> FullStats:
    """Extend `stats`, the basic measures of `tree`. `weights` yields the genomes' weights."""
    fields: dict[str, Any] = asdict(stats)
    if stats.genomes:
        fields["neutral_survival"] = _compute_drift_survival(tree, stats)
        fields["genetic_diversity"] = _compute_genetic_diversity(weights, len(stats.survival))
        fields["parent_followed"] = "first" if stats.several_parents else None
        fields |= _compute_survivor_measures(tree)
        if not len(tree.find_gaps()):
            fields |= _compute_shape_measures(tree) | _compute_offspring_measures(tree)
    return FullStats(**fields)


def _compute_drift_survival(tree: Tree, stats: Stats) -> list[float] | None:
    """Return None unless each depth is a complete generation, which excludes pruned trees."""
    widths = np.bincount(tree.depth)
    is_pruned = stats.leaves == widths[-1] > widths[0]
    if is_pruned or not stats.survivors or not tree.are_depths_generations():
        return None
    neutral = compute_neutral_survival(widths)
    return None if neutral is None else neutral.tolist()


def _compute_survivor_measures(tree: Tree) -> dict[str, Any]:
    survivors = tree.get_survivors()
    count = int(survivors.sum())
    clade_counts = traversal.sum_subtrees(tree.parent, survivors.astype(np.int32))
    if not count or not are_joins_known(tree, clade_counts):
        return {}
    ancestor, rows = find_common_ancestor_row(clade_counts, count), np.flatnonzero(clade_counts)
    lengths = tree.get_branch_lengths()[rows]
    fields: dict[str, Any] = {}
    if ancestor is None:
        is_founder = tree.parent[rows] < 0
        lengths[is_founder] = tree.get_root_lengths(rows[is_founder])
    else:
        fields["mrca"] = int(tree.get_ids(ancestor))
        fields["mrca_depth"] = int(tree.depth[ancestor])
        fields["coalescence_time"] = int(tree.depth[survivors].max() - tree.depth[ancestor])
    fields["phylogenetic_diversity"] = float(lengths.sum())
    if count > 1:
        # A branch is on the path of each pair that it separates.
        pair_counts = clade_counts[rows] * (count - clade_counts[rows].astype(np.float64))
        fields["mean_pairwise_distance"] = float((lengths * pair_counts).sum()) / math.comb(
            count, 2
        )
    return fields


def _compute_shape_measures(tree: Tree) -> dict[str, Any]:
    is_leaf = traversal.count_offspring(tree.parent) == 0
    return {
        "sackin": int(tree.depth[is_leaf].sum(dtype=np.int64)),
        "colless_like": traversal.compute_colless_like(tree.parent),
    }


def _compute_offspring_measures(tree: Tree) -> dict[str, Any]:
    """Exclude the survivors, whose offspring counts are not final."""
    has_ended = ~tree.get_survivors()
    if not has_ended.any():
        return {}
    offspring, depth = tree.count_offspring()[has_ended], tree.depth[has_ended]
    fitness = tree.get_completed_fitness()[has_ended]
    distribution = np.bincount(offspring)
    sizes = np.arange(len(distribution), dtype=np.float64)
    sibling_pairs = float((distribution * sizes * (sizes - 1)).sum())
    birth_counts = np.bincount(depth, offspring)
    return {
        "offspring_distribution": distribution.tolist(),
        "effective_size": float((birth_counts * (birth_counts - 1)).sum()) / sibling_pairs
        if sibling_pairs
        else None,
        "fitness_offspring_correlation": _compute_correlation(depth, fitness, offspring),
    }


def _compute_correlation(
    depth: NDArray[np.int32], fitness: NDArray[np.float32], offspring: NDArray[np.int32]
) -> float | None:
    """Return Pearson's r within depths, which removes the trend of fitness over a run."""
    is_finite = np.isfinite(fitness)
    depth = depth[is_finite]
    counts = np.bincount(depth).clip(1)
    x, y = (
        values - (np.bincount(depth, values) / counts)[depth]
        for values in (fitness[is_finite], offspring[is_finite])
    )
    scale = math.sqrt(float(x @ x) * float(y @ y))
    return float(x @ y) / scale if scale else None


def _compute_genetic_diversity(
    weights: WeightBatches, depth_count: int
) -> list[float | None] | None:
    count, squares, mean = np.zeros(depth_count), np.zeros(depth_count), None
    for depth, matrix in weights:
        mean = np.zeros((depth_count, len(matrix))) if mean is None else mean
        traversal.update_variance(depth, matrix, count, mean, squares)
    if not (count > 1).any():
        return None
    # The mean squared distance of all pairs is twice the variance, summed over the genes.
    return to_optional_list(np.sqrt(2 * squares / np.where(count > 1, count - 1, np.nan)))
