"""What a study costs beyond its runs, on two workers. The figures are in docs/speed.md.

python benchmarks/sweep.py [paper] [tiny] [grid] [dask]
"""

import sys
import time
from contextlib import contextmanager
from tempfile import TemporaryDirectory

from timing import time_process

import kinswarm
from kinswarm.tools.phylogeny.measures import compute_stats

WORKERS = 2
TINY = {
    "swarm.robots": 10,
    "arena.diameter": 100,
    "evolution.generations": 5,
    "evolution.lifetime": 10,
}
TINY_STUDY = ["medea", *(f"--set={key}={value}" for key, value in TINY.items())]
FOUR_CONDITIONS = "--vary=evolution.pressure=0,0.3,0.6,1"


def time_single_runs(study, replicates):
    """Return the seconds to run `replicates` serially in this process, without any output."""
    experiments = [
        condition.experiment(number) for condition in study.conditions for number in replicates
    ]
    compute_stats(kinswarm.simulate(experiments[0]).tree(), finished=True)
    start_time = time.perf_counter()
    for experiment in experiments:
        compute_stats(kinswarm.simulate(experiment).tree(), finished=True)
    return time.perf_counter() - start_time


def time_command(*arguments):
    """Return the cost of `kinswarm sweep`, and of repeating it with every run cached."""
    with TemporaryDirectory() as out:
        command = [sys.executable, "-m", "kinswarm", "sweep", *arguments, "--out", out]
        return time_process(command), time_process(command)


def benchmark_paper(executor=f"--workers={WORKERS}"):
    study = kinswarm.load_study()
    singles = time_single_runs(study, range(1, 16))  # half before and half after, against drift
    first, repeated = time_command(executor)
    singles += time_single_runs(study, range(16, 31))
    print(
        f"The paper's study: {first.wall:.1f} s, and {singles:.1f} s as single runs: "
        f"{first.wall / (singles / WORKERS):.3f} times half their sum. "
        f"Repeated: {repeated.wall:.1f} s."
    )


def benchmark_tiny_runs(runs, *arguments):
    single = time_single_runs(kinswarm.load_study("medea", TINY), range(1, 1001)) / 1000
    first, repeated = time_command(*TINY_STUDY, *arguments)
    overhead = first.wall * WORKERS / runs - single
    print(
        f"{runs:,} runs of {single * 1e3:.1f} ms: {first.wall:.1f} s, so {overhead * 1e3:.1f} ms "
        f"of a core's time more for each. Peak {first.peak_bytes / 1e6:.0f} MB. "
        f"Again: {repeated.wall:.1f} s."
    )


def benchmark_tiny(executor=f"--workers={WORKERS}"):
    for runs in (1000, 10_000):
        benchmark_tiny_runs(runs, FOUR_CONDITIONS, f"--replicates={runs // 4}", executor)


def benchmark_grid():
    steps = ",".join(str(step / 100) for step in range(100))
    vary = (f"--vary={key}={steps}" for key in ("evolution.pressure", "radio.loss"))
    print("10,000 conditions of one run each.")
    benchmark_tiny_runs(10_000, *vary, "--replicates=1", f"--workers={WORKERS}")


@contextmanager
def start_loopback_cluster():
    from distributed import LocalCluster

    addresses = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=WORKERS, threads_per_worker=1, **addresses) as cluster:
        yield f"--scheduler={cluster.scheduler_address}"


def benchmark_dask():
    print("On Dask, with the scheduler on the same cores.")
    with start_loopback_cluster() as executor:
        benchmark_paper(executor)
        benchmark_tiny(executor)


if __name__ == "__main__":
    benchmarks = {
        "paper": benchmark_paper,
        "tiny": benchmark_tiny,
        "grid": benchmark_grid,
        "dask": benchmark_dask,
    }
    for name in sys.argv[1:] or benchmarks:
        benchmarks[name]()
