"""Reads ALife Parquet."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from kinswarm.tools.formats.rows import RowReader, cast_batch, open_input_stream, standardize_names


def read_parquet_rows(path: Path) -> RowReader:
    stream = open_input_stream(path)
    source = stream if stream.seekable() else pa.BufferReader(stream.read())
    # An Arrow thread that releases Python bytes during interpreter shutdown aborts the process.
    file = pq.ParquetFile(source, pre_buffer=False)
    names = standardize_names(file.schema_arrow.names)
    original_names = dict(zip(names, file.schema_arrow.names, strict=True))

    def read_batches(requested_names: list[str]) -> Iterator[pa.RecordBatch]:
        columns = [original_names[name] for name in requested_names]
        for batch in file.iter_batches(columns=columns, use_threads=False):
            yield cast_batch(pa.record_batch(batch.select(columns).columns, requested_names))

    def read_table() -> pa.Table:
        table = file.read(use_threads=False).rename_columns(names)
        view_types = {pa.string_view(): pa.string()}  # Arrow cannot reorder their rows
        return pa.table(
            [column.cast(view_types.get(column.type, column.type)) for column in table.columns],
            names,
        )

    return RowReader(names, read_batches, read_table, lambda index: f"row {index + 1}")
