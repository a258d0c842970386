"""Translates a robot's tracebacks from its bundle's files, lines and names to the source's.

A bundle's main.py runs in a function that is named after the digest of its source map, so each
traceback identifies the map that translates it.
"""

import hashlib
import re
from pathlib import Path, PurePosixPath

import msgspec

from kinswarm.firmware import line
from kinswarm.tools.storage.atomic import open_atomic
from kinswarm.tools.storage.directory_types import SOURCE_MAPS_DIRECTORY, is_fleet_file_system

TRANSLATION_HEADER = "In the firmware's source (most recent call last):"

_MAX_TRACEBACK_BYTES = 4096
_TRACEBACK_START = b"Traceback (most recent call last):"
_TRACEBACK = re.compile(re.escape(_TRACEBACK_START) + rb"\r*\n((?: .*\n)+)(\S.*)\n")
_FRAME = re.compile(r'File "(.*)", line (\d+)(?:, in (\S+))?')
_BUNDLE_ID = re.compile(r", in (bundle_[0-9a-f]{8})\b")
_ERRORS_WITH_NAMES = ("AttributeError", "ImportError", "NameError", "TypeError")
_NAME_IN_MESSAGE = re.compile(r"(?<=')\w+(?=')|(?<=import name )\w+")


class SourceMap(msgspec.Struct, frozen=True):
    names: dict[str, str]  # the original of each short name
    lines: dict[str, list[tuple[str, int]]]  # by bundle file: each line's source file and line

    @property
    def bundle_id(self) -> str:
        return f"bundle_{hashlib.sha256(msgspec.json.encode(self)).hexdigest()[:8]}"

    def translate_frame(self, frame: str) -> str:
        """Translate the `File "...", line N, in name` of a traceback, if the file is mapped."""
        if not (match := _FRAME.search(frame)):
            return frame.strip()
        locations = self.lines.get(PurePosixPath(match[1]).name, [])
        if not 0 < int(match[2]) <= len(locations):
            return match[0]
        file_name, line_number = locations[int(match[2]) - 1]
        function = f", in {self.names.get(match[3], match[3])}" if match[3] else ""
        return f'File "{file_name}", line {line_number}{function}'

    def translate_message(self, message: str) -> str:
        """Translate the names in the last line of a traceback."""
        if not message.startswith(_ERRORS_WITH_NAMES):
            return message
        return _NAME_IN_MESSAGE.sub(lambda match: self.names.get(match[0], match[0]), message)


def save_source_map(source_map: SourceMap, trial_directory: Path, destination: Path) -> None:
    """Store `source_map` in `trial_directory`.

    `destination` is the port or directory that receives the bundle. If it belongs to an emulated
    board, the map is also stored beside that board's console log.
    """
    port_files = destination.parent.parent / "boards" / destination.name / "files"
    board_files = filter(is_fleet_file_system, (destination, port_files))
    for directory in (trial_directory, *(files.parent for files in board_files)):
        with open_atomic(_get_map_path(directory, source_map.bundle_id), overwrite=True) as file:
            file.write(msgspec.json.encode(source_map))


def _get_map_path(directory: Path, bundle_id: str) -> Path:
    return directory / SOURCE_MAPS_DIRECTORY / f"{bundle_id}.json"


class TracebackTranslator:
    """Finds the tracebacks in one board's output, which may arrive in chunks of any size."""

    def __init__(self, directory: Path) -> None:
        """`directory` is a trial's or an emulated board's, in which the maps are stored."""
        self.failure: str | None = None  # the latest exception but Ctrl-C, with its source location
        self._directory = directory
        self._unmatched = b""

    def annotate(self, data: bytes) -> bytes:
        """Return `data`, with a translation inserted after each traceback that it completes."""
        stream = self._unmatched + data
        output, output_end, match_end = b"", len(self._unmatched), 0
        for match in _TRACEBACK.finditer(stream):
            frames, message = (group.decode(errors="replace") for group in match.groups())
            output += stream[output_end : match.end()] + self._translate(frames, message.strip())
            output_end = match_end = match.end()
        self._unmatched = stream[match_end:][-_MAX_TRACEBACK_BYTES:]
        if line.PREFIX in self._unmatched:  # a later record: the program has restarted
            self.failure = None
        return output + stream[output_end:]

    def _translate(self, frames: str, message: str) -> bytes:
        if message.startswith("KeyboardInterrupt"):
            return b""
        if not (source_map := self._read_source_map(frames)):
            self.failure = message
            return b""
        source_frames = [
            source_map.translate_frame(frame) for frame in frames.splitlines() if frame
        ]
        message = source_map.translate_message(message)
        self.failure = f"{message} ({source_frames[-1]})"
        lines = [TRANSLATION_HEADER, *(f"  {frame}" for frame in source_frames), message, ""]
        return "\r\n".join(lines).encode()

    def _read_source_map(self, frames: str) -> SourceMap | None:
        """Return None for another program's traceback, and if the map is missing or corrupt."""
        if not (match := _BUNDLE_ID.search(frames)):
            return None
        try:
            content = _get_map_path(self._directory, match[1]).read_bytes()
            return msgspec.json.decode(content, type=SourceMap)
        except OSError, msgspec.DecodeError:
            return None
