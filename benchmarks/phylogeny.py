"""Times whole processes that turn ALife CSV into Newick, beside phyloframe and tskit.

The peers live in an environment of their own, with `pip install "phyloframe[jit]" tskit`.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import time_process

KINSWARM = [sys.executable, "-m", "kinswarm"]
PEERS = Path(__file__).with_name("phylogeny_peers.py")
SHAPES = {20_000: (200, 100), 2_000_000: (2000, 1000), 20_000_000: (20_000, 1000)}


def write_tree(path, nodes, order):
    """A Wright-Fisher population, whose last generation is extant."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.csv

    width, depths = SHAPES[nodes]
    random = np.random.default_rng(1)
    ids = random.permutation(nodes) if order == "shuffled" else np.arange(nodes)
    depth = ids // width
    parent = pa.array((depth - 1) * width + random.integers(width, size=nodes), mask=depth == 0)
    ancestors = pc.binary_join_element_wise("[", parent.cast("string").fill_null("none"), "]", "")
    columns = {"id": ids, "ancestor_list": ancestors, "origin_time": depth}
    columns |= {"extant": depth == depths - 1, "fitness": random.random(nodes, np.float32)}
    with path.open("wb") as file:
        file.write(f"{','.join(columns)}\n".encode())
        options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
        pyarrow.csv.write_csv(pa.table(columns), file, options)


def generate_tree_file(directory, nodes, order):
    """In a process of its own, since a child's peak memory starts at its parent's."""
    path = directory / f"{nodes}-{order}.csv"
    subprocess.run([sys.executable, __file__, "--write", path, str(nodes), order], check=True)
    return path


def compare_speed(peer_python, source, flags, repeats):
    out = source.with_suffix(".nwk")
    commands = {
        "kinswarm": [*KINSWARM, "export", source, "--out", out, "--overwrite"],
        **{peer: [peer_python, PEERS, peer, source, out] for peer in ("phyloframe", "tskit")},
    }
    costs, leaves = {name: [] for name in commands}, set()
    for _ in range(repeats):
        for name, command in commands.items():
            costs[name].append(time_process([*command, *flags]))
            text = out.read_bytes()
            # phyloframe writes a tree for each founder, and the others join them.
            leaves.add(1 + len(re.findall(rb",|;\n[^,]", text)))
    if len(leaves) > 1:
        sys.exit(f"The trees differ: they have {leaves} leaves.")
    cells = []
    for kind in ("cpu", "wall"):
        kinswarm_cost, *peers = (
            min(getattr(cost, kind) for cost in runs) for runs in costs.values()
        )
        cells += [
            " / ".join(f"{t:.2f}" for t in (kinswarm_cost, *peers)),
            f"{min(peers) / kinswarm_cost:.1f}",
        ]
    return cells


def measure_memory(directory):
    source = generate_tree_file(directory, 20_000_000, "shuffled")
    for arguments in (
        ["stats"],
        ["export", "--prune", "--out", directory / "pruned.nwk"],
        ["export", "--out", directory / "whole.nwk"],
        ["export", "--out", directory / "whole.parquet"],
        ["report", "--out", directory / "report.html"],
    ):
        cost = time_process([*KINSWARM, *arguments, source])
        name = " ".join(getattr(argument, "name", argument) for argument in arguments)
        print(f"| `{name}` | {cost.cpu:.1f} s | {cost.peak_bytes / 1e9:.1f} GB |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", help="the interpreter of the peers' environment")
    parser.add_argument("--nodes", type=int, nargs="+", choices=SHAPES, default=list(SHAPES)[:2])
    parser.add_argument("--repeats", type=int, default=3, help="the best of these counts")
    parser.add_argument("--memory", action="store_true", help="measure 20 million nodes")
    parser.add_argument("--write", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.write:
        return write_tree(Path(options.write[0]), int(options.write[1]), options.write[2])
    if not (options.peer_python or options.memory):
        parser.error("pass --peer-python, --memory or both")
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # as kinswarm does, to spare the peers idle threads
    with tempfile.TemporaryDirectory() as name:
        if options.peer_python:
            print("Seconds are kinswarm / phyloframe / tskit; ratios are to the faster peer.")
            print("| Nodes | Rows | Newick | CPU seconds | Ratio | Wall seconds | Ratio |")
            for nodes in options.nodes:
                for order in ("sorted", "shuffled"):
                    source = generate_tree_file(Path(name), nodes, order)
                    for job, flags in (("pruned", ["--prune"]), ("whole", [])):
                        cells = compare_speed(options.peer_python, source, flags, options.repeats)
                        print(f"| {nodes:,} | {order} | {job} | {' | '.join(cells)} |", flush=True)
        if options.memory:
            measure_memory(Path(name))


if __name__ == "__main__":
    main()
