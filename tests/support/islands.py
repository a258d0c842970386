"""Objectives and helpers for the tests of islands."""

import sys

import numpy as np

import kinswarm
from kinswarm.tools.storage.parquet_dataset import list_table_parts, read_part

SMALL = {
    "islands.count": 4,
    "islands.generations": 30,
    "optimiser.population": 8,
    "migration.frequency": 5,
    "migration.probability": 0.6,
    "problem.trials": 3,
    "problem.resample": 7,
    "problem.post_trials": 20,
}


def sphere(genes):
    return -float(genes @ genes)


def noisy_sphere(genes, seed):
    return sphere(genes + (seed % 7 - 3))


def run_small_archipelago(output_directory, objective=noisy_sphere, changes=None, **options):
    """SMALL is the base experiment, so only `changes` can cause a warning about an ignored key."""
    settings = {"problem.genes": 6} | (changes or {})
    options = {"seed": 1, "workers": 1, "report": False} | options
    return kinswarm.islands(
        kinswarm.load_islands(SMALL),
        out=output_directory,
        objective=objective,
        settings=settings,
        **options,
    )


def read_island_results(results):
    """Return every table's rows and the champions, independent of the split into parts."""
    table_names = ("genomes", "history", "census", "spread", "post_evaluations")
    rows = {
        name: [
            row
            for path in list_table_parts(results.out, name)
            for row in read_part(path).to_pylist()
        ]
        for name in table_names
    }
    return rows | {
        "champions": [
            (champion.id, champion.post_fitness, champion.retest, champion.genes)
            for champion in results.champions
        ]
    }


def load_genomes(results):
    """Return the lineage as a data frame, and its genes as a matrix."""
    frame = kinswarm.load(results).to_pandas()
    return frame, frame.filter(like="weight_").to_numpy(np.float64)


def register_released_objectives(monkeypatch):
    """Make this module importable by the name that the directories in tests/data store."""
    monkeypatch.setitem(sys.modules, "island_support", sys.modules[__name__])
