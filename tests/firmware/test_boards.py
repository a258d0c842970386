"""The drivers' contract under MicroPython, the check of their settings, and the robots' presets."""

import json
import re
import subprocess

import pytest
from msgspec.structs import replace
from support.bundle_bench import build_board_bundle
from support.paths import ROOT

import kinswarm
from kinswarm import KinswarmError, load_experiment
from kinswarm.hostsim.config.schema import Esp32
from kinswarm.hostsim.engines.micropython import copy_firmware
from kinswarm.tools.hardware.driver_config import build_driver_config

EXAMPLE = ROOT / "examples" / "esp32.toml"
CONTRACT = ROOT / "tests" / "on_robot" / "contract.py"
FAKES = CONTRACT.parent / "fakes"
ROBOTS = ("esp32", "alvik", "maqueen")
EXPERIMENTS = {
    "esp32": EXAMPLE,
    "alvik": "alvik",
    "maqueen": "maqueen",
    "espnow_radio": "alvik",
    "microbit_radio": "maqueen",
}


@pytest.fixture
def run_on_board(micropython, tmp_path):
    copy_firmware(tmp_path)

    def run(*arguments):
        return subprocess.run(
            [micropython, *arguments],
            env={"MICROPYPATH": f"{tmp_path}:{FAKES}"},
            cwd=tmp_path,  # the checkout has a `radio` of its own
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            timeout=60,
        ).stdout

    return run


def run_contract(run_on_board, driver):
    settings = build_driver_config(load_experiment(EXPERIMENTS[driver]))
    return run_on_board(CONTRACT, driver, json.dumps(settings))


@pytest.mark.parametrize("driver", EXPERIMENTS)
def test_driver_satisfies_contract(run_on_board, driver):
    kind = "radio" if driver.endswith("radio") else "body"
    checks = re.findall(rf"^def ((?:{kind}|{driver})_\w+)", CONTRACT.read_text(), re.MULTILINE)
    output = run_contract(run_on_board, driver)
    assert checks and re.findall(r"^passed (\w+)", output, re.MULTILINE) == sorted(checks), output


@pytest.mark.parametrize(
    ("driver", "original", "replacement", "check"),
    [
        ("esp32", ", duty_u16=0", "", "esp32_neither_moves_at_startup_nor_brakes_when_reversing"),
        ("esp32", "ATTN_11DB", "ATTN_0DB", "body_reads_each"),
        ("esp32", "        sensor.read_u16()\n", "", "esp32_reports_pin_outside_adc1"),
        ("alvik", "except BaseException", "except Exception", "alvik_stops_when"),
        ("alvik", '"mm"', "", "body_reads_each"),
        ("alvik", ', "%"', "", "body_drives"),
        ("maqueen", "self.stop()", "pass", "body_stops_wheels_at_startup"),
        ("maqueen", "range(20)", "range(1)", "body_stops_despite_faults"),
        (
            "maqueen",
            "range(32)",
            "range(0)",
            "maqueen_resynchronises_after_error_at_any_response_byte",
        ),
        ("maqueen", "self.unanswered_count % 8 == 0", "True", "maqueen_tolerates_late_response"),
        ("espnow_radio", "irecv(0)", "irecv()", "radio_returns_none_without_blocking"),
        ("espnow_radio", "rxbuf=8192", "", "radio_queues"),
        (
            "espnow_radio",
            "self._restart_interface()\n            raise",
            "raise",
            "radio_recovers_after_foreign_packets",
        ),
        ("microbit_radio", " length=250,", "", "radio_sends_complete_packets_once"),
        ("microbit_radio", ", queue=8", "", "radio_queues"),
        ("microbit_radio", " power=3,", "", "radio_sets_low_power_and_channel"),
    ],
)
def test_contract_detects_injected_driver_bug(
    run_on_board, tmp_path, driver, original, replacement, check
):
    path = tmp_path / "kinswarm" / "firmware" / "boards" / f"{driver}.py"
    path.write_text(path.read_text().replace(original, replacement))
    assert f"failed {check}" in run_contract(run_on_board, driver)


def test_microbit_drivers_stay_within_size_budget():
    bundle = build_board_bundle("maqueen", {})
    assert len(bundle["ks_maqueen.py"] + bundle["ks_microbit_radio.py"]) < 1900


