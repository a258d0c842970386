"""Atomic file writes: an output file is either complete or absent."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from kinswarm.hostsim.config.paths import FilePath as FilePath
from kinswarm.hostsim.config.paths import to_user_path as to_user_path
from kinswarm.hostsim.errors import KinswarmError


@contextmanager
def open_atomic(path: Path, overwrite: bool = False) -> Iterator[BinaryIO]:
    """Yield a temporary file, which is synced and renamed to `path` if the block succeeds.

    Raises `KinswarmError` if `path` is a directory, or if it exists and `overwrite` is false.
    """
    if path.is_dir():
        raise KinswarmError(f"{path} is a directory. Specify the name of a file.")
    if path.exists() and not overwrite:
        raise KinswarmError(f"{path} already exists. Choose another name, or add --overwrite.")
    path.parent.mkdir(parents=True, exist_ok=True)
    # Parquet readers ignore names that start with a dot.
    partial_path = path.with_name(f".{os.urandom(4).hex()}.partial")
    try:
        with partial_path.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial_path.replace(path)
    except OSError as error:
        if error.filename in (None, str(partial_path)):
            error.filename = str(path)
        raise
    finally:
        partial_path.unlink(missing_ok=True)


def write_atomic(path: Path, content: bytes) -> None:
    """Create or replace the file `path` atomically."""
    with open_atomic(path, overwrite=True) as file:
        file.write(content)


def remove_partial_files(*directories: Path) -> None:
    """Delete the temporary files of killed writers. The caller must hold the directory lock."""
    for directory in directories:
        for path in directory.glob(f".{'[0-9a-f]' * 8}.partial"):
            path.unlink(missing_ok=True)
