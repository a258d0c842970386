"""Writers of the formats that store every column: ALife CSV, ALife Parquet and GraphML."""

import json
from collections.abc import Iterator
from itertools import chain
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
lazy import pyarrow.parquet as pq

from kinswarm.tools.formats.csv_reader import FORMULA_PATTERN
from kinswarm.tools.phylogeny import traversal
from kinswarm.tools.phylogeny.arrow import get_string_buffers, to_arrow, to_string_array
from kinswarm.tools.phylogeny.lazy_lineage import (
    BATCH_ROWS,
    LazyLineage,
    build_life_flags,
    enumerate_batches,
)
from kinswarm.tools.phylogeny.tree import Tree

_NUMBER_PATTERN = r"^[-+]?(\d+\.?\d*|\.\d+|inf)([eE][-+]?\d+)?$"
_INVALID_XML_PATTERN = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x{fffe}\x{ffff}]"
_XML_ESCAPES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "\r": "&#13;"}


def build_alife_batches(source: LazyLineage) -> Iterator[pa.RecordBatch]:
    tree = source.tree
    founders, survivors = traversal.find_founders(tree.parent), tree.get_survivors()
    is_orphan = np.zeros(len(tree.parent), np.bool_)
    is_orphan[tree.orphans] = True
    for rows, batch in enumerate_batches(source.read_traits()):
        traits = dict(zip(batch.schema.names, batch.columns, strict=True))
        columns = {
            "id": _get_ids(tree, np.arange(rows.start, rows.stop)),
            "ancestor_list": _format_ancestor_lists(tree, rows),
        }
        if source.provenance.engine != "imported" and {"birth", "steps"} <= traits.keys():
            columns["origin_time"] = traits.pop("birth")
            columns["destruction_time"] = pc.add(columns["origin_time"], traits.pop("steps"))
        columns |= {n: traits.pop(n) for n in ("origin_time", "destruction_time") if n in traits}
        columns["extant"] = to_arrow(survivors[rows], pa.bool_())
        columns |= build_life_flags(tree, rows)
        if len(tree.orphans):
            columns["orphan"] = to_arrow(is_orphan[rows], pa.bool_())
        if tree.lengths is not None:
            lengths = tree.lengths[rows]
            columns["branch_length"] = to_arrow(lengths, pa.float64(), ~np.isnan(lengths))
        columns["founder"] = _get_ids(tree, founders[rows])
        columns["depth"] = to_arrow(tree.depth[rows], pa.int32())
        yield pa.record_batch(columns | traits)


def _get_ids(tree: Tree, rows: Any) -> pa.Array:
    return to_arrow(tree.get_ids(rows), pa.int64(), rows >= 0)


def _format_ancestor_lists(tree: Tree, rows: slice) -> pa.Array:
    """The standard allows the nearest recorded ancestor, which for an orphan is its founder."""
    parents = _get_ids(tree, tree.parent[rows]).cast(pa.string())
    first, last = np.searchsorted(tree.links[:, 0], np.array([rows.start, rows.stop], np.int32))
    if first < last:
        children, other_parents = tree.links[first:last].T
        starts = np.searchsorted(children, np.arange(rows.start, rows.stop + 1))
        other_ids = _concatenate(",", _get_ids(tree, other_parents).cast(pa.string()))
        lists = pa.ListArray.from_arrays(to_arrow(starts, pa.int32()), other_ids)
        parents = _concatenate(parents, pc.binary_join(lists, _to_scalar("")))
    return _concatenate("[", parents.fill_null(_to_scalar("none")), "]")


def write_parquet(source: LazyLineage, file: BinaryIO) -> None:
    batches = build_alife_batches(source)
    first = next(batches)
    with pq.ParquetWriter(file, first.schema, use_dictionary=False) as writer:
        for batch in chain([first], batches):
            writer.write_batch(batch)


