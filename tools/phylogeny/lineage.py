"""A lineage table with its provenance. See docs/formats.md."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
lazy import pyarrow.compute as pc

from kinswarm.tools.phylogeny.arrow import to_numpy
from kinswarm.tools.phylogeny.lives import attach_lives
from kinswarm.tools.phylogeny.provenance import Provenance
from kinswarm.tools.phylogeny.tree import TREE_COLUMNS, Tree
lazy from kinswarm.tools.phylogeny.converters import to_dataframe, to_digraph, to_tree_sequence

__all__ = [
    "LABEL_COLUMNS",
    "LIFE_FLAG_COLUMNS",
    "TREE_COLUMNS",
    "Lineage",
    "Tree",
    "read_labels",
]

LABEL_COLUMNS = ["taxon_label", "label"]
# Maps a field of `Tree` to the column that stores it in an export or in a subtree's lineage.
LIFE_FLAG_COLUMNS = {"completed": "is_completed_life", "final": "is_final_life"}


@dataclass(frozen=True, eq=False, repr=False)
class Lineage:
    """All genomes of an experiment.

    `table` has one row per genome, with the columns that docs/formats.md lists. `provenance`
    describes how it was produced.
    """

    table: pa.Table
    provenance: Provenance
    # These describe the table's `extant` column, if it has one.
    survivor_rule: str = "extant"
    extinction_step: int | None = None

    def __repr__(self) -> str:
        seed = "" if self.provenance.seed is None else f", seed {self.provenance.seed}"
        return f"<Lineage of {len(self.table):,} genomes{seed}>"

    def tree(self) -> Tree:
        """Return the tree of `parent` links. Raises `KinswarmError` for an invalid row."""

        def read_optional_column(name: str, fill_value: float) -> Any:
            if name not in self.table.column_names:
                return None
            return to_numpy(self.table[name], fill_value)

        tree = Tree.from_batches(self.table.select(TREE_COLUMNS).to_batches(), len(self.table))
        if (extant := read_optional_column("extant", False)) is None:
            tree = attach_lives(tree, self.provenance, lambda name: to_numpy(self.table[name], -1))
        else:
            tree = replace(
                tree,
                extant=extant,
                survivor_rule=self.survivor_rule,
                extinction_step=self.extinction_step,
                **{
                    field: read_optional_column(name, False)
                    for field, name in LIFE_FLAG_COLUMNS.items()
                },
            )
        return replace(
            tree,
            ids=read_optional_column("source_id", -1),
            lengths=read_optional_column("branch_length", np.nan),
            labels=read_labels(self.table),
        )

    def to_pandas(self) -> Any:
        """Return a `DataFrame`. `parent` and integer columns with nulls are nullable integers."""
        return to_dataframe(self.table)

    def to_networkx(self) -> Any:
        """Return a `DiGraph` with an edge from each known parent. Columns are node attributes."""
        return to_digraph(self)

    def to_tskit(self) -> Any:
        """Return a one-tree `TreeSequence`, with a node per row and the survivors as samples."""
        return to_tree_sequence(self.tree())


def read_labels(table: pa.Table) -> pa.Array | None:
    """Return the first non-null value of `LABEL_COLUMNS` in each row, or None if all are null."""
    label_columns = [table[name] for name in LABEL_COLUMNS if name in table.column_names]
    if all(column.null_count == len(table) for column in label_columns):
        return None
    return pc.coalesce(
        *(column.cast(pa.large_string()) for column in label_columns)
    ).combine_chunks()
