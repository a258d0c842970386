"""Times the Python calls that have no command, on the paper's run and on ten times its robots."""

import time
from tempfile import TemporaryDirectory

from simulation import build_swarm_settings

import kinswarm

CALLS = {
    "load": lambda directory, lineage: kinswarm.load(directory),
    "prune": lambda directory, lineage: kinswarm.prune(lineage),
    "collapse": lambda directory, lineage: kinswarm.collapse(lineage),
    "common_ancestor": lambda directory, lineage: kinswarm.common_ancestor(lineage),
    "to_pandas": lambda directory, lineage: lineage.to_pandas(),
    "to_tskit": lambda directory, lineage: lineage.to_tskit(),
    "to_networkx": lambda directory, lineage: lineage.to_networkx(),
}


def time_milliseconds(call, *arguments):
    call(*arguments)  # imports
    start_time = time.process_time()
    call(*arguments)
    return f"{(time.process_time() - start_time) * 1e3:,.1f}"


with TemporaryDirectory() as baseline, TemporaryDirectory() as large:
    runs = []
    for directory, robots in ((baseline, 200), (large, 2000)):
        kinswarm.run(
            out=directory, seed=1, settings=build_swarm_settings(robots, 100), report=False
        )
        runs.append((directory, kinswarm.load(directory)))
    for name, call in CALLS.items():
        print(
            f"| `{name}` | {' | '.join(time_milliseconds(call, *run) for run in runs)} |",
            flush=True,
        )
