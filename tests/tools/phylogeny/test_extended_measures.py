"""The measures beyond the paper's, and subtrees, against libraries and brute force."""

import json
import math
from collections import Counter
from itertools import combinations, product
from statistics import fmean, median

import dendropy
import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from phylotrackpy.systematics import Systematics
from scipy.spatial.distance import pdist
from scipy.stats import binom
from support.swarms import run_command
from support.trees import get_parents, make_tree, to_graph, to_lineage, trees, write_file

import kinswarm
from kinswarm.tools.phylogeny import neutral


@st.composite
def trees_and_survivors(draw):
    tree = draw(trees())
    return tree, draw(st.sets(st.integers(0, len(tree.parent) - 1), min_size=1))


def build_lineage(tree, survivors):
    return to_lineage(tree, extant=[genome in survivors for genome in range(len(tree.parent))])


@given(trees_and_survivors())
def test_survivor_measures_match_networkx(case):
    tree, survivors = case
    graph, stats = to_graph(tree), kinswarm.stats(build_lineage(*case))
    lines = [nx.shortest_path(graph, -1, genome) for genome in survivors]
    ancestor = [step[0] for step in zip(*lines, strict=False) if len(set(step)) == 1][-1]
    assert stats.survivors == len(survivors)
    assert stats.mrca == kinswarm.common_ancestor(to_lineage(tree), list(survivors))
    if ancestor < 0:
        assert stats.mrca is stats.coalescence_time is None
    else:
        coalescence_time = max(
            nx.shortest_path_length(graph, ancestor, genome) for genome in survivors
        )
        assert (stats.mrca, stats.coalescence_time) == (ancestor, coalescence_time)
        assert stats.mrca_depth == tree.depth[ancestor]
    spanned = {genome for line in lines for genome in line[ancestor >= 0 :]}
    assert stats.phylogenetic_diversity == len(spanned) - 1
    distances = dict(nx.all_pairs_shortest_path_length(graph.to_undirected()))
    pairs = [distances[item][other] for item, other in combinations(survivors, 2)]
    assert stats.mean_pairwise_distance == (pytest.approx(fmean(pairs)) if pairs else None)


@given(trees())
def test_balance_matches_tskit_and_definition(tree):
    graph, stats = to_graph(tree), kinswarm.stats(to_lineage(tree))
    assert stats.sackin == build_lineage(tree, set(graph)).to_tskit().first().sackin_index()

    def compute_clade_weight(genome):
        clade = nx.descendants(graph, genome) | {genome}
        return sum(math.log(graph.out_degree(member) + math.e) for member in clade)

    families = [
        [compute_clade_weight(child) for child in graph[genome]] for genome in graph if genome >= 0
    ]
    deviations = [fmean(abs(item - median(sizes)) for item in sizes) for sizes in families if sizes]
    assert stats.colless_like == pytest.approx(sum(deviations), abs=1e-9)


@given(trees())
def test_offspring_measures_match_brute_force(tree):
    graph, stats = to_graph(tree), kinswarm.stats(to_lineage(tree))
    ended = np.flatnonzero(tree.depth < tree.depth.max())
    counts = Counter(graph.out_degree(genome) for genome in ended)
    assert Counter(dict(enumerate(stats.offspring_distribution or []))) == counts
    has_same_parent = [
        tree.parent[item] == tree.parent[other]
        for item, other in combinations(np.flatnonzero(tree.depth), 2)
        if tree.depth[item] == tree.depth[other]
    ]
    assert stats.effective_size == (
        pytest.approx(1 / fmean(has_same_parent)) if any(has_same_parent) else None
    )


def test_correlation_and_diversity_match_pandas_and_scipy(small_run):
    genomes, stats = kinswarm.load(small_run).to_pandas(), kinswarm.stats(small_run)
    weights = genomes.filter(like="weight_").astype(float).groupby(genomes.depth)
    spread = [math.sqrt(np.mean(pdist(level) ** 2)) for _, level in weights]
    assert stats.genetic_diversity == pytest.approx(spread)
    genomes["offspring"] = genomes.id.map(genomes.parent.value_counts()).fillna(0)
    ended = genomes[genomes.depth < 24][["fitness", "offspring"]].astype(float)
    centred = ended - ended.groupby(genomes.depth).transform("mean")
    assert stats.fitness_offspring_correlation == pytest.approx(centred.corr().iloc[0, 1])


