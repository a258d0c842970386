"""Reads ALife CSV, including the dialects that spreadsheets write."""

import re
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple
lazy import csv

import numpy as np
import pyarrow as pa
import pyarrow.csv
lazy import pyarrow.compute as pc

from kinswarm.tools.formats.column_types import infer_column_type
from kinswarm.tools.formats.rows import (
    ANCESTOR_COLUMNS,
    COLUMN_TYPES,
    TEXT_COLUMNS,
    FileFormatError,
    RowReader,
    get_column_type,
    normalize_column_name,
    open_input_stream,
    read_bytes,
    standardize_names,
)
from kinswarm.tools.formats.survivors import FALSE_WORDS, NULL_WORDS, TRUE_WORDS
from kinswarm.tools.phylogeny.arrow import get_string_buffers
from kinswarm.tools.phylogeny.lazy_lineage import enumerate_batches, get_weight_names
from kinswarm.tools.phylogeny.lineage import LABEL_COLUMNS
from kinswarm.tools.phylogeny.schema import build_lineage_schema

# A spreadsheet would run such text as a formula, so exports prefix it with an apostrophe.
FORMULA_PATTERN = r"'*[=+\-@\t\r]"
_MAX_TITLE_ROWS = 100
_THOUSANDS_PATTERN = r"-?[1-9]\d{0,2},\d{3}\b"  # or a number with three decimals
# An Arrow thread can outlive a read. If it held the last reference to the invalid row handler, it
# would acquire the GIL to release it, which aborts the process during interpreter shutdown.
_recent_parse_options: deque[Any] = deque(maxlen=100)


class Dialect(NamedTuple):
    header_row: int  # 1-based
    names: list[str]
    delimiter: str
    decimal_point: str
    is_padded: bool  # spaces follow the delimiters, and are not part of the cells


def detect_dialect(head: bytes) -> Dialect | None:
    """Return the dialect of the file that starts with `head`, or None if it has no header.

    The header is the first row that has an id column and an ancestor column.
    """
    *lines, _ = re.split(rb"\r\n|\r|\n", head + b"\n", maxsplit=_MAX_TITLE_ROWS)
    for row_number, line in enumerate(lines, 1):
        for delimiter in ",;\t|" if b"ancestor" in line.lower() else "":
            text = line[:100_000].decode("utf-8-sig", "replace")
            names = next(csv.reader([text], delimiter=delimiter))
            normalized_names = set(map(normalize_column_name, names))
            if "id" in normalized_names and normalized_names.intersection(ANCESTOR_COLUMNS):
                first_row = b"".join(lines[row_number : row_number + 1])[:100_000].decode(
                    errors="replace"
                )
                cells = next(csv.reader([first_row], delimiter=delimiter), [])
                if is_padded := _has_padding(names, names) or _has_padding(names, cells):
                    head = _remove_padding(head, delimiter)
                    text = _remove_padding(text.encode(), delimiter).decode()
                    names = next(csv.reader([text], delimiter=delimiter))
                names = [re.sub(f"^'({FORMULA_PATTERN})", r"\1", name) for name in names]
                decimal_point = "," if _has_decimal_commas(head, delimiter) else "."
                return Dialect(
                    row_number, standardize_names(names), delimiter, decimal_point, is_padded
                )
    return None


def _has_padding(names: list[str], cells: list[str]) -> bool:
    """Whether `cells` has a space before its id or its ancestors, where it cannot be data."""
    return any(
        cell.startswith(" ") and normalize_column_name(name) in ("id", *ANCESTOR_COLUMNS)
        for name, cell in zip(names, cells, strict=False)
    )


def _remove_padding(content: bytes, delimiter: str) -> bytes:
    """Remove the spaces around each cell. Arrow would keep them, and miss a quote after them."""
    boundary = re.escape(delimiter).encode() + rb"\r\n"
    cell_start = rb'(?<![^%s])(?=[ "]) *+("(?:[^"]|"")*+")?' % boundary
    cell_end = rb"(?<! ) ++(?![^%s])" % boundary
    return re.sub(cell_start + b"|" + cell_end, rb"\1", content)


