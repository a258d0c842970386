"""The progress display on standard error: a live view on a terminal, periodic lines in a log."""

import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from datetime import timedelta

lazy from rich.console import Console, RenderableType
lazy from rich.live import Live
lazy from rich.progress_bar import ProgressBar
lazy from rich.table import Table
lazy from rich.text import Text

LINE_INTERVAL_SECONDS = 10
_BAR_WIDTH = 24


class ProgressDisplay(ExitStack):
    """A context manager that selects terminal or log output, and limits the output rate.

    Nothing is written before the first `show` call, so a rejected command displays no progress.
    A terminal is redrawn `refresh_rate` times per second, and cleared on exit if `is_transient`.
    """

    def __init__(self, *, refresh_rate: float = 10, is_transient: bool = False) -> None:
        super().__init__()
        self.has_started = False
        self._refresh_rate, self._is_transient = refresh_rate, is_transient
        self._is_terminal = sys.stderr is not None and sys.stderr.isatty()
        self._next_line_time = 0.0

    def show(
        self,
        format_line: Callable[[], str],
        render_view: Callable[[], RenderableType],
        *,
        force_line: bool = False,
        line_interval_seconds: float = LINE_INTERVAL_SECONDS,
    ) -> None:
        """Display `render_view()` on a terminal, or write `format_line()` to a log.

        `render_view` is called from the redraw thread. A written line suppresses further lines
        for `line_interval_seconds`, except those with `force_line`.
        """
        is_first_call, self.has_started = not self.has_started, True
        if self._is_terminal:
            self._render_view = render_view
            if is_first_call:
                self._start_live_view()
        elif force_line or time.monotonic() >= self._next_line_time:
            self._next_line_time = time.monotonic() + line_interval_seconds
            print(format_line(), file=sys.stderr)

    def _start_live_view(self) -> None:
        live_view = Live(
            console=Console(stderr=True),
            get_renderable=lambda: self._render_view(),  # each `show` call replaces the attribute
            refresh_per_second=self._refresh_rate,
            transient=self._is_transient,
            redirect_stdout=False,
        )
        live_view.start(refresh=True)
        self.callback(live_view.stop)


class GenerationProgress(ProgressDisplay):
    """The progress of one run. Pass `show_generations` as the run's `progress` callback."""

    def show_generations(self, completed_count: float, total_count: int) -> None:
        now = time.monotonic()
        if not self.has_started:  # a resumed run does not start at 0
            self._start_time, self._start_count = now, completed_count
        fraction = completed_count / total_count
        line = f"Generations {int(completed_count)}/{total_count} ({fraction:.0%})"

        def render_view() -> RenderableType:
            if not self._start_count < completed_count < total_count:
                return render_bar(line, fraction)
            generation_seconds = (now - self._start_time) / (completed_count - self._start_count)
            estimate = format_remaining_time(generation_seconds * (total_count - completed_count))
            return render_bar(f"{line}, {estimate}", fraction)

        self.show(lambda: line, render_view, force_line=completed_count == total_count)


def render_bar(text: str, fraction: float) -> RenderableType:
    """Return a bar filled to `fraction` (0 to 1), followed by `text` without markup."""
    row = Table.grid(padding=(0, 1))
    row.add_row(ProgressBar(total=1, completed=fraction, width=_BAR_WIDTH), Text(text))
    return row


def format_remaining_time(seconds: float) -> str:
    return f"about {timedelta(seconds=round(seconds))} left"