def test_pruned_run_matches_phylotrackpy_and_dendropy(tmp_path):
    overrides = {"swarm.robots": 20, "arena.diameter": 100, "evolution.generations": 60}
    run = kinswarm.simulate(seed=2, settings=overrides)
    stats = kinswarm.stats(run)
    assert stats.founders_left == 1
    kinswarm.export(run, tmp_path / "t.csv", prune=True)
    systematics = Systematics(str)
    systematics.load_from_file(str(tmp_path / "t.csv"), "id")
    assert systematics.get_mrca().get_id() == stats.mrca
    assert systematics.get_phylogenetic_diversity() == stats.phylogenetic_diversity
    assert systematics.get_mean_pairwise_distance(False) == pytest.approx(
        stats.mean_pairwise_distance
    )

    kinswarm.export(run, tmp_path / "t.nwk", prune=True, collapse=True)
    tree = dendropy.Tree.get(path=tmp_path / "t.nwk", schema="newick")
    assert tree.length() == stats.phylogenetic_diversity
    pairs = tree.phylogenetic_distance_matrix().mean_pairwise_distance()
    assert pairs == pytest.approx(stats.mean_pairwise_distance)
    assert kinswarm.stats(tmp_path / "t.nwk").mean_pairwise_distance == pytest.approx(pairs)


def compute_survival_by_matrices(widths):
    probabilities, survival = np.eye(widths[0] + 1)[1], [1.0]
    for parent_count, size in zip(widths, widths[1:], strict=False):  # noqa: RUF007
        fractions = np.arange(parent_count + 1)[:, None] / parent_count
        probabilities = probabilities @ binom.pmf(np.arange(size + 1), size, fractions)
        survival.append(1 - probabilities[0])
    return survival


@settings(max_examples=30)
@given(st.lists(st.integers(1, 60), min_size=1, max_size=12), st.integers(2, 30))
def test_neutral_survival_matches_the_wright_fisher_chain(widths, size):
    for shape in (widths, [size] * 40):
        assert neutral.compute_neutral_survival(np.array(shape)) == pytest.approx(
            compute_survival_by_matrices(shape)
        )


def test_neutral_survival_matches_enumeration_and_scales():
    founders_left = [
        len({first[item] for item in second})
        for first in product(range(3), repeat=3)
        for second in product(range(3), repeat=3)
    ]
    assert neutral.compute_neutral_survival(np.array([3, 3, 3]))[2] == pytest.approx(
        fmean(founders_left) / 3
    )
    forward = neutral.compute_survival_forward(np.full(30, 5000), math.inf)
    assert neutral.compute_survival_backward(5000, 30) == pytest.approx(forward, rel=1e-8)
    assert neutral.compute_neutral_survival(np.array([10, 10**6, 10**6])) is not None
    assert neutral.compute_survival_forward(np.array([10, 10**6, 10**6]), 1e6) is None


def test_drift_matches_neutral_survival_and_effective_size():
    overrides = {"swarm.robots": 50, "evolution.generations": 11, "evolution.lifetime": 2}
    overrides |= {"radio.model": "full", "evolution.pressure": 0}
    runs = [kinswarm.stats(kinswarm.simulate(seed=seed, settings=overrides)) for seed in range(60)]
    founders_left = [stats.survival[-1] for stats in runs]
    assert abs(fmean(founders_left) - runs[0].neutral_survival[-1]) < 3 * np.std(
        founders_left
    ) / math.sqrt(60)
    assert fmean(stats.effective_size for stats in runs) == pytest.approx(50, rel=0.04)


@settings(max_examples=50)
@given(trees_and_survivors())
def test_pruning_and_collapsing_match_networkx(case):
    tree, survivors = case
    graph = to_graph(tree)
    retained = survivors.union(*(nx.ancestors(graph, genome) for genome in survivors)) - {-1}
    pruned = kinswarm.prune(build_lineage(*case))
    assert get_parents(pruned) == {
        genome: [parent for parent in graph.pred[genome] if parent >= 0] for genome in retained
    }
    assert pruned.tree().fitness.tolist() == tree.fitness[sorted(retained)].tolist()

    forks = {
        genome
        for genome in retained
        if len(retained.intersection(graph[genome])) > 1 or tree.parent[genome] < 0
    }
    collapsed = kinswarm.collapse(pruned)
    assert set(get_parents(collapsed)) == forks | survivors
    for genome, parents in get_parents(collapsed).items():
        ancestors = [
            genome
            for genome in nx.shortest_path(graph, -1, genome)[1:-1]
            if genome in forks | survivors
        ]
        assert parents == ancestors[-1:]
    assert (
        collapsed.tree().compute_distances().tolist() == tree.depth[collapsed.tree().ids].tolist()
    )


