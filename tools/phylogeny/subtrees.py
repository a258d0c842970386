"""Subtrees: the survivors' ancestry, the branching points, and one genome's line of descent."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from kinswarm.hostsim.errors import KinswarmError
from kinswarm.tools.phylogeny import traversal
from kinswarm.tools.phylogeny.arrow import to_arrow
from kinswarm.tools.phylogeny.lazy_lineage import LazyLineage, enumerate_batches
from kinswarm.tools.phylogeny.summary import describe_extinction
from kinswarm.tools.phylogeny.tree import Tree


def prune_lineage(source: LazyLineage) -> LazyLineage:
    """Return the survivors of `source` and their ancestors, through all parents."""
    tree = source.tree
    return _select_subtree(
        source, traversal.mark_ancestors(tree.parent, tree.links, tree.get_survivors())
    )


def collapse_lineage(source: LazyLineage) -> LazyLineage:
    """Remove the unary nodes of `source`, adding their branch lengths to the branch below."""
    tree = source.tree
    is_retained = (
        (traversal.count_offspring(tree.parent) != 1) | (tree.parent < 0) | tree.get_survivors()
    )
    is_retained[tree.links] = True
    lengths = tree.get_branch_lengths()
    traversal.accumulate_down(tree.parent, lengths, is_retained)
    founders = np.flatnonzero(tree.parent < 0)
    lengths[founders] = tree.get_root_lengths(founders) if len(founders) > 1 else np.nan
    parent = np.where(
        tree.parent < 0, -1, traversal.find_nearest_selected(tree.parent, is_retained)[tree.parent]
    )
    depth = (parent >= 0).astype(np.int32)
    traversal.accumulate_down(parent, depth)
    collapsed_tree = replace(
        tree,
        parent=parent,
        depth=depth,
        orphans=tree.orphans[:0],
        extant=tree.get_survivors(),
        lengths=lengths,
    )
    return _select_subtree(replace(source, tree=collapsed_tree), is_retained)


def extract_line_of_descent(source: LazyLineage, genome: int | str | None) -> LazyLineage:
    """Return the path from the founder to `genome`, through first parents.

    If `genome` is None, use the fittest completed life of the last generation.
    """
    tree = replace(source.tree, links=source.tree.links[:0])
    is_selected = np.zeros(len(tree.parent), np.bool_)
    is_selected[_find_fittest_final_life(tree) if genome is None else tree.find_row(genome)] = True
    is_in_line = traversal.mark_ancestors(tree.parent, tree.links, is_selected)
    tree = replace(
        tree, extant=is_selected, survivor_rule="extant", extinction_step=None, final=None
    )
    return _select_subtree(replace(source, tree=tree), is_in_line)


def find_common_ancestor(tree: Tree, genomes: Sequence[int | str] | None) -> int | None:
    """Return the id of the most recent common ancestor of `genomes`, or of the survivors.

    Returns None if their founders differ, and raises KinswarmError if unknown parents affect it.
    """
    is_selected = tree.get_survivors()
    if genomes is not None:
        is_selected = np.zeros(len(tree.parent), np.bool_)
        genome_list = [genomes] if isinstance(genomes, int | str) else genomes
        is_selected[[tree.find_row(genome) for genome in genome_list]] = True
    clade_counts = traversal.sum_subtrees(tree.parent, is_selected.astype(np.int32))
    row = find_common_ancestor_row(clade_counts, int(is_selected.sum()))
    if row is not None and not are_joins_known(tree, clade_counts):
        raise KinswarmError("Some parents are unknown, and the common ancestor depends on them.")
    return None if row is None else int(tree.get_ids(row))


def find_common_ancestor_row(clade_counts: NDArray[np.int32], count: int) -> int | None:
    """`clade_counts` holds how many of the `count` selected genomes are in each clade."""
    common = np.flatnonzero(clade_counts == count)
    return int(common[-1]) if count and len(common) else None


def are_joins_known(tree: Tree, clade_counts: NDArray[np.int32]) -> bool:
    """Whether each gap has all or none of its family's selected genomes in its clade."""
    gaps = tree.find_gaps()
    return bool(
        np.all((clade_counts[gaps] == 0) | (clade_counts[gaps] == clade_counts[tree.parent[gaps]]))
    )


def _find_fittest_final_life(tree: Tree) -> int:
    if not tree.get_survivors().any():
        raise KinswarmError(f"{describe_extinction(tree)} Name a genome with --genome.")
    rows = np.flatnonzero(tree.get_final_lives())
    if not len(rows):  # as in a pruned tree: take each survivor's nearest completed ancestor
        survivors = np.flatnonzero(tree.get_survivors())
        has_fitness = ~np.isnan(tree.get_completed_fitness())
        ancestors = traversal.find_nearest_selected(tree.parent, has_fitness)[survivors]
        rows = np.where(ancestors < 0, survivors, ancestors)
    return int(rows[np.nan_to_num(tree.get_completed_fitness()[rows], nan=-np.inf).argmax()])


def _select_subtree(source: LazyLineage, is_retained: NDArray[np.bool_]) -> LazyLineage:
    """The mask `is_retained` must include the parents of every genome that it includes."""
    tree, rows = source.tree, np.flatnonzero(is_retained)
    new_row = np.empty(len(is_retained) + 1, np.int32)
    new_row[rows], new_row[-1] = np.arange(len(rows)), -1
    subtree = Tree(
        parent=new_row[tree.parent[rows]],
        depth=tree.depth[rows],
        fitness=tree.fitness[rows],
        orphans=new_row[tree.orphans[is_retained[tree.orphans]]].astype(np.intp),
        links=new_row[tree.links[is_retained[tree.links[:, 0]]]],
        ids=tree.get_ids(rows),
        extant=tree.get_survivors()[rows],
        survivor_rule=tree.survivor_rule,
        extinction_step=tree.extinction_step,
        completed=None if tree.completed is None else tree.completed[rows],
        # A subset of the last generation's lives would give a biased mean, so it keeps all or none.
        final=None if tree.final is None else tree.final[rows] & is_retained[tree.final].all(),
        lengths=None if tree.lengths is None else tree.lengths[rows],
        labels=None if tree.labels is None else tree.labels.take(rows),
    )

    def read_traits() -> Iterator[pa.RecordBatch]:
        for row_slice, batch in enumerate_batches(source.read_traits()):
            yield batch.filter(to_arrow(is_retained[row_slice], pa.bool_()))

    provenance = msgspec.structs.replace(source.provenance, genomes=len(rows))
    return LazyLineage.from_batches(subtree, provenance, read_traits)
