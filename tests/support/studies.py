"""Fixtures and helpers for the tests of studies."""

import os
import shutil
from pathlib import Path

import kinswarm
from kinswarm import firmware

TINY_SETTINGS = {
    "swarm.robots": 12,
    "arena.diameter": 80,
    "evolution.generations": 5,
    "evolution.lifetime": 10,
}
STUDY = TINY_SETTINGS | {"replicates": 4, "vary": {"evolution.pressure": [0, 1]}}


def sweep(study, out, **options):
    """Run `study` into the directory `out`, by default without a report or progress output."""
    return kinswarm.sweep(study, out=out, **{"report": False, "progress": False} | options)


def read_tables(directory):
    names = ("results.csv", "summary.csv", "comparisons.csv", "curves.parquet")
    return [(directory / name).read_bytes() for name in names]


def create_modified_installation(directory):
    """Copy kinswarm to `directory` with smaller founder weights, and return its environment."""
    package, firmware_directory = directory / "kinswarm", Path(firmware.__path__[0]).resolve()
    shutil.copytree(firmware_directory, package / "firmware")
    for name in ("__init__.py", "__main__.py"):
        shutil.copy(Path(kinswarm.__file__).with_name(name), package)
    for name in ("hostsim", "radio", "tools"):
        (package / name).symlink_to(firmware_directory.with_name(name))
    source = package / "firmware" / "medea.py"
    assert "= 5 * WEIGHT_ONE" in source.read_text()
    source.write_text(source.read_text().replace("= 5 * WEIGHT_ONE", "= 1 * WEIGHT_ONE"))
    return os.environ | {"PYTHONPATH": str(directory)}
