"""Identifies the installed code, so that no result of other code is reused or accepted."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

from kinswarm import __version__, hostsim, radio
from kinswarm.hostsim.digest import (
    compute_source_digest,
    find_import_closure,
    get_firmware_digest,
    list_firmware_sources,
    list_package_sources,
)
from kinswarm.hostsim.errors import KinswarmError

# What workers execute: one replicate of each experiment type, which includes an island's epochs.
_REPLICATE_MODULES = ("kinswarm.tools.studies.worker", "kinswarm.tools.studies.island_experiments")


class CodeVersion(NamedTuple):
    """Everything that a result depends on, besides its settings and seed."""

    version: str
    firmware: str  # a source digest
    simulator: str  # a source digest


@cache
def get_code_version() -> CodeVersion:
    """Return the version of the code as it was at this process's first call."""
    return CodeVersion(__version__, get_firmware_digest(), _compute_simulator_digest())


def require_unchanged_source() -> None:
    """Raise `KinswarmError` if the source files changed after `get_code_version` read them.

    A notebook may outlive an edit, and would then reuse the results of the previous code.
    """
    current_digests = compute_source_digest(list_firmware_sources()), _compute_simulator_digest()
    if get_code_version() != CodeVersion(__version__, *current_digests):
        raise KinswarmError(
            "kinswarm's firmware or simulator has changed since this Python session loaded it. "
            "Start the session again."
        )


def require_code_version(expected: CodeVersion) -> None:
    """Raise `KinswarmError` if this worker's code differs from the study's, `expected`."""
    for field, actual_value in get_code_version()._asdict().items():
        if actual_value != (expected_value := getattr(expected, field)):
            raise KinswarmError(f"its {field} is {actual_value}; expected {expected_value}.")


def list_simulator_sources() -> set[Path]:
    """Return the source files, other than the firmware's, that can affect a study's results."""
    # Whole packages, since they import extension modules and read templates by computed names.
    sources = set(list_package_sources(hostsim.__name__, radio.__name__))
    sources |= _find_replicate_sources()
    return sources - set(list_firmware_sources())


@cache
def _find_replicate_sources() -> set[Path]:
    """The closure changes only through an edit of one of its files, which changes the digest."""
    return find_import_closure(*_REPLICATE_MODULES)


def _compute_simulator_digest() -> str:
    return compute_source_digest(list_simulator_sources())
