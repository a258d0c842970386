"""The progress display, in a log and on a terminal."""

import sys
from types import SimpleNamespace

import pytest
from support.studies import TINY_SETTINGS, sweep

from kinswarm.tools import progress
from kinswarm.tools.cli.swarm_table import CollectionProgress
from kinswarm.tools.hardware.collect import Collection


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(seconds=0)
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: clock.seconds))
    return clock


def test_log_lines_are_rate_limited_except_final_line(clock, capsys):
    with progress.GenerationProgress() as display:
        for generation, seconds in enumerate([0, 9, 10, 11, 12], 1):
            clock.seconds = seconds
            display.show_generations(generation, 5)
    expected = ["Generations 1/5 (20%)", "Generations 3/5 (60%)", "Generations 5/5 (100%)"]
    assert capsys.readouterr().err.splitlines() == expected


def test_terminal_estimate_excludes_resumed_generations(clock, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with progress.GenerationProgress() as display:
        display.show_generations(50, 100)
        clock.seconds = 10
        display.show_generations(60, 100)
    assert "Generations 60/100 (60%), about 0:00:40 left" in capsys.readouterr().err


def test_sweep_displays_progress(tmp_path, capsys):
    sweep(TINY_SETTINGS, tmp_path, replicates=2, workers=1, progress=True)
    lines = capsys.readouterr().err.splitlines()
    assert (lines[0], lines[-1]) == ("Runs 0/2 (0%)", "Runs 2/2 (100%)")


@pytest.mark.parametrize("is_terminal", [False, True])
def test_collection_table_appears_only_on_terminal(capsys, monkeypatch, is_terminal):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    monkeypatch.setenv("TERM", "xterm")
    with CollectionProgress() as display:
        display.show_status(Collection([], 7, [], {"port": "[bold]busy"}, [], {}))
    output = capsys.readouterr().err
    assert "7 genomes" in output and "[bold]busy" in output
    assert ("Last contact" in output) == is_terminal
