"""The peers' side of phylogeny.py: ALife CSV to depths, pruning and Newick, at their fastest.

PEER IN.csv OUT.nwk [--prune]
"""

import sys
from pathlib import Path


def convert_with_phyloframe(source, prune):
    import polars as pl
    from phyloframe import legacy as pf

    frame = pl.read_csv(source, columns=["id", "ancestor_list", "extant"])
    frame = pf.alifestd_try_add_ancestor_id_col_polars(frame).drop("ancestor_list")
    frame = frame.with_columns(name=pl.col("id"))
    if not pf.alifestd_has_contiguous_ids_polars(frame):
        frame = frame.sort("id")  # in these files, this puts parents first
    frame = pf.alifestd_mark_node_depth_polars(frame)
    if prune:
        frame = pf.alifestd_prune_extinct_lineages_polars(frame)
        frame = pf.alifestd_assign_contiguous_ids_polars(frame)
    return pf.alifestd_as_newick_polars(frame, taxon_label="name")


def convert_with_tskit(source, prune):
    """tskit reads no ALife file, so pyarrow does. It is spared the labels of the inner nodes."""
    import numpy as np
    import pyarrow.compute as pc
    import pyarrow.csv
    import tskit

    options = pyarrow.csv.ConvertOptions(include_columns=["id", "ancestor_list", "extant"])
    table = pyarrow.csv.read_csv(source, convert_options=options)
    ancestors = pc.replace_substring(pc.ascii_trim(table["ancestor_list"], "[]"), "none", "-1")
    ids, parents, extant = (
        np.from_dlpack(column.cast("int32").combine_chunks())
        for column in (table["id"], ancestors, table["extant"])
    )
    root = len(ids)
    parent, flags = np.full(root + 1, root, np.int32), np.zeros(root + 1, np.uint32)
    parent[ids], flags[ids] = np.where(parents < 0, root, parents), extant
    depth, parent_rows = (np.arange(root + 1) < root).astype(np.int32), parent
    while (parent_rows != root).any():  # far faster than Tree.depth
        depth, parent_rows = depth + depth[parent_rows], parent_rows[parent_rows]

    tables = tskit.TableCollection(1)
    tables.nodes.set_columns(flags=flags, time=depth.max() - depth)
    children = np.arange(root, dtype=np.int32)
    tables.edges.set_columns(np.zeros(root), np.ones(root), parent[:root], children)
    tables.sort()
    if prune:
        tables.simplify(keep_unary=True)
    return tables.tree_sequence().first().as_newick(precision=0)


if __name__ == "__main__":
    peer, source, out, *flags = sys.argv[1:]
    convert = {"phyloframe": convert_with_phyloframe, "tskit": convert_with_tskit}[peer]
    Path(out).write_text(convert(source, "--prune" in flags))
