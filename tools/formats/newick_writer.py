"""Newick and NEXUS files, with the annotations that make their survivors read back."""

from dataclasses import replace
from typing import BinaryIO

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
lazy import pyarrow.compute as pc

from kinswarm.tools.formats.newick_formatter import (
    NEWICK_PUNCTUATION,
    NEXUS_PUNCTUATION,
    ROOT,
    format_taxon_labels,
    write_clades,
)
from kinswarm.tools.formats.survivors import choose_default_rule
from kinswarm.tools.phylogeny import traversal
from kinswarm.tools.phylogeny.arrow import to_arrow
from kinswarm.tools.phylogeny.tree import Tree


def write_newick(tree: Tree, file: BinaryIO, punctuation: bytes = NEWICK_PUNCTUATION) -> None:
    """Write `tree` as one Newick tree, quoting each label that has a byte of `punctuation`."""
    has_root = _needs_artificial_root(tree)
    write_clades(tree, file.write, has_root, _get_extant_marks(tree, has_root), punctuation)


def write_nexus(tree: Tree, file: BinaryIO) -> None:
    """Write a TAXA and a TREES block. Without TAXA, readers take a leaf's id for a taxon index."""
    file.write(b"#NEXUS\n")
    if len(taxa := _get_leaf_names(tree)):
        file.write(b"BEGIN TAXA;\nDIMENSIONS NTAX=%d;\nTAXLABELS\n" % len(taxa))
        file.write(format_taxon_labels(taxa))
        file.write(b";\nEND;\n")
    file.write(b"BEGIN TREES;\nTREE lineage = [&R] ")
    write_newick(tree, file, NEXUS_PUNCTUATION)
    file.write(b"END;\n")


def _needs_artificial_root(tree: Tree) -> bool:
    """A single founder needs one too if the reader would discard it or find no node."""
    if np.count_nonzero(tree.parent < 0) != 1:
        return True
    if tree.labels is None:
        return False
    label = tree.labels[0].as_py()
    return bool(label == ROOT.decode() or (not label and len(tree.parent) == 1))


def _get_extant_marks(tree: Tree, has_root: bool) -> NDArray[np.int8] | None:
    """Return the `extant_marks` of `write_clades`, or None if the default rule needs none."""
    survivors = tree.get_survivors()
    written_tree = replace(tree, links=tree.links[:0])
    default_rule = choose_default_rule(written_tree, has_root)
    if np.array_equal(written_tree.with_survivors(default_rule).get_survivors(), survivors):
        return None
    return survivors.astype(np.int8) if survivors.any() else -(tree.parent < 0).astype(np.int8)


def _get_leaf_names(tree: Tree) -> pa.Array:
    leaves = np.flatnonzero(traversal.count_offspring(tree.parent) == 0)
    if tree.labels is None:
        return to_arrow(tree.get_ids(leaves), pa.int64()).cast(pa.large_string())
    names = tree.labels.take(to_arrow(leaves, pa.int64())).unique().drop_null()
    return names.filter(pc.binary_length(names).cast(pa.bool_()))
