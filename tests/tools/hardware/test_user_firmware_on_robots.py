"""User firmware and built-in layers, on MicroPython's unix port against the fake hardware."""

import json
import subprocess
import sys

import pytest
from support.bundle_bench import SHORT_SETTINGS, build_board_bundle, run_bundle_files
from support.emulated_fleet import SHORT_TRIAL, create_fleet

import kinswarm
from kinswarm.tools.records.log_reader import read_logs

# Its class has the name of a built-in class in the same bundle.
USER_FIRMWARE = """from kinswarm.firmware import fixed
from kinswarm.firmware.medea import Robot
class Random(Robot):
    level: int = 1
    def score(self, sensors: "array[int]") -> int:
        return fixed.FITNESS_ONE * self.level // 8
"""


def run_logged_bundle(micropython, bundle, directory, **options):
    process = run_bundle_files(micropython, bundle, directory, **options)
    assert process.returncode == 0 and b"Error" not in process.stdout, (
        process.stdout + process.stderr
    )
    (directory / "robot.log").write_bytes(process.stdout)
    table = read_logs([directory / "robot.log"]).to_pandas()
    return table[table.robot == 0xABCDEF]


def test_new_experiment_passes_check_and_replays(tmp_path, micropython):
    settings, trial = kinswarm.new(tmp_path / "mine", preset="alvik"), tmp_path / "trial"
    check_result = kinswarm.check(settings)
    assert (check_result.problems, check_result.untried, len(check_result.passed)) == ([], [], 5)

    changes = SHORT_SETTINGS | {"board.record_inputs": True, "firmware.parameters.caution": 900}
    kinswarm.bundle(settings, out=trial, folder=tmp_path / "files", settings=changes)
    files = {path.name: path.read_bytes() for path in (tmp_path / "files").iterdir()}
    (trial / "logs" / "a.log").write_bytes(run_bundle_files(micropython, files, tmp_path).stdout)
    with pytest.raises(kinswarm.KinswarmError, match="--firmware"):
        kinswarm.replay(trial)
    with pytest.raises(kinswarm.KinswarmError, match="pass the trial's directory"):
        kinswarm.replay(trial / "logs" / "a.log")
    (copy,) = trial.glob("firmware-*.py")
    (replay_result,) = kinswarm.replay(trial, firmware=copy)
    assert (replay_result.steps, replay_result.difference) == (40, None)

    settings.with_name("firmware.py").write_text(USER_FIRMWARE.replace("level", "caution"))
    with pytest.raises(kinswarm.KinswarmError, match="other settings and firmware"):
        kinswarm.bundle(settings, out=trial, folder=tmp_path / "more", settings=changes)


@pytest.mark.parametrize(
    "changes",
    [
        {"evolution.algorithm": "original", "evolution.energy": 50},
        {"evolution.algorithm": "transfer", "evolution.maturation": 3},
        {"evolution.selection": "rank", "firmware.controller": "hidden"},
        {"evolution.sigma_rate": 0.2},
    ],
    ids=lambda changes: str(next(iter(changes.values()))),
)
def test_layers_and_user_file_run_as_bundle(changes, micropython, tmp_path):
    user_settings = {"firmware.source": USER_FIRMWARE, "firmware.parameters.level": 2}
    bundle = build_board_bundle("alvik", changes | user_settings)
    table = run_logged_bundle(micropython, bundle, tmp_path, heap_kb=200)
    assert set(table.fitness) == {0.25} and table.steps.sum() >= 10


def test_check_reports_oversized_firmware():
    table = f"TABLE = bytes({list(range(256)) * 12})\nSCALE = 0.5\n"
    problems = kinswarm.check(
        "maqueen", settings={"firmware.source": USER_FIRMWARE + table}
    ).problems
    assert "too large for the files of a micro:bit" in problems[-1]


def test_gateway_receives_truncated_records_of_user_firmware(tmp_path, micropython):
    changes = {"firmware.source": USER_FIRMWARE, "firmware.controller": "ctrnn", "swarm.robots": 2}
    trial = tmp_path / "trial"
    with create_fleet(tmp_path / "fleet", 2, gateways=1) as fleet:
        robots, (gateway,) = fleet.robots, fleet.gateways
        kinswarm.flash(
            "alvik", out=trial, ports=robots, gateways=[gateway], settings=SHORT_TRIAL | changes
        )
        kinswarm.collect(trial, ports=[gateway], seconds=5)
    table = kinswarm.load(trial).to_pandas()
    assert len(table) == 6 and set(table.fitness) == {0.125} and table.weight_0.isna().any()
    assert (
        json.loads((trial / "trial.json").read_text())["settings"]["firmware"]["source"]
        == USER_FIRMWARE
    )


def test_flash_imports_neither_numpy_nor_arrow(tmp_path):
    script = (
        "import sys, kinswarm\n"
        f"kinswarm.bundle('alvik', out='t', folder='f', "
        f"settings={{'firmware.source': {USER_FIRMWARE!r}}})\n"
        "print({'numpy', 'pyarrow'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path) == b"set()\n"
