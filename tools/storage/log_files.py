"""Finds and reads the raw logs of a trial directory. `tools/records/` parses their content."""

import gzip
import re
import zlib
from collections.abc import Iterator
from pathlib import Path

from kinswarm.hostsim.errors import KinswarmError

TRIAL_MANIFEST = "trial.json"
LOGS_DIRECTORY = "logs"
BACKUPS_DIRECTORY = "backups"

_CHUNK_BYTES = 1 << 20
_GENERATED_LOG_NAME = re.compile(r"\d{8}T\d{6}Z-.*-[0-9a-f]{6}\.log")  # see `generate_log_path`
_SERIAL_LINE_START = re.compile(rb"KS\d:[\w+/=]{30}", re.IGNORECASE)


def list_log_files(directory: Path) -> list[Path]:
    return sorted(path for path in (directory / LOGS_DIRECTORY).glob("[!.]*") if path.is_file())


def read_log_chunks(file: Path) -> Iterator[bytes]:
    """Yield the content of `file`. Raises `KinswarmError` if a `.gz` file is corrupt."""
    try:
        with gzip.open(file) if file.suffix.lower() == ".gz" else file.open("rb") as stream:
            while chunk := stream.read(_CHUNK_BYTES):
                yield chunk
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise KinswarmError(f"{file} cannot be decompressed: {error}.") from None
    yield b"\n"  # the last line may be unterminated


def is_trial_directory(directory: Path) -> bool:
    """Whether `directory` has a trial manifest, or a robot's log in `logs/`."""
    has_manifest = (directory / TRIAL_MANIFEST).is_file()
    return has_manifest or any(map(_is_robot_log, list_log_files(directory)))


def _is_robot_log(file: Path) -> bool:
    if _GENERATED_LOG_NAME.fullmatch(file.name):
        return True
    try:
        # Removing NUL bytes also decodes UTF-16.
        chunks = (chunk.replace(b"\0", b"") for chunk in read_log_chunks(file))
        return any(map(_SERIAL_LINE_START.search, chunks))
    except KinswarmError, OSError:  # an unreadable file is no evidence of a trial
        return False