def test_documented_calibration_script_matches_example(run_on_board, tmp_path):
    page = (ROOT / "docs" / "boards.md").read_text()
    (wiring,) = re.findall(r"```toml\n(.*?)```", page, re.DOTALL)
    assert wiring in EXAMPLE.read_text()
    calibration, _ = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    levels = json.loads(run_on_board("-c", calibration))
    assert levels == pytest.approx(load_experiment(EXAMPLE).esp32.sensor_clear, abs=16)


@pytest.mark.parametrize("driver", ["espnow_radio", "microbit_radio"])
def test_documented_rssi_script_prints_rssi(run_on_board, driver):
    page = (ROOT / "docs" / "boards.md").read_text()
    _, script = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    neighbour = """
import bench, sys
class time:
    sleep_us = lambda us: None
    sleep_ms = lambda ms: bench.inject_packet(b"near", -41)
sys.modules["time"] = time
"""
    source = (ROOT / "firmware" / "boards" / f"{driver}.py").read_text()
    assert set(run_on_board("-c", neighbour + source + script).split()) == {"-41"}


def test_driver_settings_include_pins_only_for_esp32():
    overrides = {"board.channel": 6, "board.step_ms": 50, "robot.sensor_range": 149.7}
    common = {"channel": 6, "step_ms": 50, "sensor_range": 150}
    assert build_driver_config(load_experiment("maqueen", overrides)) == common
    assert build_driver_config(load_experiment(EXAMPLE, overrides)) == common | {
        "left_pins": (25, 26),
        "right_pins": (27, 13),
        "sensor_pins": (36, 39, 34, 35, 32),
        "sensor_clear": (6000,) * 5,
        "sensor_contact": (54000,) * 5,
    }


@pytest.mark.parametrize(
    ("source", "overrides", "message"),
    [
        ("medea", {}, "name no real robot"),
        ("medea", {"board.model": "alvik"}, "alvik has 5 sensors, but robot.sensor_angles has 12"),
        ("alvik", {"board.model": "maqueen"}, "maqueen has 3 sensors"),
        ("maqueen", {"robot.sensor_angles": [-20, 0, 20]}, "from left to right"),
        ("esp32", {}, r"no default pins. Add an \[esp32\] section"),
        (EXAMPLE, {"esp32.right_pins": [27]}, r"right_pins must be two pins.*not \[27\]"),
        (EXAMPLE, {"esp32.left_pins": [25, 25]}, "Pin 25 is used more than once"),
        (EXAMPLE, {"esp32.left_pins": [25, 32]}, "Pin 32 .*left_pins and esp32.sensor_pins"),
        (EXAMPLE, {"robot.sensor_angles": [0]}, "sensor_pins has 5 values, but .* has 1"),
        (EXAMPLE, {"esp32.sensor_contact": []}, "sensor_contact has 0 values"),
        (EXAMPLE, {"esp32.sensor_clear": [1, 54000, 1, 1, 1]}, "pin 39 has 54000 as both"),
    ],
)
def test_driver_settings_reject_board_mismatch(source, overrides, message):
    with pytest.raises(KinswarmError, match=message):
        build_driver_config(load_experiment(source, overrides))


def test_esp32_example_equals_preset_with_pins():
    assert replace(load_experiment(EXAMPLE), esp32=Esp32()) == load_experiment("esp32")


def test_alvik_speeds_match_datasheet():
    alvik = load_experiment("alvik")
    steps_per_second = 1000 / alvik.board.step_ms
    assert alvik.robot.max_speed * steps_per_second == pytest.approx(130, rel=0.05)  # its datasheet
    # A wheel turns 6 x 70 degrees a second, and rolls on a circle as wide as the track.
    assert alvik.robot.max_turn * steps_per_second == pytest.approx(6 * 70 * 34 / 89, rel=0.01)


@pytest.mark.parametrize("robot", ROBOTS)
def test_board_preset_improves_fitness(robot, tmp_path):
    assert load_experiment(robot).board.model == robot
    first = last = 0
    for seed in range(6):
        kinswarm.run(robot, out=tmp_path / str(seed), seed=seed, report=False)
        fitness = kinswarm.stats(tmp_path / str(seed)).mean_fitness
        first, last = first + fitness[0], last + fitness[-1]
    assert last > 1.25 * first
