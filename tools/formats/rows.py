"""The interface of every format's reader, and the column types and file access they share."""

import codecs
import re
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
lazy import pyarrow.compute as pc

from kinswarm.hostsim.errors import KinswarmError
from kinswarm.tools.formats.survivors import (
    AMBIGUOUS_FLAG_COLUMNS,
    COUNT_COLUMNS,
    END_TIME_COLUMNS,
    FLAG_COLUMNS,
    NULL_WORDS,
)
from kinswarm.tools.phylogeny.arrow import to_numpy, to_string_array
from kinswarm.tools.phylogeny.lazy_lineage import STRUCTURE_COLUMNS, get_weight_names, to_batches
from kinswarm.tools.phylogeny.lineage import LABEL_COLUMNS, LIFE_FLAG_COLUMNS

ANCESTOR_COLUMNS = ["ancestor_list", "ancestor_id"]
LENGTH_COLUMNS = ["branch_length", "edge_length"]
TEXT_COLUMNS = ["id", *ANCESTOR_COLUMNS, *LABEL_COLUMNS]
# The columns that define the tree, and the types that they are read as.
COLUMN_TYPES = {
    **dict.fromkeys(TEXT_COLUMNS, pa.string()),
    **dict.fromkeys([*COUNT_COLUMNS, *END_TIME_COLUMNS, "depth", *LENGTH_COLUMNS], pa.float64()),
    **dict.fromkeys([*FLAG_COLUMNS, *LIFE_FLAG_COLUMNS.values(), "orphan"], pa.bool_()),
    **dict.fromkeys(AMBIGUOUS_FLAG_COLUMNS, pa.string()),
    "fitness": pa.float32(),
}
MAX_TEXT_BYTES = 2**31 - 1  # for a format that is read into memory
_MAX_MESSAGE_LENGTH = 500


@dataclass(frozen=True)
class RowReader:
    """The rows of a tree file in file order, each with an id and its ancestors."""

    names: list[str]
    read_batches: Callable[[list[str]], Iterable[pa.RecordBatch]]  # typed by `get_column_type`
    read_table: Callable[[], pa.Table]  # all columns
    get_location: Callable[[int], str]  # by row index, such as "line 7"
    cautions: tuple[str, ...] = ()
    finished: bool = True  # False if the program that wrote the file did not complete it
    has_artificial_root: bool = False  # the file joins its founders under `kinswarm.root`
    flag_rule: str = "extant"  # the survivor rule that the column `extant` stands for
    missing_parent_remedy: str = "Add the parent, or write [none]."

    @classmethod
    def from_table(
        cls, table: pa.Table, get_location: Callable[[int], str], **fields: Any
    ) -> RowReader:
        table = table.rename_columns(standardize_names(table.column_names))

        def read_batches(names: list[str]) -> Iterator[pa.RecordBatch]:
            return map(cast_batch, to_batches(table.select(names)))

        return cls(table.column_names, read_batches, lambda: table, get_location, **fields)


class FileFormatError(KinswarmError):
    """Invalid file content. The message omits the path, which `prefix_errors` adds."""


@contextmanager
def prefix_errors(path: Path) -> Iterator[None]:
    """Convert errors from reading `path` to a KinswarmError that names it."""
    try:
        yield
    except FileFormatError as error:
        raise KinswarmError(f"{path}: {_truncate_message(error)}") from None
    except UnicodeError:
        raise KinswarmError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, OSError) as error:
        raise KinswarmError(f"{path} cannot be read: {_truncate_message(error)}") from None


def _truncate_message(error: Exception) -> str:
    """A message may quote file content. Its start has the location, and its end the remedy."""
    message, half = str(error), _MAX_MESSAGE_LENGTH // 2
    return message if len(message) <= 2 * half else f"{message[:half]} ... {message[-half:]}"


def get_column_type(name: str) -> pa.DataType:
    return COLUMN_TYPES.get(name, pa.float32())  # every other requested column is a weight


def normalize_column_name(name: str) -> str:
    return re.sub(r"[\s-]+", "_", name.strip(" \t\"'\ufeff\xa0").lower())


