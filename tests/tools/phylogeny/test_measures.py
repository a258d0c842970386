import math
from statistics import fmean

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from support.trees import make_tree, to_graph, trees

from kinswarm.tools.phylogeny.measures import compute_stats


@given(trees())
def test_measures_match_their_definitions(tree):
    graph = to_graph(tree)
    levels = [set(level) for level in nx.bfs_layers(graph, -1)][1:]
    degree = {genome: graph.out_degree(genome) for genome in graph if genome >= 0}
    fitness = tree.fitness.tolist()
    fittest_fractions, squared_differences = [], []
    for level in levels[:-1]:
        best, max_degree = (
            max(fitness[genome] for genome in level),
            max(degree[genome] for genome in level),
        )
        if all(fitness[genome] == best for genome in level):
            continue
        candidates = [fitness[genome] for genome in level if degree[genome] == max_degree]
        fittest_fractions.append(fmean(value == best for value in candidates))
        squared_differences.append(fmean((best - value) ** 2 for value in candidates))
    families = [nx.descendants(graph, founder) | {founder} for founder in levels[0]]
    survival = [fmean(bool(family & level) for family in families) for level in levels]

    stats = compute_stats(tree, finished=True)
    assert (stats.genomes, stats.founders) == (len(degree), len(levels[0]))
    assert stats.depth == len(levels) - 1
    assert stats.leaves == sum(not count for count in degree.values())
    assert stats.max_degree == max(degree.values())
    assert stats.radius == nx.radius(graph.to_undirected())
    assert stats.survival == pytest.approx(survival)
    assert stats.founders_left == round(survival[-1] * len(families))
    assert stats.mean_fitness == pytest.approx(
        [fmean(fitness[genome] for genome in level) for level in levels]
    )
    assert stats.best_fitness == [max(fitness[genome] for genome in level) for level in levels]
    offspring = [count for count in degree.values() if count]
    assert stats.mean_degree == (pytest.approx(fmean(offspring)) if offspring else None)
    if fittest_fractions:
        assert (stats.sf, stats.sf_r) == pytest.approx(
            (fmean(fittest_fractions), math.sqrt(fmean(squared_differences)))
        )
    else:
        assert stats.sf is stats.sf_r is None


def test_unknown_fitness_is_ignored():
    tree = make_tree([-1, -1, -1, 0, 1, 3], [np.nan, 0.75, 0.25, np.nan, np.nan, 1])
    stats = compute_stats(tree, finished=True)
    assert (stats.mean_fitness, stats.sf, stats.sf_r) == ([0.5, None, 1], 1, 0)


def test_selection_fitness_skips_depths_of_equal_fitness():
    parents = [-1, -1, 1, 1, 2, 2]
    stats = compute_stats(make_tree(parents, [0.3] * 6), finished=True)
    assert stats.sf is stats.sf_r is None
    stats = compute_stats(make_tree(parents, [0, 0, 0.25, 0.75, 1, 1]), finished=True)
    assert (stats.sf, stats.sf_r) == (0, 0.5)
