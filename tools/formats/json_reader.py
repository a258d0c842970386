"""Reads ALife JSON: keyed by id, keyed by column, or a list of records."""

import json
from itertools import pairwise
from pathlib import Path
from typing import Any

import pyarrow as pa

from kinswarm.tools.formats.rows import (
    ANCESTOR_COLUMNS,
    FileFormatError,
    RowReader,
    normalize_column_name,
    read_text,
)


class _DuplicateKeyDict(dict[str, Any]):
    """A JSON object with a duplicate key. `pairs` retains the values that a dict drops."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.pairs = pairs


def read_json_rows(path: Path) -> RowReader:
    text = read_text(path)
    try:
        content = json.loads(text, object_pairs_hook=_build_object)
    except ValueError as error:
        raise FileFormatError(f"it is not valid JSON: {error}.") from None
    except RecursionError:
        raise FileFormatError("it is nested too deeply to be an ALife table.") from None
    columns = _extract_columns(content)
    if len({len(values) for values in columns.values()}) > 1:
        raise FileFormatError("its columns differ in length.")
    table = pa.table({name: _build_array(name, values) for name, values in columns.items()})
    return RowReader.from_table(table, lambda index: f"entry {index + 1}")


def _build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    return mapping if len(mapping) == len(pairs) else _DuplicateKeyDict(pairs)


def _extract_columns(content: Any) -> dict[str, list[Any]]:
    if isinstance(content, dict) and set(map(normalize_column_name, content)).intersection(
        ANCESTOR_COLUMNS
    ):
        return _align_columns(_require_unique_keys(content))
    if isinstance(content, dict):
        pairs = content.pairs if isinstance(content, _DuplicateKeyDict) else content.items()
        keys, records = [key for key, _ in pairs], [record for _, record in pairs]
    else:
        keys, records = [], content
    if not isinstance(records, list) or not all(isinstance(record, dict) for record in records):
        raise FileFormatError(
            "ALife JSON has an object for each genome, or a list for each column."
        )
    names = dict.fromkeys(name for record in records for name in _require_unique_keys(record))
    return _add_id_column({name: [record.get(name) for record in records] for name in names}, keys)


def _align_columns(content: dict[str, Any]) -> dict[str, list[Any]]:
    if all(isinstance(column, list) for column in content.values()):
        return content
    if not all(isinstance(column, dict) for column in content.values()):
        raise FileFormatError("its columns must be all lists or all objects.")
    keys = list({key: None for column in content.values() for key in _require_unique_keys(column)})
    return _add_id_column(
        {name: list(map(column.get, keys)) for name, column in content.items()}, keys
    )


def _add_id_column(columns: dict[str, list[Any]], keys: list[str]) -> dict[str, list[Any]]:
    return (
        columns
        if "id" in map(normalize_column_name, columns) or not keys
        else {"id": keys, **columns}
    )


def _require_unique_keys(content: dict[str, Any]) -> dict[str, Any]:
    if isinstance(content, _DuplicateKeyDict):
        keys = sorted(key for key, _ in content.pairs)
        key = next(key for key, next_key in pairwise(keys) if key == next_key)
        raise FileFormatError(f"one object has the key {key!r} twice.")
    return content


def _build_array(name: str, values: list[Any]) -> pa.Array:
    """A column of mixed types, such as times and "none", becomes text."""
    if normalize_column_name(name) not in ANCESTOR_COLUMNS:
        try:
            return pa.array(values)
        except pa.ArrowException, OverflowError:
            pass
    return pa.array([None if value is None else str(value) for value in values], pa.string())
