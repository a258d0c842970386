"""Times `collect` on 50 busy ports, and `flash` beside `mpremote cp`, on pseudo-terminals.

python benchmarks/robots.py MICROPYTHON
"""

import os
import subprocess
import sys
import time
import tty
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from timing import time_process

import kinswarm

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from support.logged_swarm import simulate_logged_swarm

KINSWARM = [sys.executable, "-m", "kinswarm"]
PORTS, BYTES_PER_SECOND, SECONDS = 50, 11_520, 20
BOARDS, ROUNDS = 10, 5


def benchmark_collect(directory):
    """Every line is a new record, and every port sends 64 bytes at a time, as USB does."""
    lines, parents = simulate_logged_swarm(PORTS, SECONDS * BYTES_PER_SECOND // 279)
    streams = [b"".join(lines[port::PORTS]) for port in range(PORTS)]
    terminals = [os.openpty() for _ in streams]
    for master, slave in terminals:
        tty.setraw(slave)
        os.set_blocking(master, False)  # a full buffer is then an error, as it would be a loss
    ports = [f"--port={os.ttyname(slave)}" for _, slave in terminals]
    start_time = time.perf_counter()
    with subprocess.Popen(
        [*KINSWARM, "collect", f"--out={directory}", *ports],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    ) as process:
        process.stderr.readline()
        send_start_time = time.perf_counter()
        for offset in range(0, len(streams[0]), 64):
            time.sleep(max(0, send_start_time + offset / BYTES_PER_SECOND - time.perf_counter()))
            for (master, _), stream in zip(terminals, streams, strict=True):
                os.write(master, stream[offset : offset + 64])
        process.terminate()
        usage = os.wait4(process.pid, 0)[2]
    cpu_fraction = (usage.ru_utime + usage.ru_stime) / (time.perf_counter() - start_time)
    lost_bytes = sum(map(len, streams)) - sum(
        log.stat().st_size for log in directory.rglob("*.log")
    )
    genome_count = kinswarm.stats(directory).genomes
    print(
        f"{PORTS} ports: {cpu_fraction:.0%} of a core, {lost_bytes} bytes lost, "
        f"{genome_count:,} of {len(parents):,}"
    )


def benchmark_flash(directory):
    kinswarm.bundle("alvik", out=directory / "trial", folder=directory / "bundle")
    files = list((directory / "bundle").iterdir())
    flash_times, mpremote_times = [], []
    for round_index in range(2 * ROUNDS):
        with kinswarm.fleet(
            out=directory / str(round_index), settings={"swarm.robots": BOARDS}
        ) as fleet:
            if round_index % 2:
                ports = [f"--port={port}" for port in fleet.robots]
                flash = [*KINSWARM, "flash", f"--out={directory / 'trial'}", *ports]
                flash_times.append(time_process(flash).wall)
            else:
                mpremote = [sys.executable, "-m", "mpremote", "connect"]
                copies = [[*mpremote, port.resolve(), "cp", *files, ":"] for port in fleet.robots]
                mpremote_times.append(sum(time_process(copy).wall for copy in copies))
    print(
        f"{BOARDS} boards: flash {median(flash_times):.2f} s, "
        f"mpremote cp in turn {median(mpremote_times):.2f} s, "
        f"ratio {median(flash_times) / median(mpremote_times):.2f}"
    )


if __name__ == "__main__":
    os.environ["KINSWARM_MICROPYTHON"] = sys.argv[1]
    for benchmark in (benchmark_flash, benchmark_collect):
        with TemporaryDirectory() as scratch:
            benchmark(Path(scratch))
