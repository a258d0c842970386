"""A study's run counts and estimated remaining time, for the progress display."""

import time

from kinswarm.tools.progress import (
    LINE_INTERVAL_SECONDS,
    ProgressDisplay,
    format_remaining_time,
    render_bar,
)
from kinswarm.tools.studies.runner import SweepStatus

_FIRST_ESTIMATE_SECONDS = 2


def describe_status(status: SweepStatus, seconds: float) -> str:
    """Return the progress line for `status`, after `seconds` of computation.

    Reused runs took no time, so they do not enter the estimate of the remaining time.
    """
    completed_count = status.reused + status.completed
    parts = [f"Runs {completed_count}/{status.total} ({completed_count * 100 // status.total}%)"]
    parts += [f"{status.reused} reused"] * bool(status.reused)
    parts += [f"{status.failed} failed"] * bool(status.failed)
    remaining_count = status.total - completed_count
    if remaining_count and not status.slots:
        parts.append("waiting for workers")
    elif remaining_count and status.completed:
        # Concurrent runs end at similar times, so the first batch counts as almost complete.
        seconds_per_run = seconds / max(status.completed, status.slots)
        parts.append(format_remaining_time(seconds_per_run * remaining_count))
    return ", ".join(parts)


class StudyProgress(ProgressDisplay):
    _previous_status: SweepStatus | None = None

    def show_status(self, status: SweepStatus) -> None:
        now, previous = time.monotonic(), self._previous_status
        if status == previous:
            return
        self._previous_status = status
        is_starting = previous is None or not (previous.slots or previous.completed)
        if is_starting:
            self._start_time = now  # exclude the time spent in a cluster's queue
        fraction = (status.reused + status.completed) / status.total
        line = describe_status(status, now - self._start_time)
        interval_seconds = LINE_INTERVAL_SECONDS if status.completed else _FIRST_ESTIMATE_SECONDS
        self.show(
            lambda: line,
            lambda: render_bar(line, fraction),
            force_line=is_starting or fraction == 1 or not status.slots,
            line_interval_seconds=interval_seconds,
        )
