"""Differential evolution against pygmo's, and the topologies against networkx's graphs."""

import json
import subprocess
from itertools import permutations

import networkx as nx
import numpy as np
import pytest
from scipy import stats
from support.paths import TESTS_DIRECTORY

from kinswarm import KinswarmError, load_islands
from kinswarm.hostsim.config.island_schema import Optimiser
from kinswarm.hostsim.islands.optimisers import create_offspring
from kinswarm.hostsim.islands.problems import SearchSpace
from kinswarm.hostsim.islands.rng import Purpose, derive_stream_key
from kinswarm.hostsim.islands.topology import create_routes

FUNCTIONS = {
    "rastrigin": lambda x: (x**2 + 10 - 10 * np.cos(2 * np.pi * x)).sum(1),
    "rosenbrock": lambda x: (100 * (x[:, 1:] - x[:, :-1] ** 2) ** 2 + (x[:, :-1] - 1) ** 2).sum(1),
    "griewank": lambda x: (x**2).sum(1) / 4000 + 1 - np.cos(x / np.arange(1, 11) ** 0.5).prod(1),
}
PYGMO_VARIANTS = {"rand/1/exp": 2, "rand/1/bin": 7, "best/1/exp": 1, "best/1/bin": 6}


def run_pygmo(pygmo_python, name, variant):
    """Return the bounds of the function `name`, and pygmo's champions for 60 seeds."""
    script = TESTS_DIRECTORY / "support" / "pygmo_oracle.py"
    command = [pygmo_python, "-I", script, name, str(PYGMO_VARIANTS[variant])]
    oracle = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    for points in ("initial", "final"):
        costs = FUNCTIONS[name](np.array(oracle[f"{points}_genes"]))
        assert costs == pytest.approx(oracle[f"{points}_costs"])
    return oracle


def find_minimum(name, bounds, optimiser, seed):
    cost, space = FUNCTIONS[name], SearchSpace(*np.array(bounds), is_fixed_point=False)
    genes = space.draw_genomes(30, derive_stream_key(seed, Purpose.OFFSPRING))
    fitness = -cost(genes)
    for generation in range(1, 101):
        key = derive_stream_key(seed, Purpose.OFFSPRING, 0, generation)
        trials = create_offspring(optimiser, space, genes, fitness, key).genes
        survives = (scores := -cost(trials)) >= fitness
        genes[survives], fitness[survives] = trials[survives], scores[survives]
    return -fitness.max()


@pytest.mark.parametrize(
    ("name", "variant"),
    [
        *((name, "rand/1/exp") for name in FUNCTIONS),
        *(("rosenbrock", variant) for variant in [*PYGMO_VARIANTS][1:]),
    ],
)
def test_differential_evolution_matches_pygmo(name, variant, pygmo_python):
    oracle, optimiser = run_pygmo(pygmo_python, name, variant), Optimiser(variant=variant)
    minima = [find_minimum(name, oracle["bounds"], optimiser, seed) for seed in range(60)]
    assert stats.mannwhitneyu(minima, oracle["final_costs"]).pvalue > 0.01


def test_pygmo_comparison_detects_different_f(pygmo_python):
    oracle, optimiser = run_pygmo(pygmo_python, "rosenbrock", "rand/1/exp"), Optimiser(f=0.7)
    minima = [find_minimum("rosenbrock", oracle["bounds"], optimiser, seed) for seed in range(60)]
    assert stats.mannwhitneyu(minima, oracle["final_costs"]).pvalue < 0.01


def test_exponential_crossover_copies_one_contiguous_segment():
    space = SearchSpace(np.full(50, -100.0), np.full(50, 100.0), False)
    genes, lengths, triples = space.draw_genomes(4, 1) / 10, [], []
    for key in range(1500):
        offspring = create_offspring(Optimiser(), space, genes, np.zeros(4), key)
        target, base, plus, minus = genes[offspring.parents.T]
        changed = offspring.genes != target
        assert np.array_equal(offspring.genes[changed], (base + 0.8 * (plus - minus))[changed])
        assert ((changed & ~np.roll(changed, 1, axis=1)).sum(axis=1) == 1).all()
        lengths += changed.sum(axis=1).tolist()
        triples += map(tuple, offspring.parents[:, 1:].tolist())
    assert np.mean(lengths) == pytest.approx(1 / (1 - 0.8), rel=0.04)
    counts = [triples.count(triple) for triple in permutations(range(4), 3)]
    assert sum(counts) == len(triples) and stats.chisquare(counts).pvalue > 0.01


def create_graph(seed=0, **settings):
    islands = load_islands({"islands": settings}).islands
    graph = nx.empty_graph(islands.count, nx.DiGraph)
    graph.add_edges_from(create_routes(islands, seed))
    return graph


@pytest.mark.parametrize(
    ("topology", "expected"),
    [
        ("ring", nx.cycle_graph(10, nx.DiGraph)),
        ("ring", nx.empty_graph(1)),
        ("two-way-ring", nx.cycle_graph(7)),
        ("two-way-ring", nx.path_graph(2)),
        ("lattice", nx.grid_2d_graph(3, 4, periodic=True)),
        ("lattice", nx.cycle_graph(7)),
        ("hypercube", nx.hypercube_graph(4)),
        ("hypercube", nx.grid_2d_graph(2, 3)),
        ("complete", nx.complete_graph(5)),
        ("none", nx.empty_graph(3)),
    ],
)
def test_topology_is_isomorphic_to_networkx_graph(topology, expected):
    assert nx.is_isomorphic(
        create_graph(topology=topology, count=len(expected)), expected.to_directed()
    )


def test_barabasi_albert_degrees_match_networkx():
    actual_graphs = [
        create_graph(seed, topology="barabasi-albert", count=200) for seed in range(20)
    ]
    assert all(map(nx.is_strongly_connected, actual_graphs))
    expected_graphs = [
        nx.barabasi_albert_graph(200, 2, seed, nx.complete_graph(3)) for seed in range(20)
    ]
    degrees = [degree for graph in actual_graphs for _, degree in graph.out_degree]
    assert (
        stats.ks_2samp(
            degrees, [degree for graph in expected_graphs for _, degree in graph.degree]
        ).pvalue
        > 0.01
    )


def test_custom_graph_is_deduplicated_and_validated():
    assert [*create_graph(count=3, edges=[[0, 2], [2, 1], [0, 2], [1, 1]]).edges] == [
        (0, 2),
        (2, 1),
    ]
    assert nx.utils.graphs_equal(
        create_graph(topology=nx.star_graph(4)), nx.star_graph(4).to_directed()
    )
    with pytest.raises(KinswarmError, match=r"has \[0, 3\].*0 to 2"):
        create_graph(count=3, edges=[[0, 3]])