def test_line_of_descent_has_weights_and_robots(small_run, tmp_path):
    genomes = kinswarm.load(small_run).to_pandas()
    line = [genomes[genomes.depth == 24].fitness.idxmax()]
    while genomes.depth[line[0]]:
        line.insert(0, genomes.parent[line[0]])
    actual = kinswarm.line_of_descent(small_run).to_pandas()
    columns = ["robot", "fitness", "weight_0", "weight_25"]
    assert actual.source_id.tolist() == line
    assert actual[columns].equals(genomes.loc[line, columns].reset_index(drop=True))

    output_lines = run_command(
        "descent", small_run, "--genome", line[3], check=True
    ).stdout.splitlines()
    robot = output_lines[0].split().index("robot")
    assert [int(row.split()[robot]) for row in output_lines[1:]] == genomes.robot[line[:4]].tolist()
    with pytest.raises(kinswarm.KinswarmError, match="No genome has the id or label 1000"):
        kinswarm.line_of_descent(small_run, 1000)


def test_tree_measures_follow_first_parent(tmp_path):
    rows = 'id,ancestor_list\n0,[none]\n1,[none]\n2,[1]\n3,[2]\n4,"[0,3]"\n5,[0]\n6,"[4,4]"\n'
    path = write_file(tmp_path, "t.csv", rows)
    stats = json.loads(run_command("stats", path, "--json", check=True).stdout)
    assert (stats["several_parents"], stats["parent_followed"]) == (2, "first")
    assert (stats["leaves"], stats["longest_path"], stats["mean_degree"]) == (2, 4, 6 / 5)
    assert stats["depth"] == kinswarm.load(path).to_pandas().depth.max() == 2
    assert (stats["survival"], stats["mrca"]) == ([1, 1, 1], 0)
    assert set(get_parents(kinswarm.prune(path, survivors="deepest"))) == {0, 1, 2, 3, 4, 6}
    assert get_parents(kinswarm.collapse(path)) == {
        0: [],
        1: [],
        3: [1],
        4: [0, 3],
        5: [0],
        6: [4, 4],
    }
    with pytest.warns(UserWarning, match="follows the first"):
        assert list(get_parents(kinswarm.line_of_descent(path, 6))) == [0, 4, 6]


def test_founders_left_counts_survivors_at_any_depth(tmp_path):
    rows = "id,ancestor_list,extant\n0,[],0\n1,[],0\n2,[],0\n3,[0],1\n4,[1],0\n5,[4],1\n"
    assert kinswarm.stats(write_file(tmp_path, "t.csv", rows)).founders_left == 2
    path = tmp_path / "t.parquet"
    parents = [-1, -1, -1, 0, 1, 3, 3, 4, 5, 5, 6, 7]
    kinswarm.export(to_lineage(make_tree(parents, [0] * 12)), path)
    for subtree in (path, kinswarm.collapse(path), kinswarm.collapse(kinswarm.prune(path))):
        assert kinswarm.stats(subtree).founders_left == 2


def test_neutral_survival_is_null_for_subtrees(small_run):
    assert kinswarm.stats(small_run).neutral_survival
    for subtree in (kinswarm.prune(small_run), kinswarm.collapse(small_run)):
        assert kinswarm.stats(subtree).neutral_survival is None


@pytest.mark.parametrize(
    "newick",
    [
        "((a:1.5,b:2):0.25,(c:3,d:4));",
        "(a:0.002,b:0.002);(c:0.002,d);",
        "(a:2,b:3):7;(c:4,d:5):0.5;",
    ],
)
def test_diversity_matches_dendropy_total_length(tmp_path, newick):
    expected = sum(tree.length() for tree in dendropy.TreeList.get(data=newick, schema="newick"))
    stats = kinswarm.stats(write_file(tmp_path, "t.nwk", newick))
    assert stats.phylogenetic_diversity == pytest.approx(expected)


@pytest.mark.parametrize("name", ["t.csv", "t.nwk"])
def test_collapsed_export_preserves_distances(tmp_path, name):
    lineage = kinswarm.simulate(seed=1, settings={"evolution.generations": 8})
    kinswarm.export(lineage, tmp_path / name, collapse=True)
    expected, actual = kinswarm.stats(lineage), kinswarm.stats(tmp_path / name)
    assert actual.founders_left == expected.founders_left > 1
    assert actual.phylogenetic_diversity == expected.phylogenetic_diversity
    assert actual.mean_pairwise_distance == pytest.approx(expected.mean_pairwise_distance)


def test_common_ancestor_of_one_genome_is_itself(small_run):
    assert kinswarm.common_ancestor(small_run, "123") == 123
    assert kinswarm.common_ancestor(small_run, 123) == 123
