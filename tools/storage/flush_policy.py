"""Decides when a writer flushes its buffered results to disk."""

import time

_MAX_INTERVAL_SECONDS = 30.0
_INTERVAL_PER_ELAPSED_SECOND = 1 / 20
_SIZE_GROWTH_FACTOR = 4


class FlushPolicy:
    """Flushes often at first, so that an early kill loses little, and then at growing intervals.

    The interval grows with the elapsed time, from `min_interval_seconds` to 30 seconds. The size
    limit grows with the flushed total, from `min_size` to `max_size`, in the caller's unit.
    """

    def __init__(self, min_interval_seconds: float, min_size: int, max_size: int) -> None:
        self._min_interval_seconds = min_interval_seconds
        self._min_size, self._max_size = min_size, max_size
        self._start_time = self._flush_time = time.monotonic()
        self._flushed_size = self._pending_size = 0

    @property
    def total_size(self) -> int:
        """The sum of all sizes that were added, flushed or not."""
        return self._flushed_size + self._pending_size

    def add_pending(self, size: int) -> None:
        self._pending_size += size

    def is_flush_due(self) -> bool:
        now = time.monotonic()
        interval_seconds = (now - self._start_time) * _INTERVAL_PER_ELAPSED_SECOND
        interval_seconds = max(self._min_interval_seconds, interval_seconds)
        size_limit = max(self._min_size, _SIZE_GROWTH_FACTOR * self._flushed_size)
        is_full = self._pending_size >= min(size_limit, self._max_size)
        return is_full or now - self._flush_time > min(interval_seconds, _MAX_INTERVAL_SECONDS)

    def record_flush(self) -> None:
        self._flushed_size, self._pending_size = self.total_size, 0
        self._flush_time = time.monotonic()
