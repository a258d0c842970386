"""Small trees, and the files and lineages that hold them."""

import networkx as nx
import numpy as np
import pyarrow as pa
from hypothesis import strategies as st

import kinswarm
from kinswarm.tools.phylogeny.lineage import Tree
from kinswarm.tools.phylogeny.provenance import Provenance
from kinswarm.tools.phylogeny.schema import build_lineage_schema


def make_tree(parents, fitnesses):
    depths = []
    for parent in parents:
        depths.append(0 if parent < 0 else depths[parent] + 1)
    return Tree(np.int32(parents), np.int32(depths), np.float32(fitnesses))


@st.composite
def trees(draw, fitness=st.sampled_from([0, 0.25, 0.5, 1])):  # noqa: B008
    count = draw(st.integers(1, 40))
    parents = [draw(st.integers(-1, genome - 1)) for genome in range(count)]
    return make_tree(parents, [draw(fitness) for _ in range(count)])


def to_lineage(tree, orphans=(), missing=0, **columns):
    rows = []
    for genome, parent in enumerate(tree.parent.tolist()):
        rows.append(
            {
                "id": genome,
                "parent": None if parent < 0 or genome in orphans else parent,
                "founder": genome if parent < 0 else rows[parent]["founder"],
                "depth": int(tree.depth[genome]),
                "fitness": float(tree.fitness[genome]),
            }
        )
    table = pa.Table.from_pylist(rows, build_lineage_schema(2))
    for name, values in columns.items():
        table = table.append_column(name, pa.array(values))
    return kinswarm.Lineage(table, Provenance(engine="robots", finished=True, missing=missing))


def to_graph(tree):
    """Return `tree` as a DiGraph, with the artificial root as node -1."""
    return nx.DiGraph((parent, child) for child, parent in enumerate(tree.parent.tolist()))


def get_parents(source):
    """Return each genome's parents, by the ids of `source`."""
    rows = kinswarm.load(source).table.to_pylist()
    ids = [row.get("source_id", row["id"]) for row in rows]
    return {
        genome: [
            ids[parent]
            for parent in (row["parent"], *(row["other_parents"] or ()))
            if parent is not None
        ]
        for genome, row in zip(ids, rows, strict=True)
    }


def write_file(directory, name, content):
    path = directory / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path
