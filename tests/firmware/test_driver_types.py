"""The drivers pass strict mypy against the boards' own stubs, which the host's mypy cannot load."""

import shutil
import subprocess
import sys

import pytest
from support.paths import TESTS_DIRECTORY, find_runtime

from kinswarm.hostsim.engines.micropython import copy_firmware

DRIVERS = {
    "esp32": {"esp32": "Body", "alvik": "Body", "espnow_radio": "Radio"},
    "microbit": {"maqueen": "Body", "microbit_radio": "Radio"},
}
SHARED = ["console", "identity", "main_loop", "start", "gateway"]
OTHER_BOARD_CODE = {"esp32": [*SHARED, "journal", "tracing"], "microbit": SHARED}
INJECTED_ERRORS = [
    ("esp32", ".read_u16() -", ".read_u8() -", "attr-defined"),
    ("esp32", "65535 // WHEEL_ONE", "65535 / WHEEL_ONE", "call-overload"),
    ("alvik", "self.sensor_range if distance is None else ", "", "arg-type"),
    ("alvik", "def stop(self)", "def stop(self, now: bool)", "assignment"),
    ("espnow_radio", "irecv(0)", "irecv(0.5)", "arg-type"),
    ("espnow_radio", "station.disconnect()", "station.leave()", "attr-defined"),
    ("maqueen", "i2c.scan()", "i2c.scan(1)", "call-arg"),
    ("microbit_radio", "length=250", "size=250", "call-arg"),
    ("microbit_radio", "sleep_us", "sleep_ns", "attr-defined"),
]


def prepare_stubs(board, directory):
    if board == "esp32":
        shutil.copy(TESTS_DIRECTORY / "on_robot" / "arduino_alvik.pyi", directory)
        return find_runtime("stubs/esp32")
    # Its `builtins` and `typing` are made for Pyright, and mypy cannot start on them.
    ignored = shutil.ignore_patterns(
        "_typeshed", "abc*", "builtins*", "collections", "sys*", "typ*"
    )
    return shutil.copytree(
        find_runtime("stubs/microbit/stdlib"), directory / "stubs", ignore=ignored
    )


def run_mypy(board, directory):
    """Return mypy's errors in the drivers, and in assigning each to its protocol."""
    uses = ["from kinswarm.firmware import drivers"]
    for name, kind in DRIVERS[board].items():
        uses += [f"from kinswarm.firmware.boards.{name} import {kind} as {name}"]
        uses += [f"_{name}: drivers.{kind} = {name}({{}})"]
    (directory / "uses.py").write_text("\n".join(uses))
    options = [
        *("--strict", "--config-file=", "--no-site-packages", "--explicit-package-bases"),
        "--no-strict-bytes",  # the stubs say `bytes` where the boards take any buffer
        "--follow-imports=silent",
        "--disable-error-code=abstract",  # the micro:bit's stub of `array` is, by mistake
        f"--custom-typeshed-dir={find_runtime('stubs/esp32')}",
    ]
    files = [
        f"kinswarm/firmware/boards/{name}.py"
        for name in [*DRIVERS[board], *OTHER_BOARD_CODE[board]]
    ]
    process = subprocess.run(
        [sys.executable, "-m", "mypy", *options, "uses.py", *files],
        cwd=directory,
        env={"MYPYPATH": str(prepare_stubs(board, directory))},
        capture_output=True,
        text=True,
    )
    assert "source files" in process.stdout, process.stdout + process.stderr  # mypy completed
    return [line for line in process.stdout.splitlines() if line.startswith(("kinswarm", "uses"))]


@pytest.mark.parametrize("board", DRIVERS)
def test_drivers_match_stubs_and_protocols(board, tmp_path):
    copy_firmware(tmp_path)
    assert run_mypy(board, tmp_path) == []


@pytest.mark.parametrize("board", DRIVERS)
def test_type_check_detects_injected_errors(board, tmp_path):
    copy_firmware(tmp_path)
    expected = []
    for name, original, replacement, code in INJECTED_ERRORS:
        if name in DRIVERS[board]:
            path = tmp_path / "kinswarm" / "firmware" / "boards" / f"{name}.py"
            line = path.read_text().partition(original)[0].count("\n") + 1
            path.write_text(path.read_text().replace(original, replacement))
            expected.append(("uses.py" if code == "assignment" else f"{name}.py:{line}:", code))
    errors = run_mypy(board, tmp_path)
    for location, code in expected:
        assert any(location in error and f"[{code}]" in error for error in errors), (
            location,
            errors,
        )
