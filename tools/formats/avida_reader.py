"""Reads Avida's population files (.spop and .pop), as Genotype::LegacySave writes them."""

import re
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path

import pyarrow as pa

from kinswarm.tools.formats.column_types import infer_column_type
from kinswarm.tools.formats.rows import FileFormatError, RowReader, read_text

_PARENT_COLUMNS = ["parents", "parent_id", "parent2_id"]
_FIRST_ORGANISM_COLUMN = "cells"  # it and the later columns are lists, absent for a dead genotype
_PARENTS_AND_COUNT = re.compile(r"(\(none\)|\d+(,\d+)*) \d+")
_MISSING_PARENT_REMEDY = (
    "Avida saved this file without all ancestors. Save it with SavePopulation save_historic=1, "
    "or append the matching historic file."
)


def read_avida_rows(path: Path) -> RowReader:
    lines = read_text(path).splitlines()
    names = next((line.split()[1:] for line in lines if line.lstrip().startswith("#format")), [])
    if "id" not in names or not set(names).intersection(_PARENT_COLUMNS):
        raise FileFormatError(
            "an Avida population needs a #format line with the columns id and parents, and it "
            f"has {', '.join(names[:8]) or 'none'}."
        )
    genotype_column_count = [*names, _FIRST_ORGANISM_COLUMN].index(_FIRST_ORGANISM_COLUMN)
    records = dict(_read_records(lines, names, genotype_column_count))
    if not records:
        raise FileFormatError("it holds no genomes.")
    values = dict(zip(names, zip_longest(names, *records.values()), strict=False))

    parent_cells = zip(*(values.pop(n)[1:] for n in _PARENT_COLUMNS if n in values), strict=True)
    ancestor_lists = [f"[{','.join(filter(None, cells))}]" for cells in parent_cells]
    columns = {"ancestor_list": pa.array([a.replace("(none)", "none") for a in ancestor_lists])}
    for name, (_, *cells) in values.items():
        column = pa.array(cells, pa.string())
        is_text = name == "id" or names.index(name) >= genotype_column_count
        columns[name] = column if is_text else infer_column_type(column)
    if "update_born" in columns:
        columns["origin_time"] = columns["update_born"]
    line_numbers = list(records)
    return RowReader.from_table(
        pa.table(columns),
        lambda index: f"line {line_numbers[index]}",
        missing_parent_remedy=_MISSING_PARENT_REMEDY,
    )


def _read_records(
    lines: list[str], names: list[str], genotype_column_count: int
) -> Iterator[tuple[int, list[str]]]:
    """Yield the number and the fields of each line of data."""
    has_arguments = names[2:5] == ["src_args", "parents", "num_units"]
    for line_number, line in enumerate(lines, 1):
        fields = line.split()
        if fields[:1] == ["#format"] and fields[1:] != names:
            raise FileFormatError(f"line {line_number} has another #format than the first one.")
        if not fields or fields[0].startswith("#"):
            continue
        # Avida does not quote src_args, which may have spaces: "whole-genome duplication".
        while (
            has_arguments and fields[4:] and not _PARENTS_AND_COUNT.fullmatch(" ".join(fields[3:5]))
        ):
            fields[2:4] = [" ".join(fields[2:4])]
        if not genotype_column_count <= len(fields) <= len(names):
            raise FileFormatError(
                f"line {line_number} does not match the {len(names)} columns of #format. Is the "
                "file truncated?"
            )
        yield line_number, fields
