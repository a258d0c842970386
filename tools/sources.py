"""Detects the type of a lineage source and opens it. Readers are imported on first use."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from kinswarm.hostsim.errors import KinswarmError
from kinswarm.tools.formats import signatures
from kinswarm.tools.formats.csv_reader import detect_dialect, read_csv_rows
from kinswarm.tools.formats.importer import open_rows
from kinswarm.tools.formats.rows import FileFormatError, open_input_stream, prefix_errors
from kinswarm.tools.phylogeny.lazy_lineage import LazyLineage, to_batches
from kinswarm.tools.phylogeny.lineage import Lineage
from kinswarm.tools.phylogeny.tree import Survivors
from kinswarm.tools.storage.atomic import FilePath, to_user_path
from kinswarm.tools.storage.directory_types import warn_if_mixed
lazy from kinswarm.tools.formats.avida_reader import read_avida_rows
lazy from kinswarm.tools.formats.graphml_reader import read_graphml_rows
lazy from kinswarm.tools.formats.json_reader import read_json_rows
lazy from kinswarm.tools.formats.newick_reader import read_newick_rows
lazy from kinswarm.tools.formats.parquet_reader import read_parquet_rows
lazy from kinswarm.tools.formats.roborobo_reader import read_roborobo_rows
lazy from kinswarm.tools.islands.reader import open_run_reader
lazy from kinswarm.tools.records.log_reader import is_log, read_logs

Source = Lineage | FilePath | Sequence[FilePath]

_HEAD_BYTES = 1 << 18
_NEWICK_EXTENSIONS = (
    *(".nwk", ".newick", ".nw", ".tre", ".tree", ".treefile", ".nhx"),
    *(".nex", ".nexus", ".nxs", ".trees"),
)
TREE_EXTENSIONS = (
    ".csv",
    ".tsv",
    ".json",
    ".parquet",
    ".pqt",
    ".spop",
    ".graphml",
    *_NEWICK_EXTENSIONS,
)


def resolve_source_paths(source: FilePath | Sequence[FilePath]) -> list[Path]:
    """Return the paths in `source`. Raise KinswarmError unless each is a file or a directory."""
    if isinstance(source, str | os.PathLike):
        source = [source]
    elif hasattr(source, "columns"):  # iterating over it would yield column names as paths
        raise KinswarmError(
            "A data frame is not a valid source. Save it as CSV or Parquet, and pass the path."
        )
    paths = list(map(to_user_path, source))
    if not paths:
        raise KinswarmError("Specify a source: a run directory, robots' logs or a tree file.")
    for path in paths:
        if not path.exists():
            raise KinswarmError(f"{path} does not exist.")
        if not (path.is_file() or path.is_dir()):
            raise KinswarmError(f"{path} is not a regular file. Save its content to one first.")
        warn_if_mixed(path)
    return paths


def open_source(
    source: Source, swarm: str | None = None, survivors: Survivors | None = None
) -> LazyLineage:
    """Load the tree of `source`, and defer reading its other columns.

    `swarm` selects an experiment in robots' logs, and `survivors` overrides the survivor rule.
    Raises KinswarmError if `source` is missing or invalid.
    """
    resolved = _resolve_source(source, swarm)
    lineage = (
        LazyLineage.from_lineage(resolved)
        if isinstance(resolved, Lineage)
        else _open_resolved(resolved)
    )
    return replace(lineage, tree=lineage.tree.with_survivors(survivors)) if survivors else lineage


def load_source(source: Source, swarm: str | None) -> Lineage:
    """Load all columns of `source`. `swarm` selects an experiment in robots' logs."""
    resolved = _resolve_source(source, swarm)
    if isinstance(resolved, Lineage):
        return resolved
    if isinstance(resolved, Path):
        return open_run_reader(resolved).read_lineage()
    return resolved.to_lineage()


def _open_resolved(resolved: LazyLineage | Path) -> LazyLineage:
    if isinstance(resolved, LazyLineage):
        return resolved
    reader = open_run_reader(resolved)
    tree = reader.read_tree()
    if not len(tree.parent):
        return LazyLineage.from_batches(
            tree, reader.provenance, lambda: to_batches(reader.read_lineage().table)
        )
    return LazyLineage.from_batches(tree, reader.provenance, lambda: reader.read_batches(None))


def _resolve_source(source: Source, swarm: str | None) -> Lineage | LazyLineage | Path:
    """Return the lineage of `source`, or the path of a run directory."""
    resolved: Lineage | LazyLineage | Path | None
    if isinstance(source, Lineage):
        resolved = source
    else:
        paths = resolve_source_paths(source)
        resolved = _open_by_signature(paths[0]) if len(paths) == 1 else None
        if resolved is None:
            non_log_path = next((path for path in paths if not is_log(path)), None)
            if non_log_path is None:
                return read_logs(paths, swarm)
            if len(paths) > 1:
                raise KinswarmError(
                    f"Several sources are merged only if all are robots' logs, and {non_log_path} "
                    "holds no robot's record. Pass one at a time, or use `kinswarm compare`."
                )
            resolved = paths[0] if paths[0].is_dir() else _open_by_content(paths[0])
    if swarm is not None:
        raise KinswarmError("--swarm selects an experiment in robots' logs, and this is not a log.")
    return resolved


def _open_by_signature(path: Path) -> LazyLineage | Path | None:
    """Open `path` if its name or first bytes identify its format, and else return None."""
    if path.name in ("run.json", "genomes.parquet") and (path.parent / "run.json").is_file():
        return path
    if path.is_dir():
        return None
    with prefix_errors(path):
        head, rows = _read_head(path), None
        extension = Path(path.name.lower().removesuffix(".gz")).suffix
        if head.startswith(b"PAR1"):
            rows = read_parquet_rows(path)
        elif extension == ".json":
            rows = read_json_rows(path)
        elif extension in _NEWICK_EXTENSIONS or re.match(signatures.NEXUS_HEADER, head):
            rows = read_newick_rows(path)
        elif extension == ".graphml" or re.match(signatures.GRAPHML_START, head):
            rows = read_graphml_rows(path)
        elif not _is_json(head) and (dialect := detect_dialect(head)):
            rows = read_csv_rows(path, dialect)
        elif extension == ".spop" or re.match(signatures.AVIDA_HEADER, head):
            rows = read_avida_rows(path)
        return open_rows(path, rows) if rows else None


def _open_by_content(path: Path) -> LazyLineage:
    """Open `path`, which has no signature and is not a robot's log."""
    with prefix_errors(path):
        head = _read_head(path)
        if head.startswith((b"\xff\xfe", b"\xfe\xff")):
            raise FileFormatError("it is UTF-16 text. Save it as UTF-8.")
        if head.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
            raise FileFormatError("it is a workbook or an archive. Save its table as CSV.")
        if _is_json(head):
            return open_rows(path, read_json_rows(path))
        if re.match(signatures.NEWICK_START, head):
            return open_rows(path, read_newick_rows(path))
        if rows := read_roborobo_rows(path):
            return open_rows(path, rows)
        raise FileFormatError(
            "it holds no lineage. An ALife table has the columns id and ancestor_list, Newick "
            "starts with '(', NEXUS with #NEXUS and Avida's file with #filetype, a robot's log "
            "has KS1: records, and Roborobo's has descendsFrom."
            if head.strip()
            else "it is empty."
        )


def _read_head(path: Path) -> bytes:
    with open_input_stream(path) as stream:
        return bytes(stream.read(_HEAD_BYTES)).removeprefix(b"\xef\xbb\xbf")


def _is_json(head: bytes) -> bool:
    return bool(re.match(signatures.JSON_START, head))
