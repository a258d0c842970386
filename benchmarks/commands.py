"""Times each command that needs no board, at a typical size and at ten times that."""

import os
import shlex
import sys
from tempfile import TemporaryDirectory

from timing import time_process

KINSWARM = [sys.executable, "-m", "kinswarm"]
WIDE = "--set swarm.robots=2000 --set arena.diameter=3033"
SIZES = (
    {"wide": "", "deep": 100, "runs": 6, "generations": 10, "frames": 100},
    {"wide": WIDE, "deep": 1000, "runs": 60, "generations": 100, "frames": 1000},
)
RUN = "run --seed 1 --no-report --threads 1"
RANGE = "--set radio.model=range"
RAYS = ",".join(str(12 * ray) for ray in range(30))
# Later rows read what earlier ones wrote.
ROWS = {
    "`--help`": "--help",
    "`run`": f"{RUN} --out wide {{wide}}",
    "`run`, by generations": f"{RUN} --out deep --set evolution.generations={{deep}}",
    "`run`, 25% of the floor covered": f"{RUN} --out crowd {{wide}} --set robot.diameter=34",
    "`run`, sensors five times as long": f"{RUN} --out long {{wide}} --set robot.sensor_range=100",
    "`run`, radio range 100": f"{RUN} --out far {{wide}} {RANGE} --set radio.range=100",
    "`run`, 30 sensors": f"{RUN} --out rays {{wide}} --set robot.sensor_angles=[{RAYS}]",
    "`run`, 107 genes": f"{RUN} --out genes {{wide}} --set firmware.controller=hidden",
    "`stats`": "stats wide",
    "`stats`, by generations": "stats deep",
    "`export` to CSV": "export wide --out tree.csv",
    "`export` to Parquet": "export wide --out tree.parquet",
    "`export` to Newick": "export wide --out tree.nwk",
    "`export` to GraphML": "export wide --out tree.graphml",
    "`stats` of that CSV": "stats tree.csv",
    "`stats` of that Newick": "stats tree.nwk",
    "`descent`, by generations": "descent deep",
    "`plot`": "plot wide --out tree.pdf",
    "`report`": "report wide --out wide.html",
    "`report`, by generations": "report deep --out deep.html",
    "`animate`, 100 frames": "animate deep --out arena.gif --frames {frames}",
    "`sweep`, 12 runs": "sweep --out study --vary radio.loss=0,0.5 --keep-runs --replicates {runs}",
    "`compare`, 12 runs": "compare study/runs --out alike.png",
    "`islands`, 10 generations": "islands --out isles --set islands.generations={generations}",
    "`watch`": "watch isles --out champion.gif",
    "`new`": "new mine",
    "`check`, compiling only the first time": "check mine/experiment.toml",
}


def time_command(arguments, size, directory):
    command = [*KINSWARM, *shlex.split(arguments.format(**size))]
    return time_process(command, cwd=directory)


def main():
    with (
        TemporaryDirectory() as warm,
        TemporaryDirectory() as baseline,
        TemporaryDirectory() as large,
    ):
        os.environ["KINSWARM_CACHE"] = warm
        for name, arguments in ROWS.items():
            if "--set" in arguments and name.startswith("`run`"):  # it may compile on first use
                time_command(f"{arguments} --set evolution.generations=1", SIZES[0], warm)
            baseline_cost, large_cost = map(
                time_command, [arguments] * 2, SIZES, (baseline, large), strict=True
            )
            cells = (
                f"{baseline_cost.wall:.2f}",
                f"{large_cost.wall:.2f}",
                f"{large_cost.peak_bytes / 1e6:.0f}",
            )
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
