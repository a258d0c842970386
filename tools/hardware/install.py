"""Installs a bundle on one board. An interrupted installation can be repeated."""

import re
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from kinswarm.firmware.boards import identity
from kinswarm.firmware.boards.fixed_controller import CONTROLLER_STARTED_MESSAGE
from kinswarm.firmware.boards.gateway import GATEWAY_STARTED_MESSAGE
from kinswarm.hostsim.config.boards import Chip
from kinswarm.hostsim.errors import KinswarmError
from kinswarm.tools.hardware.bundle import ARCHIVED_END_SUFFIX, END_SUFFIX, Bundle
from kinswarm.tools.hardware.connection import Connection
from kinswarm.tools.hardware.packer import FILE_PREFIX
from kinswarm.tools.hardware.source_map import TracebackTranslator
from kinswarm.tools.records.line_parser import LineParser, format_robot_id
from kinswarm.tools.records.trial_directory import RawLog
from kinswarm.tools.storage.atomic import open_atomic

MAIN = "main.py"
_EMULATOR_PLATFORMS = ("linux", "darwin")
_START_TIMEOUT_SECONDS = 10


def check_chip(board: Connection, chip: Chip) -> None:
    platform, version = board.evaluate("(sys.platform, sys.implementation.version[:2])")
    if (
        platform not in (chip.platform, *_EMULATOR_PLATFORMS)
        or version < chip.min_micropython_version
    ):
        raise KinswarmError(
            "This is MicroPython {}.{} on {}, and the experiment needs {} with {}.{} or later. "
            "Nothing was written.".format(
                *version, platform, chip.name, *chip.min_micropython_version
            )
        )


def read_id(board: Connection, file_names: list[str]) -> str | None:
    identities = []
    for name in set(identity.IDENTITY_FILES) & set(file_names):
        with suppress(ValueError):
            identities.append(identity.parse_identity(board.read(name).decode()))
    return format_robot_id(max(identities)[1] & 0xFFFFFF) if identities else None


def write_id(board: Connection, robot: str) -> None:
    for name in identity.IDENTITY_FILES:
        _write_verified(board, name, identity.format_identity(0, int(robot, 16)).encode())


def back_up_replaced_files(
    board: Connection, file_names: list[str], bundle: Bundle, backup_directory: Path
) -> list[str]:
    """Copy the files that `bundle` will replace to `backup_directory`, and return their names."""
    replaced_names = [
        name
        for name in file_names
        if (name == MAIN or re.fullmatch(rf"{FILE_PREFIX}\w+\.py", name))
        and not (name in bundle and board.has_content(name, bundle[name]))
    ]
    for name in replaced_names:
        content = read_verified(board, name)
        with open_atomic(backup_directory / name) as file:
            file.write(content)
    return replaced_names


def install_bundle(
    board: Connection,
    chip: Chip,
    file_names: list[str],
    bundle: Bundle,
    replaced_names: list[str],
    raise_if_cancelled: Callable[[], None],
) -> None:
    """main.py is removed first and written last, so that an incomplete bundle never runs."""
    if not replaced_names and bundle.keys() <= set(file_names):
        return
    removed_names = [name for name in dict.fromkeys([MAIN, *replaced_names]) if name in file_names]
    for name in removed_names:
        board.remove(name)
    for marker in (
        name for name in file_names if name.startswith(FILE_PREFIX) and name.endswith(END_SUFFIX)
    ):
        if chip.file_chunk_count:  # the new bundle needs the space
            board.remove(marker)
        else:  # so that flashing the finished trial again does not restart it
            board.rename(marker, marker.replace(END_SUFFIX, ARCHIVED_END_SUFFIX))
    for name, content in bundle.items():
        if name in removed_names or name not in file_names:
            raise_if_cancelled()
            _write_verified(board, name, content)


def start_program(board: Connection, log: RawLog, tracebacks: TracebackTranslator) -> bool:
    """Reset `board` and return whether its program started. Its output is written to `log`."""
    board.serial.write(b"\x04")
    scanner, output = LineParser(), b""
    deadline = time.monotonic() + _START_TIMEOUT_SECONDS
    with closing(log):
        while time.monotonic() < deadline:
            data = board.serial.read(max(1, board.serial.in_waiting))
            log.write(tracebacks.annotate(data))
            output += data
            if (
                scanner.feed(data)
                or GATEWAY_STARTED_MESSAGE.encode() in output
                or CONTROLLER_STARTED_MESSAGE.encode() in output
            ):
                return True
            if failure := tracebacks.failure:
                raise KinswarmError(f"The files are written, but the program stopped: {failure}")
    return False


def read_verified(board: Connection, name: str) -> bytes:
    content = board.read(name)
    if not board.has_content(name, content):
        raise KinswarmError(f"{name} was corrupted in transfer. Check the cable, and try again.")
    return content


def _write_verified(board: Connection, name: str, content: bytes) -> None:
    if not board.write(name, content):
        board.remove(name)
        raise KinswarmError(f"{name} did not read back as written. Check the cable, and try again.")
