"""A file of record lines on the robot, which `collect` downloads later."""

import os
import time

_MIN_WRITE_INTERVAL_MS = 2000  # each write wears the flash, so more frequent lines are buffered
_BLOCK_BYTES = 4096
_RESERVED_BLOCKS = 8  # for the boot count


class Journal:
    def __init__(self, name: str, max_bytes: int) -> None:
        self.name = name
        self.max_bytes = max_bytes
        self.buffer = bytearray()
        self.last_write_ticks = time.ticks_add(time.ticks_ms(), -_MIN_WRITE_INTERVAL_MS)

    def append(self, line: bytearray) -> None:
        self.buffer += line
        elapsed_ms = time.ticks_diff(time.ticks_ms(), self.last_write_ticks)
        if len(self.buffer) >= _BLOCK_BYTES or not 0 <= elapsed_ms < _MIN_WRITE_INTERVAL_MS:
            self.flush()

    def flush(self) -> None:
        """Write the buffer. It is kept after Ctrl-C, and dropped after an error to free heap."""
        try:
            if self.buffer:
                self._write_buffer()
        except Exception:
            self.buffer = bytearray()
            raise
        self.buffer = bytearray()

    def _write_buffer(self) -> None:
        """Closing the file commits it, so power loss cannot lose a line that was written."""
        self.last_write_ticks = time.ticks_ms()
        block_size, _, _, free_blocks = os.statvfs("/")[:4]
        size = os.stat(self.name)[6] if self.name in os.listdir() else 0
        free_bytes = min(self.max_bytes - size, (free_blocks - _RESERVED_BLOCKS) * block_size)
        if len(self.buffer) > free_bytes:
            raise OSError(self.name + " is full")
        with open(self.name, "ab") as file:
            file.write(self.buffer)