def get_standard_name(name: str) -> str | None:
    """Return kinswarm's spelling of the column `name`, or None if it has no meaning here."""
    name = normalize_column_name(name)
    is_known = (
        name in COLUMN_TYPES
        or name in STRUCTURE_COLUMNS
        or name == "origin_time"
        or get_weight_names([name])
    )
    return name if is_known else None


def get_unused_name(name: str, used_names: Container[str]) -> str:
    """Prefix `name` with "file_" until it is not in `used_names`."""
    while name in used_names:
        name = f"file_{name}"
    return name


def standardize_names(names: Sequence[str]) -> list[str]:
    """Return `names` with the known ones normalized and the others made unique."""
    unique_names: dict[str, None] = {}
    for column_number, name in enumerate(names, 1):
        if standard_name := get_standard_name(name):
            if standard_name in unique_names:
                raise FileFormatError(f"two columns are named {standard_name}. Rename one.")
            name = standard_name
        while not name or name in unique_names:
            name = f"{name or 'column'}_{column_number}"
        unique_names[name] = None
    return list(unique_names)


def cast_batch(batch: pa.RecordBatch) -> pa.RecordBatch:
    names = batch.schema.names
    return pa.record_batch([cast_column(batch[name], name) for name in names], names)


def cast_column(column: pa.Array, name: str) -> pa.Array:
    """Cast `column` to the type of the column `name`, or raise FileFormatError."""
    data_type, is_id = get_column_type(name), name == "id" or name in ANCESTOR_COLUMNS
    if column.type == data_type or (is_id and pa.types.is_signed_integer(column.type)):
        return column
    try:
        if is_id and pa.types.is_nested(column.type):
            members = pc.binary_join(column.cast(pa.list_(pa.string())), ",")
            return pc.binary_join_element_wise("[", members, "]", "")
        if data_type != pa.string() and not pa.types.is_primitive(column.type):
            column = pc.utf8_trim_whitespace(column.cast(pa.string()))
            is_null = pc.is_in(pc.utf8_lower(column), to_string_array(NULL_WORDS))
            column = pc.if_else(is_null, pa.nulls(1, pa.string())[0], column)
        return column.cast(data_type, safe=False)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise FileFormatError(f"the column {name} cannot be read. {error}") from None


def parse_node_ids(labels: pa.Array) -> pa.Array | None:
    """Return `labels` as ids if each is a distinct non-negative integer, and else None."""
    if labels.null_count or not pc.all(pc.ascii_is_decimal(labels)).as_py():
        return None
    try:
        ids = labels.cast(pa.int64())
    except pa.ArrowInvalid:  # above 2**63 - 1
        return None
    is_distinct = np.diff(np.sort(to_numpy(ids, -1))).all()
    return ids if is_distinct and ids.cast(labels.type).equals(labels) else None


def open_input_stream(path: Path) -> Any:
    """Return an Arrow stream of the content of `path`, decompressed if it is gzipped."""
    file = pa.OSFile(bytes(path.absolute()))  # pyarrow would expand a leading ~
    is_compressed = file.read(2) == b"\x1f\x8b"
    file.seek(0)
    return pa.CompressedInputStream(file, "gzip") if is_compressed else file


def read_text(path: Path) -> str:
    return read_bytes(path).decode()


def read_utf8_bytes(path: Path) -> bytes:
    """Return the content of `path`, or raise UnicodeError if it is not UTF-8."""
    content = read_bytes(path)
    if not content.isascii():
        content.decode()
    return content


def read_bytes(path: Path) -> bytes:
    """Return the decompressed content of `path`, without a byte order mark."""
    chunks, size = [], 0
    with open_input_stream(path) as stream:
        while chunk := stream.read(1 << 24):
            chunks.append(chunk)
            if max(size := size + len(chunk), path.stat().st_size) > MAX_TEXT_BYTES:
                raise FileFormatError(
                    "its text exceeds 2 GB. At that size, use ALife CSV or Parquet."
                )
    return b"".join(chunks).removeprefix(codecs.BOM_UTF8)
