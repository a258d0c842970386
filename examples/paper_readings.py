"""Does another reading of Boumaza (2017) give its numbers? This prints docs/paper.md's last tables.

python examples/paper_readings.py [--replicates N] [READING...]

A READING is `measures`, or the start of a name in WORLDS. All of them take some minutes.
"""

import argparse
import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import numpy as np
import pyarrow as pa

from kinswarm import load_study
from kinswarm.firmware.buffers import read_uint
from kinswarm.firmware.fixed import PRESSURE_ONE
from kinswarm.firmware.medea import Robot
from kinswarm.firmware.packet import ROBOT
from kinswarm.hostsim.simulation import open_simulation
from kinswarm.tools.phylogeny.measures import compute_stats
from kinswarm.tools.phylogeny.tree import Tree
from kinswarm.tools.runs.runner import record_run
from kinswarm.tools.studies.statistics import summarise_sample

PRESSURES = [0, 0.5, 1]


class LowestIdWinsTies(Robot):
    """Breaks fitness ties by the lowest robot id, as iterating over a map of senders would."""

    def select(self) -> int:
        genomes = self.genomes
        winner = 0
        for entry in range(max(1, self.pressure * genomes.size // PRESSURE_ONE)):
            genomes.swap(entry, entry + self.random.below(genomes.size - entry))
            fitness_difference = genomes.fitness(entry) - genomes.fitness(winner)
            if fitness_difference > 0 or (
                fitness_difference == 0 and self.get_precedence(entry) < self.get_precedence(winner)
            ):
                winner = entry
        return winner

    def get_precedence(self, entry: int) -> int:
        return read_uint(self.genomes.packet(entry), ROBOT, 3)


class OwnGenomeWinsTies(LowestIdWinsTies):
    def get_precedence(self, entry: int) -> int:
        return min(self.genomes.slots[entry], 1)  # slot 0 is the robot's own


class WithReplacement(Robot):
    def select(self) -> int:
        genomes = self.genomes
        winner = self.random.below(genomes.size)
        for _ in range(self.pressure * genomes.size // PRESSURE_ONE - 1):
            candidate = self.random.below(genomes.size)
            if genomes.fitness(candidate) > genomes.fitness(winner):
                winner = candidate
        return winner


def build_range_settings(radio_range):
    return {"radio.model": "range", "radio.range": radio_range}


WORLDS = {
    "Default": ({}, Robot),
    "Body 10": ({"robot.diameter": 10}, Robot),
    "Body 32": ({"robot.diameter": 32}, Robot),
    "Sensors 8": ({"robot.sensor_range": 8}, Robot),
    "Sensors 64": ({"robot.sensor_range": 64}, Robot),
    "Body 32, sensors 64": ({"robot.diameter": 32, "robot.sensor_range": 64}, Robot),
    "Radio range 25": (build_range_settings(25), Robot),
    "Radio range 100": (build_range_settings(100), Robot),
    "Radio reaches all": ({"radio.model": "full"}, Robot),
    "Ties to the lowest id": ({}, LowestIdWinsTies),
    "Ties to the own genome": ({}, OwnGenomeWinsTies),
    "Tournament with replacement": ({}, WithReplacement),
}


def simulate_tree(firmware, experiment):
    tables = []
    with open_simulation(experiment, firmware=firmware) as simulation:
        record_run(simulation, tables.append, None)
    table = pa.concat_tables(tables)
    return Tree.from_batches(table.to_batches(), len(table))


@cache
def simulate_trees(world, replicates):
    """Return a list of trees per pressure, with the seeds that `kinswarm sweep` would use."""
    settings, firmware = WORLDS[world]
    study = load_study("medea", settings, vary={"evolution.pressure": PRESSURES})
    simulate = partial(simulate_tree, firmware)
    with ThreadPoolExecutor(os.cpu_count()) as pool:  # a simulation releases the GIL
        return [
            # The first run is serial, so that a new firmware is compiled once.
            [
                simulate(condition.experiment(1)),
                *pool.map(simulate, map(condition.experiment, range(2, replicates + 1))),
            ]
            for condition in study.conditions
        ]


class Generations:
    """A tree as arrays by depth and robot."""

    def __init__(self, tree):
        depths = tree.depth.max() + 1
        self.fitness = tree.fitness.reshape(depths, -1)
        robots = self.fitness.shape[1]
        parents = tree.parent.reshape(depths, robots) % robots
        self.offspring, self.descendants, self.has_extant_descendant = np.zeros((3, depths, robots))
        self.has_extant_descendant[-1] = 1
        for depth in range(depths - 1, 0, -1):
            gather = partial(np.bincount, parents[depth], minlength=robots)
            self.offspring[depth - 1] = gather()
            self.descendants[depth - 1] = gather(self.descendants[depth] + 1)
            self.has_extant_descendant[depth - 1] = gather(self.has_extant_descendant[depth]) > 0


def mark_maxima(values):
    """Marks each depth's highest values. The last depth has no offspring, and is left out."""
    return (values == values.max(axis=1, keepdims=True))[:-1]


def compute_sf_shared(degree, fitness):
    return np.mean(
        (mark_maxima(degree) & mark_maxima(fitness)).sum(axis=1) / mark_maxima(degree).sum(axis=1)
    )


def compute_sf_any(degree, fitness):
    return np.mean((mark_maxima(degree) & mark_maxima(fitness)).any(axis=1))


def compute_sf_first(degree, fitness):
    return np.mean((degree.argmax(axis=1) == fitness.argmax(axis=1))[:-1])


def mask_values(values, mask):
    return np.where(mask > 0, values, -1)


MEASURES = {
    "SF, ties shared out (the default)": lambda g: compute_sf_shared(g.offspring, g.fitness),
    "SF, any tie counts": lambda g: compute_sf_any(g.offspring, g.fitness),
    "SF, ties to the first robot": lambda g: compute_sf_first(g.offspring, g.fitness),
    "SF, any tie counts, fitness to one decimal": lambda g: compute_sf_any(
        g.offspring, g.fitness.round(1)
    ),
    "SF, degree as all descendants": lambda g: compute_sf_shared(g.descendants, g.fitness),
    "SF, extinct branches pruned": lambda g: compute_sf_shared(
        mask_values(g.offspring, g.has_extant_descendant),
        mask_values(g.fitness, g.has_extant_descendant),
    ),
    "SF, extinct branches pruned, any tie counts": lambda g: compute_sf_any(
        mask_values(g.offspring, g.has_extant_descendant),
        mask_values(g.fitness, g.has_extant_descendant),
    ),
    "Mean offspring of those with any (the default)": lambda g: g.offspring[g.offspring > 0].mean(),
    "Most offspring, mean over depths": lambda g: g.offspring.max(axis=1)[:-1].mean(),
    "Mean descendants of those with any": lambda g: g.descendants[g.descendants > 0].mean(),
    "Mean descendants of all": lambda g: g.descendants.mean(),
    "Mean offspring, extinct branches pruned": lambda g: (
        g.has_extant_descendant[1:].sum() / g.has_extant_descendant[:-1].sum()
    ),
    "Share of genomes with offspring": lambda g: np.mean(g.offspring[:-1] > 0),
}


def print_row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def print_header(*cells):
    print()
    print_row(*cells)
    print("|---" * len(cells) + "|")


def format_mean_and_margin(values):
    mean, _, high, *_ = summarise_sample(np.array(values))
    digits = 3 if mean < 1 else 2 if mean < 10 else 1
    return f"{mean:.{digits}f} ± {high - mean:.{digits}f}"


def print_world(world, replicates):
    trees = simulate_trees(world, replicates)
    low, middle, high = ([compute_stats(tree, finished=True) for tree in runs] for runs in trees)
    single = [sum(run.founders_left == 1 for run in runs) for runs in (low, middle, high)]
    pruned = MEASURES["SF, extinct branches pruned"]
    print_row(
        world,
        format_mean_and_margin([run.sf for run in low]),
        format_mean_and_margin([pruned(Generations(tree)) for tree in trees[0]]),
        format_mean_and_margin([run.sf for run in high]),
        ", ".join(map(str, single)),
        " → ".join(f"{np.mean([run.mean_degree for run in runs]):.2f}" for runs in (low, high)),
        " → ".join(f"{np.mean([run.radius for run in runs]):.1f}" for runs in (low, high)),
    )


def print_measures(replicates):
    print_header("Reading", *(f"Pressure {pressure}" for pressure in PRESSURES))
    runs = [list(map(Generations, trees)) for trees in simulate_trees("Default", replicates)]
    for name, reading in MEASURES.items():
        print_row(name, *(format_mean_and_margin(list(map(reading, trees))) for trees in runs))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("readings", nargs="*", default=["measures", *WORLDS])
    parser.add_argument("--replicates", type=int, default=30)
    options = parser.parse_args()
    if worlds := [world for world in WORLDS if world.startswith(tuple(options.readings))]:
        columns = ("SF at 0", "SF at 0, pruned", "SF at 1", "Runs with one founder left")
        print_header("Reading", *columns, "Mean degree", "Radius")
    for world in worlds:
        print_world(world, options.replicates)
    if "measures" in options.readings:
        print_measures(options.replicates)
