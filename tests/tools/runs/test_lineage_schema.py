"""Stored runs stay readable after a later format version adds a lineage column."""

import json
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import islands
from support.fuzzing import DATA_DIRECTORY

import kinswarm
from kinswarm import KinswarmError
from kinswarm.tools.islands.reader import open_run_reader
from kinswarm.tools.phylogeny import schema
from kinswarm.tools.runs import directory as run_directory

pytestmark = pytest.mark.filterwarnings("ignore:Some genomes have several parents")


def add_format_2_columns(monkeypatch, *names):
    columns = tuple(schema.Column(name, pa.int32(), 2) for name in names)
    monkeypatch.setattr(schema, "LINEAGE_COLUMNS", schema.LINEAGE_COLUMNS + columns)
    monkeypatch.setattr(run_directory, "FORMAT_VERSION", 2)


def test_format_version_covers_every_column():
    assert (
        max(column.added_in_version for column in schema.LINEAGE_COLUMNS) <= schema.FORMAT_VERSION
    )


@pytest.mark.parametrize("sample", ["run-format-1", "islands-format-1", "trial-format-1"])
def test_later_column_is_null_in_stored_data(monkeypatch, sample):
    expected_table = kinswarm.load(DATA_DIRECTORY / sample).table
    add_format_2_columns(monkeypatch, "energy")
    table = kinswarm.load(DATA_DIRECTORY / sample).table
    assert table.drop_columns("energy").equals(expected_table)
    assert table["energy"].null_count == len(table)
    assert table.column_names.index("energy") + 1 == table.column_names.index("weight_0")
    assert kinswarm.stats(DATA_DIRECTORY / sample).genomes == len(table)


def test_later_column_can_be_selected(monkeypatch):
    add_format_2_columns(monkeypatch, "energy")
    batches = open_run_reader(DATA_DIRECTORY / "run-format-1").read_batches(["energy", "id"])
    expected_rows = [{"energy": None, "id": index} for index in range(12)]
    assert pa.Table.from_batches(batches).to_pylist() == expected_rows


def test_islands_resume_with_parts_of_two_versions(tmp_path, monkeypatch):
    directory = shutil.copytree(DATA_DIRECTORY / "islands-format-1", tmp_path / "islands")
    islands.register_released_objectives(monkeypatch)
    stored_count = json.loads((directory / "run.json").read_text())["genomes"]
    add_format_2_columns(monkeypatch, "energy")
    options = {"settings": {"islands.generations": 12}, "workers": 1, "report": False}
    kinswarm.islands(directory / "settings.toml", out=directory, **options)
    first_part, *_, last_part = sorted((directory / "genomes.parquet").iterdir())
    assert "energy" not in pq.read_schema(first_part).names
    assert "energy" in pq.read_schema(last_part).names
    assert kinswarm.load(directory).table["energy"].null_count > stored_count


def test_part_with_incomplete_version_is_rejected(tmp_path, monkeypatch):
    directory = shutil.copytree(DATA_DIRECTORY / "run-format-1", tmp_path / "run")
    add_format_2_columns(monkeypatch, "energy", "distance")
    part_path = min((directory / "genomes.parquet").iterdir())
    table = pq.read_table(part_path)
    pq.write_table(table.append_column("energy", table["depth"]), part_path)
    with pytest.raises(KinswarmError, match="has no int32 column distance"):
        kinswarm.load(directory)
