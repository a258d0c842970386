"""Backs up the results that a command is about to replace."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from kinswarm.tools.storage.parquet_dataset import ParquetDataset


def back_up_entries(directory: Path, names: Iterable[str], backup_directory: Path) -> None:
    """Hard-link the files and Parquet datasets `names` of `directory` into `backup_directory`.

    Absent entries are skipped. List the manifest last, so that a backup with a manifest is
    complete. Hard links are safe because result files are replaced, never modified in place.
    """
    is_new = not backup_directory.exists()
    backup_directory.mkdir(parents=True, exist_ok=True)
    try:
        for name in names:
            source, target = directory / name, backup_directory / name
            if source.is_dir():
                target.mkdir(exist_ok=True)
                for part_path in ParquetDataset(source).list_parts():
                    _link_or_copy(part_path, target / part_path.name)
            elif source.exists():
                _link_or_copy(source, target)
    except BaseException:
        if is_new:
            shutil.rmtree(backup_directory, ignore_errors=True)
        raise


def remove_entries(directory: Path, names: Iterable[str]) -> None:
    """Delete those of the files and subdirectories `names` that exist in `directory`."""
    for name in names:
        if (path := directory / name).is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)


def _link_or_copy(source: Path, target: Path) -> None:
    target.unlink(missing_ok=True)
    try:
        os.link(source, target)
    except OSError:  # FAT file systems have no hard links
        shutil.copyfile(source, target)
