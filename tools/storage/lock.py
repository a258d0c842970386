"""The lock that gives one process write access to a result directory."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

lazy from filelock import FileLock, Timeout

from kinswarm.hostsim.errors import KinswarmError

LOCK_FILE = ".lock"


@contextmanager
def lock_directory(directory: Path, busy_message: str | None = None) -> Iterator[None]:
    """Create `directory` if necessary, and hold its lock for the duration of the block.

    If another writer holds the lock, raise `KinswarmError` with `busy_message`, or block if
    `busy_message` is None. The operating system releases the lock of a killed process.
    """
    directory.mkdir(parents=True, exist_ok=True)
    lock = FileLock(directory / LOCK_FILE, thread_local=False)
    try:
        acquired_lock = lock.acquire(blocking=busy_message is None)
    except Timeout:
        raise KinswarmError(busy_message) from None
    with acquired_lock:
        yield
