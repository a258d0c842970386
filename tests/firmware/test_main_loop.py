import re
import subprocess

import pytest
from support.bundle_bench import ON_ROBOT_DIRECTORY

from kinswarm.hostsim.engines.micropython import copy_firmware

SCRIPT = ON_ROBOT_DIRECTORY / "loop_checks.py"
CHECKS = re.findall(r"^def (\w+)\(\):", SCRIPT.read_text(), re.MULTILINE)


@pytest.mark.parametrize("check", CHECKS)
def test_main_loop_check_passes_on_micropython(check, micropython, tmp_path):
    copy_firmware(tmp_path)
    process = subprocess.run(
        [micropython, "-X", "heapsize=8M", SCRIPT, check],
        env={"MICROPYPATH": str(tmp_path)},
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert process.stdout.endswith("passed\n"), process.stdout[-1000:] + process.stderr
