"""Reads an islands directory, which is a run directory with additional tables."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, override

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from kinswarm.hostsim.config.island_schema import MAX_ISLANDS
from kinswarm.hostsim.errors import KinswarmError
from kinswarm.tools.phylogeny.arrow import to_arrow, to_numpy
from kinswarm.tools.phylogeny.lineage import Lineage
from kinswarm.tools.phylogeny.provenance import Provenance
from kinswarm.tools.phylogeny.tree import Tree
from kinswarm.tools.runs.directory import (
    RunReader,
    read_provenance,
    resolve_run_directory,
    validate_settings,
)
from kinswarm.tools.storage.directory_types import (
    ISLANDS_RUN,
    ISLANDS_TABLES,
    RUN_MANIFEST,
    detect_run_type,
)
from kinswarm.tools.storage.parquet_dataset import list_table_parts, read_part

_SURVIVOR_RULE = "last_census"


class _IslandsSettings(msgspec.Struct):
    count: Annotated[int, msgspec.Meta(ge=1, le=MAX_ISLANDS)]


class _ValidatedSettings(msgspec.Struct):
    islands: _IslandsSettings


def is_islands_run(provenance: Provenance) -> bool:
    return detect_run_type(provenance.settings) is ISLANDS_RUN


def open_run_reader(path: Path) -> RunReader:
    """Return the reader for the run at `path`, which may be a swarm run or an islands run."""
    is_islands = is_islands_run(read_provenance(resolve_run_directory(path)))
    return IslandsReader(path) if is_islands else RunReader(path)


def check_part_counts(directory: Path, provenance: Provenance) -> None:
    """Raise `KinswarmError` if an additional table has fewer parts than `provenance` lists."""
    for table_name in ISLANDS_TABLES:
        part_count = len(list_table_parts(directory, table_name))
        if part_count < (expected_count := provenance.parts.get(table_name, 0)):
            raise KinswarmError(
                f"{directory / table_name}.parquet holds {part_count:,} parts, but the run wrote "
                f"{expected_count}. Was the directory copied completely?"
            )


class IslandsReader(RunReader):
    """The survivors are the genomes in each island's last census, which differ in depth."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        validate_settings(self.directory / RUN_MANIFEST, self.provenance, _ValidatedSettings)
        check_part_counts(self.directory, self.provenance)

    @override
    def read_tree(self) -> Tree:
        tree = self._read_topology()
        return replace(tree, extant=self._read_extant_mask(), survivor_rule=_SURVIVOR_RULE)

    @override
    def _build_lineage(self, table: pa.Table) -> Lineage:
        table = table.append_column("extant", to_arrow(self._read_extant_mask(), pa.bool_()))
        return Lineage(table, self.provenance, _SURVIVOR_RULE)

    def _read_extant_mask(self) -> NDArray[np.bool_]:
        extant_mask = np.zeros(self._genome_count, np.bool_)
        ids = _read_last_census_ids(self.directory)
        extant_mask[ids[ids < self._genome_count]] = True  # an active run may have written more
        return extant_mask


def _read_last_census_ids(directory: Path) -> NDArray[np.int32]:
    ids_by_island: dict[int, NDArray[np.int32]] = {}
    for path in list_table_parts(directory, "census"):
        part = read_part(path, ["generation", "island", "id"])
        generations, islands, ids = (to_numpy(column, -1) for column in part.columns)
        last_generations = np.zeros(islands.max() + 1, np.int32)
        np.maximum.at(last_generations, islands, generations)
        rows = np.flatnonzero(generations == last_generations[islands])
        for island in np.unique(islands[rows]):
            ids_by_island[island] = ids[rows[islands[rows] == island]]
    return np.concatenate([np.empty(0, np.int32), *ids_by_island.values()])
