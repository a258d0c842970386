"""The annotations of Newick and NEXUS nodes, as columns that are built on demand."""

import warnings
from collections.abc import Callable
from functools import cache, partial

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from kinswarm.tools.formats.annotation_parser import gather_values, split_annotations
from kinswarm.tools.formats.column_types import infer_column_type
from kinswarm.tools.formats.rows import (
    ANCESTOR_COLUMNS,
    COLUMN_TYPES,
    LENGTH_COLUMNS,
    FileFormatError,
    cast_column,
    get_standard_name,
    get_unused_name,
)
from kinswarm.tools.formats.survivors import AMBIGUOUS_FLAG_COLUMNS
from kinswarm.tools.phylogeny.arrow import to_arrow
from kinswarm.tools.phylogeny.lineage import LABEL_COLUMNS

LazyColumns = dict[str, Callable[[], pa.Array]]

MAX_ANNOTATION_KEYS = 1000  # a column takes memory for every node, however few have its key
# The tree itself provides these columns, so an annotation with such a key is renamed.
_RESERVED_NAMES = {"id", "depth", *ANCESTOR_COLUMNS, *LABEL_COLUMNS, *LENGTH_COLUMNS}


def read_annotations(
    text: bytes, spans: NDArray[np.int32], node_count: int, nodes: NDArray[np.intp]
) -> LazyColumns:
    """Return a column for each key in `spans` of `text`, with a row for each of `nodes`."""
    encoded_keys, key_indices, value_spans = split_annotations(text, spans)
    keys = [key.decode() for key in encoded_keys]

    def read_values(key_index: int, convert: Callable[[pa.Array], pa.Array]) -> pa.Array:
        selected = value_spans[key_indices == key_index]
        buffers = [None, *map(pa.py_buffer, gather_values(text, selected))]
        values = pa.Array.from_buffers(pa.large_string(), len(selected), buffers).cast(pa.string())
        value_indices = np.full(node_count, -1, np.int32)
        value_indices[selected[:, 0]] = np.arange(len(selected))
        value_indices = value_indices[nodes]
        return convert(values).take(to_arrow(value_indices, pa.int32(), value_indices >= 0))

    columns: LazyColumns = {}
    for key_index in _select_keys(keys, key_indices):
        standard_name = get_standard_name(keys[key_index])
        name, convert = standard_name or keys[key_index], infer_column_type
        is_available = name not in _RESERVED_NAMES and name not in columns
        is_typed = name in COLUMN_TYPES or name.startswith("weight_")
        if is_available and is_typed and standard_name and name not in AMBIGUOUS_FLAG_COLUMNS:
            typed_column = cache(partial(read_values, key_index, partial(cast_column, name=name)))
            try:
                typed_column()
            except FileFormatError:  # the key has another meaning in this file
                is_available = False
            else:
                columns[name] = typed_column
                continue
        if not is_available:
            name = get_unused_name(name, {name, *keys, *columns})
        columns[name] = partial(read_values, key_index, convert)
    return columns


def _select_keys(keys: list[str], key_indices: NDArray[np.int32]) -> list[int]:
    """Return the indices of the keys that become columns, in the file's order."""
    if len(keys) <= MAX_ANNOTATION_KEYS:
        return list(range(len(keys)))
    warnings.warn(
        f"The annotations have {len(keys):,} distinct keys. Only the {MAX_ANNOTATION_KEYS:,} most "
        "frequent become columns.",
        stacklevel=2,
    )
    counts = np.bincount(key_indices)
    ranked = sorted(
        range(len(keys)), key=lambda index: (keys[index] not in COLUMN_TYPES, -counts[index])
    )
    return sorted(ranked[:MAX_ANNOTATION_KEYS])
