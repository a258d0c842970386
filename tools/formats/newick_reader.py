"""Reads Newick and NEXUS. Several trees in one file form one forest."""

import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from kinswarm.tools.formats.annotations import LazyColumns, read_annotations
from kinswarm.tools.formats.newick_formatter import ROOT
from kinswarm.tools.formats.newick_parser import NewickParser, ParseError
from kinswarm.tools.formats.nexus_parser import TreesBlock, parse_nexus, translate_labels
from kinswarm.tools.formats.rows import (
    FileFormatError,
    RowReader,
    cast_batch,
    cast_column,
    parse_node_ids,
    read_utf8_bytes,
)
from kinswarm.tools.formats.signatures import COUNT_HEADER, NEXUS_HEADER
from kinswarm.tools.phylogeny.arrow import to_arrow, to_numpy, to_string_array
from kinswarm.tools.phylogeny.lazy_lineage import to_batches


def read_newick_rows(path: Path) -> RowReader:
    text = read_utf8_bytes(path)
    parser, blocks = _parse_text(text)
    parent = np.asarray(parser.parent)[: parser.node_count]
    labels = translate_labels(_get_labels(parser), parent, blocks)

    roots = np.flatnonzero(parent < 0)
    is_artificial = pc.equal(
        labels.take(to_arrow(roots, pa.int64())), to_string_array([ROOT.decode()])[0]
    )
    is_genome = np.ones(len(parent), np.bool_)
    is_genome[roots[to_numpy(is_artificial, False)]] = False
    nodes = np.flatnonzero(is_genome)
    has_artificial_root = len(nodes) < len(parent)
    lengths = np.asarray(parser.lengths)[: len(parent)]
    if has_artificial_root:
        rows_by_node = np.full(len(parent) + 1, -1, np.int32)  # the last entry is for index -1
        rows_by_node[nodes] = np.arange(len(nodes), dtype=np.int32)
        parent, lengths = rows_by_node[parent[nodes]], lengths[nodes]
        labels = labels.filter(to_arrow(is_genome, pa.bool_()))

    spans = np.asarray(parser.annotation_spans)[: parser.annotation_count]
    annotations = read_annotations(text, spans, parser.node_count, nodes) if len(spans) else {}
    orphan_depths = _pop_orphan_depths(annotations, lengths)
    columns = _build_tree_columns(parent, labels, lengths, orphan_depths, has_artificial_root)

    def build_table(names: list[str]) -> pa.Table:
        return pa.table({n: columns[n] if n in columns else annotations[n]() for n in names})

    def read_batches(names: list[str]) -> Iterator[pa.RecordBatch]:
        return map(cast_batch, to_batches(build_table(names)))

    all_names = [*columns, *annotations]
    return RowReader(
        all_names,
        read_batches,
        lambda: build_table(all_names),
        lambda index: f"node {index + 1}",
        has_artificial_root=has_artificial_root,
    )


def _parse_text(text: bytes) -> tuple[NewickParser, list[TreesBlock]]:
    parser = NewickParser(text)
    try:
        if header := re.match(NEXUS_HEADER, text):
            return parser, parse_nexus(text, header.end(), parser)
        if b";" not in text and b"(" not in text:
            raise FileFormatError("it holds no Newick tree, which would end with ';'.")
        if not (header := re.match(COUNT_HEADER, text)):
            parser.parse_forest(0)
        elif b"(" in text[parser.parse_forest(header.end(), count := int(header["tree_count"])) :]:
            message = (
                f"The file's header gives a tree count of {count}, so later trees are ignored."
            )
            warnings.warn(message, stacklevel=2)
    except ParseError as error:
        offset, reason = error.args
        line, column = text.count(b"\n", 0, offset) + 1, offset - text.rfind(b"\n", 0, offset)
        raise FileFormatError(f"at line {line}, column {column}, {reason}") from None
    return parser, []


def _get_labels(parser: NewickParser) -> pa.Array:
    """Return each node's label, or null."""
    indices = np.asarray(parser.label_indices)[: parser.node_count]
    buffers = [None, pa.py_buffer(parser.label_starts), pa.py_buffer(parser.labels)]
    labels = pa.Array.from_buffers(pa.large_string(), parser.label_count, buffers)
    return labels.take(to_arrow(indices, pa.int32(), indices >= 0))


def _pop_orphan_depths(
    annotations: LazyColumns, lengths: NDArray[np.float64]
) -> NDArray[np.float64] | None:
    """Remove the orphan keys from `annotations`. Return each orphan's depth, and 0 elsewhere."""
    depths: Any = None
    if "orphan_depth" in annotations:
        depths = to_numpy(cast_column(annotations.pop("orphan_depth")(), "depth"), 0)
    if "orphan" in annotations:
        is_orphan = to_numpy(annotations.pop("orphan")(), False)
        depths = np.where(is_orphan, lengths, 0 if depths is None else depths)
    return depths  # type: ignore[no-any-return]


def _build_tree_columns(
    parent: NDArray[np.int32],
    labels: pa.Array,
    lengths: NDArray[np.float64],
    orphan_depths: NDArray[np.float64] | None,
    has_artificial_root: bool,
) -> dict[str, pa.Array]:
    ids = parse_node_ids(labels)
    columns = {"label": labels} if ids is None else {}
    ids = to_arrow(np.arange(len(parent)), pa.int64()) if ids is None else ids
    parent_ids = to_numpy(ids, -1)[parent]
    columns |= {"id": ids, "ancestor_id": to_arrow(parent_ids, pa.int64(), parent >= 0)}

    # Under the artificial root, these are the lengths that the writer gives to a tree without any.
    is_unit = lengths == 1
    if orphan_depths is not None:
        is_orphan = orphan_depths != 0
        is_unit = np.where(is_orphan, lengths == orphan_depths, is_unit)
        columns["orphan"] = to_arrow(is_orphan, pa.bool_())
        columns["depth"] = to_arrow(orphan_depths, pa.float64(), is_orphan)
    if not (has_artificial_root and is_unit.all()):
        columns["branch_length"] = to_arrow(lengths, pa.float64(), ~np.isnan(lengths))
    return columns
