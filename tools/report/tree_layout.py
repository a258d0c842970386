"""The positions and colours of genomes in figures, computed in time linear in the tree size."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kinswarm.tools.phylogeny import traversal
from kinswarm.tools.phylogeny.tree import Tree
from kinswarm.tools.report.colours import COLOURS, MUTED_COLOURS, shade_colour

_MAX_CLADES = 40


class Clades(NamedTuple):
    """The leading founders and the large clades within their families, parents first."""

    roots: NDArray[np.intp]  # by clade, its root genome
    parent: list[int]  # by clade, the enclosing clade, or -1
    colours: list[str]
    genome_clades: NDArray[np.int8]  # by genome, its innermost clade, or -1
    leading_founders: NDArray[np.intp]  # sorted by subtree height, then by descendant count
    genome_families: NDArray[np.int8]  # by genome, its index in `leading_founders`, or -1


def find_clades(tree: Tree) -> Clades:
    genome_count, founder = len(tree.parent), traversal.find_founders(tree.parent)
    founders = np.flatnonzero(tree.parent < 0)
    subtree_heights = traversal.compute_heights_and_diameter(tree.parent, tree.depth)[0][founders]
    ranking = np.lexsort((-np.bincount(founder)[founders], -subtree_heights))
    leading_founders = founders[ranking[: len(COLOURS)]]
    genome_families = _build_index_map(leading_founders, genome_count)[founder]

    min_clade_size = max(genome_count // _MAX_CLADES + 1, 3)
    is_root = traversal.find_clade_roots(tree.parent, min_clade_size) & (genome_families >= 0)
    is_root[leading_founders] = True
    roots = np.flatnonzero(is_root)
    nearest_roots = traversal.find_nearest_selected(tree.parent, is_root)
    genome_clades = _build_index_map(roots, genome_count)[nearest_roots]
    shade_counts = [0] * len(leading_founders)
    colours = []
    for index in genome_families[roots]:
        colours.append(shade_colour(COLOURS[index], shade_counts[index]))
        shade_counts[index] += 1
    parent = np.where(tree.parent[roots] < 0, -1, genome_clades[tree.parent[roots]])
    return Clades(roots, parent.tolist(), colours, genome_clades, leading_founders, genome_families)


def compute_colour_indices(
    tree: Tree, clades: Clades, genomes: NDArray[np.intp]
) -> NDArray[np.uint8]:
    """Return the index of each of `genomes` into `clades.colours + MUTED_COLOURS`."""
    founders = traversal.find_founders(tree.parent)[genomes]
    muted_indices = len(clades.colours) + founders % len(MUTED_COLOURS)
    clade = clades.genome_clades[genomes]
    return np.where(clade < 0, muted_indices, clade).astype(np.uint8)


def _build_index_map(genomes: NDArray[np.intp], genome_count: int) -> NDArray[np.int8]:
    """Return each genome's index in `genomes`, or -1. An extra last entry maps genome -1 to -1."""
    indices = np.full(genome_count + 1, -1, np.int8)
    indices[genomes] = np.arange(len(genomes))
    return indices


def compute_y_positions(tree: Tree) -> NDArray[np.float32]:
    """Return each genome's y position, from 0 to 1, such that no two edges cross."""
    preorder_index = traversal.compute_preorder(tree.parent, _order_siblings(tree))
    preorder_genomes = np.empty(len(preorder_index), np.int32)
    preorder_genomes[preorder_index] = np.arange(len(preorder_index), dtype=np.int32)
    y_positions = np.empty(len(preorder_index), np.float32)
    if is_swarm(tree):  # each depth spans the y axis
        widths = np.bincount(tree.depth)
        starts = (widths.cumsum() - widths).astype(np.int32)
        genomes = preorder_genomes[traversal.argsort_keys(tree.depth[preorder_genomes])]
        y_positions[genomes] = np.arange(len(genomes), dtype=np.int32) - np.repeat(starts, widths)
        return (y_positions + 0.5) / widths.astype(np.float32)[tree.depth]
    # The leaves are evenly spread, and each genome is centred on its subtree's leaves.
    is_leaf = (traversal.count_offspring(tree.parent) == 0).astype(np.int32)
    leaf_offsets = np.cumsum(is_leaf[preorder_genomes], dtype=np.int32)[preorder_index] - is_leaf
    leaf_counts = traversal.sum_subtrees(tree.parent, is_leaf)
    y_positions[:] = (leaf_offsets + leaf_counts / 2) / is_leaf.sum()
    return y_positions


def is_swarm(tree: Tree) -> bool:
    """Return whether the population at most depths is at least half of its maximum."""
    widths = np.bincount(tree.depth)
    is_steady = min(widths[0], np.median(widths)) >= widths.max() / 2
    # Differential evolution grows long chains that end at many depths, and would zigzag.
    if widths[-1] < widths[0] / 2:
        leaf_count = np.count_nonzero(traversal.count_offspring(tree.parent) == 0)
        is_steady &= leaf_count > len(tree.parent) / 20
    return bool(is_steady and widths[0] > 1) and tree.lengths is None


def _order_siblings(tree: Tree) -> NDArray[np.int32]:
    """Return a sibling order with short subtrees on both sides, which centres the long ones."""
    subtree_heights = traversal.compute_heights_and_diameter(tree.parent, tree.depth)[0]
    rng = np.random.default_rng(0)
    is_above = rng.integers(2, size=len(subtree_heights), dtype=np.int8).view(np.bool_)
    sort_keys = np.where(is_above, 2 * subtree_heights.max() - subtree_heights, subtree_heights)
    return traversal.argsort_keys(sort_keys)


def subsample_indices(count: int, max_count: int) -> NDArray[np.intp]:
    """Return at most `max_count` evenly spaced indices from 0 to `count` - 1, both included."""
    return np.linspace(0, count - 1, min(count, max_count)).round().astype(np.intp)
