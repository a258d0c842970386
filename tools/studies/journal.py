"""The append-only journal of a study: one JSON line with a checksum for each finished run."""

import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np

from kinswarm.tools.studies.worker import RunResult

_decode_result = msgspec.json.Decoder(RunResult).decode
_CRC_KEY = b',"crc":'


def _format_line(fields: bytes) -> bytes:
    """Append the checksum to `fields`, which is a JSON object without its closing brace."""
    return b"%s%s%d}\n" % (fields, _CRC_KEY, zlib.crc32(fields))


class Journal:
    """Indexes the results in the file `path` for `keys` and replicates 1 to `replicate_count`.

    Only the byte offset of each line is held in memory.
    """

    def __init__(self, path: Path, keys: Iterable[str], replicate_count: int) -> None:
        self._path = path
        self._offsets = {key: np.full(replicate_count, -1) for key in keys}
        self._is_unterminated = False  # whether the last line lacks its newline
        with suppress(FileNotFoundError), path.open("rb") as file:
            offset = 0
            for line in file:
                # A corrupt or truncated line is skipped, so its run is repeated.
                if line.rstrip() == _format_line(line.rpartition(_CRC_KEY)[0]).rstrip():
                    self._index_result(_decode_result(line), offset)
                offset += len(line)
                self._is_unterminated = not line.endswith(b"\n")

    def has_result(self, key: str, replicate: int) -> bool:
        return bool(self._offsets[key][replicate - 1] >= 0)

    def append_result(self, result: RunResult) -> None:
        try:
            with self._path.open("ab") as file:
                offset = file.tell() + file.write(b"\n" * self._is_unterminated)
                file.write(_format_line(msgspec.json.encode(result)[:-1]))
        except OSError as error:
            error.filename = str(self._path)
            raise
        self._is_unterminated = False
        self._index_result(result, offset)

    def read_results(self, key: str) -> Iterator[RunResult]:
        """Yield the results of `key` by replicate number, regardless of their completion order."""
        offsets = self._offsets[key]
        if offsets.max() < 0:
            return
        with self._path.open("rb") as file:
            for offset in offsets[offsets >= 0]:
                file.seek(offset)
                yield _decode_result(file.readline())

    def _index_result(self, result: RunResult, offset: int) -> None:
        if 1 <= result.replicate <= len(self._offsets.get(result.key, ())):
            self._offsets[result.key][result.replicate - 1] = offset
