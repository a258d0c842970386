"""Fault injection: calls a hook before each file operation of this process in a directory."""

import errno
import os
import shutil
import signal
import sys
from contextlib import contextmanager, suppress
from itertools import count

_MODIFYING_EVENTS = {"os.mkdir", "os.rename", "os.remove", "os.rmdir", "os.link"}
_watchers = []


def _handle_audit_event(event, arguments):
    if _watchers and (
        event in _MODIFYING_EVENTS or (event == "open" and arguments[2] & os.O_CREAT)
    ):
        directory, hook = watcher = _watchers.pop()  # so that the hook does not trigger itself
        try:
            is_modification = event != "os.mkdir" or not os.path.exists(arguments[0])  # noqa: PTH110
            if is_modification and str(arguments[0]).startswith(str(directory)):
                hook(event)
        finally:
            _watchers.append(watcher)


sys.addaudithook(_handle_audit_event)


@contextmanager
def intercept_file_operations(directory, hook):
    _watchers.append((directory, hook))
    try:
        yield
    finally:
        _watchers.clear()


def _list_inodes(directory):
    return sorted((str(path), path.stat().st_ino) for path in directory.rglob("*"))


def inject_kills(directory, write):
    """Return a copy of `directory` from before each file operation of `write(directory)`."""
    copies, seen_listings = [], []

    def copy_state(_):
        if (listing := _list_inodes(directory)) not in seen_listings:
            seen_listings.append(listing)
            copies.append(shutil.copytree(directory, directory.with_name(f"copy-{len(copies)}")))

    with intercept_file_operations(directory, copy_state):
        write(directory)
    return copies


def _create_injector(inject_fault):
    def generate_states(directory, write):
        for fault_index in count():
            copy, operation_counter = (
                shutil.copytree(directory, directory.with_name(f"copy-{fault_index}")),
                count(),
            )

            def hook(event, fault_index=fault_index, operation_counter=operation_counter):
                inject_fault(event, next(operation_counter) - fault_index)

            with intercept_file_operations(copy, hook), suppress(KeyboardInterrupt, _DiskFullError):
                write(copy)
            if next(operation_counter) <= fault_index:
                return
            yield copy

    return generate_states


class _DiskFullError(OSError):
    pass


def _fill_disk(event, operations_since_fault):
    if operations_since_fault >= 0 and event in ("open", "os.mkdir", "os.link"):
        raise _DiskFullError(errno.ENOSPC, "No space left on device")


def _raise_sigint(_, operations_since_fault):
    if operations_since_fault == 0:
        signal.raise_signal(signal.SIGINT)


inject_full_disk, inject_interrupts = _create_injector(_fill_disk), _create_injector(_raise_sigint)
