"""The tutorial's three jobs run as they are written, but smaller."""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from support.paths import ROOT

import kinswarm

pytestmark = pytest.mark.slow

PAGE = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")


def run_tutorial_section(number, directory, replacements):
    text = PAGE.split("\n## ")[number]
    for written, small in replacements.items():
        assert written in text
        text = text.replace(written, small)
    script = ""
    for language, code in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if file := re.match(r"# (\S+)\n", code):
            script += f"cat > {file[1]} <<'END'\n{code}END\n"
        else:
            script += code if language == "sh" else f"python - <<'END'\n{code}END\n"
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    with (directory / "printed").open("w") as output:
        shell = subprocess.Popen(
            ["sh", "-ec", script + "wait"],
            cwd=directory,
            env=environment,
            stdout=output,
            start_new_session=True,
        )
    try:
        assert shell.wait(600) == 0
    finally:
        with suppress(ProcessLookupError):  # a failure would leave the fleet running
            os.killpg(shell.pid, signal.SIGTERM)
    return (directory / "printed").read_text()


def test_study_section_writes_figure(tmp_path):
    replacements = {"=30 --replicates 10": "=3 --replicates 2 --workers 1 --no-report"}
    assert "founder_persistence" in run_tutorial_section(1, tmp_path, replacements)
    assert (tmp_path / "survival.pdf").exists()
    assert "Radio range (pixels)" in (tmp_path / "persistence.svg").read_text()


def test_fleet_section_flashes_collects_and_compares(tmp_path, micropython):
    # The robots must still be running when `collect` has started, even on a loaded machine.
    replacements = {"generations = 10": "generations = 3\nevolution.lifetime = 300"}
    output = run_tutorial_section(
        2, tmp_path, replacements | {"--replicates 30": "--replicates 2 --workers 1"}
    )
    assert kinswarm.stats(tmp_path / "trial").genomes == 24 and (tmp_path / "alike.pdf").exists()
    assert re.search(r"trial +spectrum +firmware.parameters.greed=50 ", output)
    in_step = kinswarm.simulate(settings={"evolution.generations": 2})
    with pytest.warns(UserWarning, match="turnover.stagger"):
        assert kinswarm.compare([in_step, tmp_path / "trial"]).groups == ["simulated", "robots"]


def test_islands_section_resumes_after_kill(tmp_path):
    replacements = {
        "generations = 400": "generations = 4\nproblem.post_trials = 40\nassembly.steps = 20",
        "ring.toml --out ring": "ring.toml --out ring --workers 1 --no-report",
        # So small a run may have ended by the time of the kill.
        "sleep 5; kill -9 $!": "until [ -e ring/run.json ]; do sleep 0.05; done; kill -9 $! || :",
    }
    last_ancestor = run_tutorial_section(3, tmp_path, replacements).splitlines()[-1].split()
    assert int(last_ancestor[1]) == kinswarm.open_islands(tmp_path / "ring").best.id
    assert (tmp_path / "champion.gif").exists()


def test_new_firmware_can_drop_example_parameter(tmp_path):
    assert not kinswarm.load_experiment(kinswarm.new(tmp_path)).firmware.parameters
