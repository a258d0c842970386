"""Prevents Ctrl-C from interrupting a write."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager


@contextmanager
def defer_interrupts() -> Iterator[None]:
    """Defer SIGINT and SIGTERM until the block ends. Only the main thread receives signals."""
    pending_signals: list[int] = []
    try:
        with ExitStack() as stack:
            is_main_thread = threading.current_thread() is threading.main_thread()
            for signal_number in (signal.SIGINT, signal.SIGTERM):
                if is_main_thread and callable(handler := signal.getsignal(signal_number)):
                    stack.callback(signal.signal, signal_number, handler)
                    signal.signal(signal_number, lambda number, _: pending_signals.append(number))
            yield
    finally:
        if pending_signals:
            signal.raise_signal(pending_signals[0])
