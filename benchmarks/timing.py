"""Measures the CPU time, wall time and peak memory of a child process."""

import os
import subprocess
import sys
import time
from typing import NamedTuple

os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # pip compiles a package, but not a checkout


class ProcessCost(NamedTuple):
    cpu: float
    wall: float
    peak_bytes: int


def time_process(arguments, **options):
    start_time = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(arguments, **quiet, **options) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"Command failed: {' '.join(map(str, arguments))}")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return ProcessCost(usage.ru_utime + usage.ru_stime, time.perf_counter() - start_time, peak)
