"""Locations in the checkout."""

from pathlib import Path

import pytest

TESTS_DIRECTORY = Path(__file__).parent.parent
ROOT = TESTS_DIRECTORY.parent
RUNTIMES_DIRECTORY = ROOT / ".runtimes"


def find_runtime(path):
    """Return the absolute `path` under .runtimes, or skip the test if it does not exist."""
    if not (RUNTIMES_DIRECTORY / path).exists():
        pytest.skip(f"{path} is not installed: run scripts/test")
    return str(RUNTIMES_DIRECTORY / path)
