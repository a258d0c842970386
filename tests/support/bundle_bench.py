"""Runs complete bundles on MicroPython's unix port, against the fake hardware."""

import bisect
import subprocess

from support.paths import ROOT, TESTS_DIRECTORY

from kinswarm import load_experiment
from kinswarm.firmware.boards import identity
from kinswarm.hostsim.resolve import resolve_experiment
from kinswarm.tools.hardware.bundle import build_robot_bundle

ON_ROBOT_DIRECTORY = TESTS_DIRECTORY / "on_robot"
BOARDS = {
    "esp32": ROOT / "examples" / "esp32.toml",
    "alvik": "alvik",
    "maqueen": "maqueen",
}
SWARM = 0x3FFFFFFF
SHORT_SETTINGS = {"seed": 3, "evolution.generations": 4, "evolution.lifetime": 10}


def resolve_board_experiment(board, overrides):
    return resolve_experiment(load_experiment(BOARDS[board], SHORT_SETTINGS | overrides))


def build_board_bundle(board, overrides, weights=()):
    return build_robot_bundle(resolve_board_experiment(board, overrides), SWARM, weights)


def run_bundle_files(micropython, files, directory, heap_kb=1000, robot=b"7 ABCDEF."):
    for name, content in (files | dict.fromkeys(identity.IDENTITY_FILES, robot)).items():
        (directory / name).write_bytes(content)
    for marker in directory.glob("*.end"):
        marker.unlink()
    return subprocess.run(
        [micropython, "-X", f"heapsize={heap_kb}K", ON_ROBOT_DIRECTORY / "run_main.py"],
        cwd=directory,
        env={"MICROPYPATH": f"{ON_ROBOT_DIRECTORY / 'fakes'}"},
        capture_output=True,
        timeout=30,
    )


def find_min_heap_kb(micropython, bundle, directory):
    """Return the smallest heap in KB that runs `bundle`, with the fakes and 64-bit pointers."""

    def is_sufficient(heap_kb):
        process = run_bundle_files(micropython, bundle, directory, heap_kb)
        return process.returncode == 0 and b"Error" not in process.stdout

    return bisect.bisect_left(range(512), True, lo=16, key=is_sufficient)
