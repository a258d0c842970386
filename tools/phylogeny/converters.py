"""Converts a lineage to pandas, networkx and tskit objects, importing each on demand."""

from importlib import import_module
from typing import Any

import numpy as np
import pyarrow as pa

from kinswarm.hostsim.errors import KinswarmError
from kinswarm.tools.phylogeny.lineage import Lineage
from kinswarm.tools.phylogeny.summary import warn_of_first_parents, warn_of_orphans
from kinswarm.tools.phylogeny.tree import Tree


def import_optional(name: str) -> Any:
    try:
        return import_module(name)
    except ModuleNotFoundError:
        raise KinswarmError(
            f"This conversion requires {name}. Install it with: pip install {name}"
        ) from None


def to_dataframe(table: pa.Table) -> Any:
    pd = import_optional("pandas")
    nullable = {pa.int32(): pd.Int32Dtype(), pa.int64(): pd.Int64Dtype()}
    frame = table.to_pandas()
    for name, column in zip(table.column_names, table.columns, strict=True):
        if column.type in nullable and (column.null_count or name == "parent"):
            frame[name] = column.to_pandas(types_mapper=nullable.get)
    return frame


def to_digraph(lineage: Lineage) -> Any:
    tree, graph = lineage.tree(), import_optional("networkx").DiGraph()
    ids = tree.get_ids(np.arange(len(tree.parent)))
    excluded_names = {"id", "parent", "other_parents", "source_id"}
    names = [name for name in lineage.table.column_names if name not in excluded_names]
    for genome, row in zip(ids.tolist(), lineage.table.select(names).to_pylist(), strict=True):
        row["founder"] = int(ids[row["founder"]])
        graph.add_nodes_from(
            [(genome, {name: value for name, value in row.items() if value is not None})]
        )
    children = np.flatnonzero(tree.parent >= 0)
    graph.add_edges_from(ids[np.column_stack([tree.parent[children], children])].tolist())
    graph.add_edges_from(ids[tree.links[:, ::-1]].tolist())
    for orphan in tree.orphans:
        graph.edges[ids[tree.parent[orphan]], ids[orphan]]["orphan"] = True
    warn_of_orphans(tree, "the graph")
    return graph


def to_tree_sequence(tree: Tree) -> Any:
    tskit = import_optional("tskit")
    children = np.flatnonzero(tree.parent >= 0).astype(np.int32)
    distances = tree.compute_distances()
    ages = distances.max(initial=0) - distances
    is_timed = tree.has_lengths() and (ages[tree.parent[children]] > ages[children]).all()
    if not is_timed:  # tskit has no branches of length 0
        ages = (tree.depth.max(initial=0) - tree.depth).astype(np.float64)
    tables = tskit.TableCollection(sequence_length=1)
    tables.time_units = tskit.TIME_UNITS_UNKNOWN if is_timed else "generations"
    flags = tree.get_survivors().astype(np.uint32) * np.uint32(tskit.NODE_IS_SAMPLE)
    tables.nodes.set_columns(flags=flags, time=ages)
    left, right = np.zeros(len(children)), np.ones(len(children))
    tables.edges.set_columns(left=left, right=right, parent=tree.parent[children], child=children)
    tables.sort()
    warn_of_orphans(tree, "the tree sequence")
    warn_of_first_parents(tree, "the tree sequence")
    return tables.tree_sequence()
