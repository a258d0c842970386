"""Stored runs are simulated again for playback, so settings must keep their released lineage.

data/lineages-0.1.0.json holds the digests that version 0.1.0 produced. Never regenerate it.
"""

import hashlib
import json

import numpy as np
import pytest
from support.paths import ROOT, TESTS_DIRECTORY

import kinswarm

pytestmark = pytest.mark.slow

DATA = TESTS_DIRECTORY / "data"
RELEASED = json.loads((DATA / "lineages-0.1.0.json").read_text())
EXAMPLES = ROOT / "examples"
RELEASED_COLUMNS = [
    *("id", "parent", "other_parents", "founder", "depth", "fitness", "birth", "steps"),
    *("island", "robot", "boot", "counter", "listed", "overflow", "rejected"),
]


def compute_digest(table):
    """Hash the values of the released columns, so that a later column changes no digest."""
    digest = hashlib.sha256()
    for name in RELEASED_COLUMNS:
        digest.update(json.dumps([name, table[name].to_pylist()]).encode())
    for name in table.column_names:
        if name.startswith("weight_"):
            digest.update(np.asarray(table[name].fill_null(np.inf), "<f4").tobytes())
    return digest.hexdigest()


def compute_sphere_fitness(genes):
    return -sum(gene * gene for gene in genes.tolist())


def simulate_case(case):
    settings = {
        key: str(EXAMPLES / value) if key in ("firmware.file", "arena.image") else value
        for key, value in case["settings"].items()
    }
    return kinswarm.simulate(case["preset"], settings=settings, **case.get("options", {})).table


def run_islands_case(case, output_directory):
    results = kinswarm.islands(
        case["preset"],
        out=output_directory,
        settings=case["settings"],
        objective=compute_sphere_fitness if "problem.genes" in case["settings"] else None,
        report=False,
        **case["options"],
    )
    return kinswarm.load(results).table


@pytest.mark.parametrize("name", RELEASED["swarms"])
def test_swarm_lineage_matches_release(name):
    case = RELEASED["swarms"][name]
    table = simulate_case(case)
    assert (len(table), compute_digest(table)) == (case["row_count"], case["digest"])


@pytest.mark.parametrize("name", RELEASED["islands"])
def test_islands_lineage_matches_release(name, tmp_path):
    case = RELEASED["islands"][name]
    table = run_islands_case(case, tmp_path)
    assert (len(table), compute_digest(table)) == (case["row_count"], case["digest"])