def _has_decimal_commas(head: bytes, delimiter: str) -> bool:
    if delimiter != ";":  # locales that delimit with semicolons do not group digits with commas
        head = re.sub(rb"(?<![\d.])" + _THOUSANDS_PATTERN.encode(), b"", head)
    if delimiter == ",":
        return bool(re.search(rb',"-?\d+,\d+"', head)) and not re.search(rb",-?\d+\.\d", head)
    cell = rb"%s[ \"]*-?\d+%s\d+(?i:e[-+]?\d+)?[ \"]*[;|\t\r\n]"
    commas, points = (
        len(re.findall(cell % (re.escape(delimiter).encode(), mark), head))
        for mark in (b",", rb"\.")
    )
    return commas > points


def read_csv_rows(path: Path, dialect: Dialect) -> RowReader:
    file = _CsvFile(path, dialect)
    return RowReader(dialect.names, file.read_batches, file.read_table, file.get_location)


class _CsvFile:
    def __init__(self, path: Path, dialect: Dialect) -> None:
        self._path, self._dialect = path, dialect
        self._skipped_rows: list[int] = []
        self._invalid_row: Any = None
        self._is_utf8 = True

    def read_batches(self, names: list[str]) -> Iterator[pa.RecordBatch]:
        all_names = self._dialect.names
        numeric_names = {
            *COLUMN_TYPES,
            *build_lineage_schema(0).names,
            *get_weight_names(all_names),
            "origin_time",
        }
        numeric_names -= {*LABEL_COLUMNS, all_names[-1]}
        text_names = [name for name in all_names if name not in numeric_names]
        column_types = dict.fromkeys(text_names, pa.binary()) | {
            name: get_column_type(name) for name in names
        }
        with self._open_read_arguments(column_types, list(column_types)) as arguments:
            # Arrow's own allocator takes longer to start than a small file takes to read.
            for rows, batch in enumerate_batches(
                pyarrow.csv.open_csv(*arguments, pa.system_memory_pool())
            ):
                for name in text_names:
                    self._require_closed_quotes(batch[name], all_names.index(name), rows.start)
                yield _unescape_formulas(
                    batch.select(names), [n for n in names if n in LABEL_COLUMNS]
                )

    def read_table(self) -> pa.Table:
        """Read all columns. Arrow's type inference would alter 007, 0x1F, times and 1.0."""
        names, decimal_point = self._dialect.names, self._dialect.decimal_point
        column_types = dict.fromkeys(names, pa.string())
        column_types |= dict.fromkeys(get_weight_names(names), pa.float64())
        with self._open_read_arguments(column_types, []) as arguments:
            table = pyarrow.csv.read_csv(*arguments)
        for index, name in enumerate(names):
            if column_types[name] == pa.string() and name not in TEXT_COLUMNS:
                table = table.set_column(index, name, infer_column_type(table[name], decimal_point))
        text_names = [field.name for field in table.schema if field.type == pa.string()]
        return _unescape_formulas(
            table, [name for name in text_names if name not in ("id", *ANCESTOR_COLUMNS)]
        )

    def get_location(self, index: int) -> str:
        row = self._dialect.header_row + 1 + index
        for skipped in self._skipped_rows:
            row += skipped <= row
        return f"row {row}"

    def _require_closed_quotes(self, column: pa.Array, index: int, start: int) -> None:
        """Raise FileFormatError if a cell of `column` contains lines that look like rows.

        An unclosed quote consumes the rows up to the next quote without changing the cell count.
        `index` is the column's index, and `start` that of the batch's first row.
        """
        if pa.types.is_primitive(column.type):
            return
        offsets, text = get_string_buffers(column)
        id_index = self._dialect.names.index("id")
        line_breaks = np.flatnonzero(text[: offsets[-1]] <= ord("\r"))
        for row in set((np.searchsorted(offsets, line_breaks, "right") - 1).tolist()):
            for line in text[offsets[row] : offsets[row + 1]].tobytes().splitlines()[1:]:
                cells = line.split(self._dialect.delimiter.encode())
                if len(cells) > max(index, id_index) and cells[id_index].strip(b' "').isdigit():
                    raise FileFormatError(f"{self.get_location(start + row)} leaves a quote open.")

    @contextmanager
    def _open_read_arguments(
        self, column_types: dict[str, pa.DataType], included_names: list[str]
    ) -> Iterator[tuple[Any, ...]]:
        def get_case_variants(*words: str) -> list[str]:
            return [
                convert_case(word) for word in words for convert_case in (str, str.upper, str.title)
            ]

        dialect, self._skipped_rows = self._dialect, []
        # On one thread and with the empty rows kept, rows are numbered as in a spreadsheet.
        read_options = pyarrow.csv.ReadOptions(
            use_threads=False, skip_rows=dialect.header_row, column_names=dialect.names
        )
        parse_options = pyarrow.csv.ParseOptions(
            delimiter=dialect.delimiter,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=self._handle_invalid_row,
        )
        _recent_parse_options.append(parse_options)
        convert_options = pyarrow.csv.ConvertOptions(
            column_types=column_types,
            include_columns=included_names,
            null_values=[*get_case_variants(*NULL_WORDS), "NaN", " "],
            true_values=get_case_variants(*TRUE_WORDS),
            false_values=get_case_variants(*FALSE_WORDS),
            decimal_point=dialect.decimal_point,
        )
        previous_hook = sys.unraisablehook

        def handle_unraisable(unraisable: Any) -> None:
            """Record a decoding error, and pass on all others.

            pyarrow decodes an invalid row as UTF-8 before it calls the handler, and reports a
            failure only to `sys.unraisablehook`. `check_utf8` does not apply, and `encoding` would
            run a Python codec on Arrow's threads.
            """
            if (
                unraisable.exc_type is UnicodeDecodeError
                and unraisable.object == self._handle_invalid_row
            ):
                self._is_utf8 = False
            else:
                previous_hook(unraisable)

        sys.unraisablehook = handle_unraisable
        try:
            yield self._open_stream(), read_options, parse_options, convert_options
        except pa.ArrowInvalid as error:
            raise FileFormatError(self._translate_error(str(error))) from None
        finally:
            sys.unraisablehook = previous_hook

    def _open_stream(self) -> Any:
        return (
            pa.BufferReader(self._unpadded_buffer)
            if self._dialect.is_padded
            else open_input_stream(self._path)
        )

    @cached_property
    def _unpadded_buffer(self) -> pa.Buffer:
        """The content without padding, owned by Arrow so that its threads need no GIL."""
        stream = pa.BufferOutputStream()
        stream.write(_remove_padding(read_bytes(self._path), self._dialect.delimiter))
        return stream.getvalue()

    def _handle_invalid_row(self, row: Any) -> str:
        if row.text.strip(' \t"' + self._dialect.delimiter) and not row.text.startswith("#"):
            self._invalid_row = row
            return "error"
        self._skipped_rows.append(row.number)
        return "skip"

    def _translate_error(self, message: str) -> str:
        """Return the user's message for the text `message` of an ArrowInvalid.

        The exception has no fields: a conversion error's row and column exist only in its text.
        """
        if not self._is_utf8:
            return "it is not UTF-8 text. Save it as UTF-8."
        if row := self._invalid_row:
            return (
                f"row {row.number} has {row.actual_columns} cells, but the header has "
                f"{row.expected_columns}. Is the file truncated, or does a cell with "
                f"{self._dialect.delimiter!r} in it lack quotes?"
            )
        if "Empty CSV" in message:
            return "it has a header but no rows."
        match = re.match(r"In CSV column #(\d+): Row #(\d+): .*?: invalid (.*)", message, re.DOTALL)
        if not match:
            return f"{message}. Is a quote left open?"
        name = self._dialect.names[int(match[1])]
        if "UTF8" in match[3]:
            return f"row {match[2]} is not UTF-8 text. Save the file as UTF-8."
        expected = "true or false" if get_column_type(name) == pa.bool_() else "a number"
        if re.search(f"'{_THOUSANDS_PATTERN}", match[3]):
            expected += ". Its comma may separate thousands or decimals, so write it without one"
        return f"row {match[2]} has the {match[3][:80]} for {name}, which must be {expected}."


def _unescape_formulas(table: Any, names: list[str]) -> Any:
    """Unescape the columns `names` of a table or batch, and replace empty text with null."""
    for name in names:
        text = pc.replace_substring_regex(table[name], f"^'({FORMULA_PATTERN})", r"\1")
        text = pc.if_else(pc.equal(text, ""), None, text)
        table = table.set_column(table.schema.get_field_index(name), name, text)
    return table