def write_csv(source: LazyLineage, file: BinaryIO) -> None:
    """pyarrow's writer quotes all text or none, and the C++ readers of ALife keep the quotes."""
    for index, batch in enumerate(build_alife_batches(source)):
        if not index:
            file.write(
                f"{','.join(_format_csv_cells(to_string_array(batch.schema.names)).to_pylist())}\n".encode()
            )
        cells = [_format_csv_cells(column).fill_null(_to_scalar("")) for column in batch.columns]
        cells[-1] = _concatenate(cells[-1], "\n")
        _write_lines(file, pc.binary_join_element_wise(*cells, _to_scalar(",")))


def _format_csv_cells(column: pa.Array) -> pa.Array:
    text = _to_text(column)
    if pa.types.is_primitive(column.type):
        return text
    is_formula = pc.match_substring_regex(text, f"^{FORMULA_PATTERN}")
    if pc.any(is_formula).as_py():
        is_formula = pc.and_not(is_formula, pc.match_substring_regex(text, _NUMBER_PATTERN))
        text = pc.if_else(is_formula, _concatenate("'", text), text)
    quoted = _concatenate('"', pc.replace_substring(text, '"', '""'), '"')
    return pc.if_else(pc.match_substring_regex(text, '[",;\t\r\n]'), quoted, text)


def write_graphml(source: LazyLineage, file: BinaryIO) -> None:
    file.write(b'<?xml version="1.0" encoding="UTF-8"?>\n')
    file.write(b'<graphml xmlns="http://graphml.graphdrawing.org/xmlns">\n')
    for index, batch in enumerate(build_alife_batches(source)):
        data = batch.drop_columns(["id", "ancestor_list"])
        if not index:
            for key, name in enumerate(_escape_xml(to_string_array(data.schema.names)).to_pylist()):
                attributes = f'attr.name="{name}" attr.type="{_get_graphml_type(data[key].type)}"'
                file.write(f'<key id="d{key}" for="node" {attributes}/>\n'.encode())
            file.write(b'<graph edgedefault="directed">\n')
        values = [
            _concatenate(f'<data key="d{key}">', _escape_xml(column), "</data>").fill_null(
                _to_scalar("")
            )
            for key, column in enumerate(data.columns)
        ]
        _write_lines(
            file, _concatenate('<node id="', _to_text(batch["id"]), '">', *values, "</node>\n")
        )
    tree = source.tree
    first_parents = np.flatnonzero(tree.parent >= 0)
    for children, parents in ((first_parents, tree.parent[first_parents]), tree.links.T):
        for start in range(0, len(children), BATCH_ROWS):
            source_ids, target_ids = (
                _to_text(_get_ids(tree, rows[start : start + BATCH_ROWS]))
                for rows in (parents, children)
            )
            _write_lines(
                file, _concatenate('<edge source="', source_ids, '" target="', target_ids, '"/>\n')
            )
    file.write(b"</graph>\n</graphml>\n")


def _get_graphml_type(data_type: pa.DataType) -> str:
    if pa.types.is_integer(data_type) or pa.types.is_floating(data_type):
        return "long" if pa.types.is_integer(data_type) else "double"
    return "boolean" if pa.types.is_boolean(data_type) else "string"


def _escape_xml(column: pa.Array) -> pa.Array:
    text = _to_text(column)
    if not pa.types.is_primitive(column.type):
        for character, escape in _XML_ESCAPES.items():
            text = pc.replace_substring(text, character, escape)
        text = pc.replace_substring_regex(text, _INVALID_XML_PATTERN, "\ufffd")
    return text


def _to_text(column: pa.Array) -> pa.Array:
    if not pa.types.is_nested(column.type):
        return column.cast(pa.string())
    values = column.to_pylist()
    return pa.array([v if v is None else json.dumps(v, default=str) for v in values], pa.string())


def _concatenate(*parts: Any) -> pa.Array:
    columns = (_to_scalar(part) if isinstance(part, str) else part for part in (*parts, ""))
    return pc.binary_join_element_wise(*columns)


def _to_scalar(value: str) -> pa.Scalar:
    return to_string_array([value])[0]


def _write_lines(file: BinaryIO, lines: pa.Array) -> None:
    starts, text = get_string_buffers(lines)
    file.write(text[starts[0] : starts[-1]].data)


WRITERS = {"csv": write_csv, "parquet": write_parquet, "graphml": write_graphml}
