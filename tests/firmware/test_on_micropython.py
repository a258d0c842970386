import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.paths import TESTS_DIRECTORY

from kinswarm.hostsim.engines.micropython import copy_firmware

EXTREMES = TESTS_DIRECTORY / "on_robot" / "extremes.py"


def capture_output(*command):
    process = subprocess.run(command, capture_output=True, text=True, timeout=20)
    return process.stdout + process.stderr


@pytest.fixture
def script(tmp_path):
    copy_firmware(tmp_path)
    return shutil.copy(EXTREMES, tmp_path)


def test_robot_matches_on_three_interpreters_without_allocation(
    script, micropython, micropython_32_bit
):
    expected = capture_output(sys.executable, EXTREMES)
    assert capture_output(*micropython_32_bit, script) == expected
    assert capture_output(micropython, script) == expected

    records = [bytes.fromhex(line.removeprefix("KS1:")) for line in expected.splitlines()]
    assert len(records) == 80
    assert all(record[43] == 5 and record[45] > 0 for record in records)  # each list overflowed


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("controller_perceptron.py", "* SENSOR_ONE", "* SENSOR_ONE * 64"),
        ("genome_list.py", "self.size = 1", "self.size = len([0])"),
    ],
)
def test_locked_heap_detects_overflow_and_allocation(script, micropython_32_bit, file, old, new):
    source = Path(script).parent / "kinswarm" / "firmware" / file
    source.write_text(source.read_text().replace(old, new))
    assert "MemoryError" in capture_output(*micropython_32_bit, script)
