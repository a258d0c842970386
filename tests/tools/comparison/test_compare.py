import json
from itertools import combinations

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from scipy.spatial.distance import pdist, squareform
from scipy.stats import f_oneway, wasserstein_distance
from support.studies import TINY_SETTINGS, sweep
from support.swarms import run_command
from support.trees import make_tree, to_graph, trees

import kinswarm
from kinswarm import KinswarmError
from kinswarm.tools.comparison import distances
from kinswarm.tools.comparison.groups import group_by_settings
from kinswarm.tools.comparison.membership import compute_membership_tests
from kinswarm.tools.comparison.permanova import compute_permanova
from kinswarm.tools.comparison.plot import compute_principal_coordinates
from kinswarm.tools.comparison.spectrum import count_eigenvalues_below
from kinswarm.tools.phylogeny.provenance import Provenance


def compute_eigenvalues(tree):
    return nx.laplacian_spectrum(to_graph(tree).to_undirected())


def compute_distance(kind, *pair):
    return distances.compute_distance_matrix(
        [distances.PROFILE_FUNCTIONS[kind](tree) for tree in pair]
    )[0, 1]


@settings(max_examples=50)
@given(trees(), trees())
def test_distances_match_networkx_and_scipy(first_tree, second_tree):
    bounds = distances.SPECTRUM_BOUNDS
    expected = np.searchsorted(compute_eigenvalues(first_tree), bounds)
    assert count_eigenvalues_below(first_tree.parent, bounds).tolist() == expected.tolist()
    quarter_octaves = [
        np.round(4 * np.log2(compute_eigenvalues(tree)[1:])) / 4
        for tree in (first_tree, second_tree)
    ]
    assert compute_distance("spectrum", first_tree, second_tree) == pytest.approx(
        wasserstein_distance(*quarter_octaves)
    )
    counts = [
        [to_graph(t).out_degree(g) for g in np.flatnonzero(t.depth < t.depth.max())] or [0]
        for t in (first_tree, second_tree)
    ]
    assert compute_distance("offspring", first_tree, second_tree) == pytest.approx(
        wasserstein_distance(*counts)
    )


def test_lineages_distance_ignores_extinct_branches():
    four_lines = make_tree([-1, -1, -1, -1, 0, 1, 2, 3], [0] * 8)
    one_line, with_dead_ends = make_tree([-1, 0], [0] * 2), make_tree([-1, -1, 1, 1, 3], [0] * 5)
    assert compute_distance("lineages", four_lines, one_line) == pytest.approx(2)
    assert compute_distance("lineages", one_line, with_dead_ends) == 0


def test_permanova_equals_anova_in_one_dimension():
    values = np.array([0.1, 0.9, 0.4, 0.7, 1.2, 0.8, 1.9, 1.1, 0.6])
    matrix = squareform(pdist(values[:, None]))
    test = compute_permanova(matrix, list("aaaabbbbb"))
    f_statistics = [
        f_oneway(values[list(indices)], np.delete(values, indices)).statistic
        for indices in combinations(range(9), 4)
    ]
    assert test.pseudo_f == pytest.approx(f_statistics[0])
    assert test.p_value == pytest.approx(
        np.mean(np.array(f_statistics) >= f_statistics[0] - 1e-9), abs=0.01
    )
    assert test.r_squared == pytest.approx(np.corrcoef(values, np.arange(9) > 3)[0, 1] ** 2)
    assert pdist(compute_principal_coordinates(matrix)) == pytest.approx(
        squareform(matrix), abs=1e-6
    )


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    directory = tmp_path_factory.mktemp("compared")
    world = {"swarm.robots": 60, "arena.diameter": 400, "evolution.generations": 30}
    for seed in range(24):
        overrides = world | {"evolution.pressure": seed // 12}
        out = directory / f"p{seed // 12}" / f"{'ab'[seed % 2]}{seed}"
        kinswarm.run(out=out, seed=seed, settings=overrides, report=False)
    return directory


def test_permanova_separates_only_different_pressures(runs):
    comparison = kinswarm.compare(runs)
    assert comparison.groups == [f"evolution.pressure={p}" for p in (0.0, 1.0) for _ in range(12)]
    assert len(comparison.tests) == 3
    assert all(test.p_value < 0.01 for test in comparison.tests.values())
    assert kinswarm.compare([runs / "p0", runs / "p1"]).tests == comparison.tests
    for pressure in ("p0", "p1"):
        halves = kinswarm.compare({half: runs / pressure / f"{half}*" for half in "ab"})
        assert all(test.p_value > 0.01 for test in halves.tests.values())


def test_relabelled_tree_has_zero_distance(small_run, tmp_path):
    kinswarm.export(small_run, tmp_path / "t.nwk")
    first, rest = (tmp_path / "t.nwk").read_text().split(":", 1)
    (tmp_path / "t.nwk").write_text(f"{first}name:{rest}")  # forces new node ids
    comparison = kinswarm.compare([small_run, tmp_path / "t.nwk"])
    assert not comparison.tests and not any(map(np.any, comparison.distances.values()))


def test_compare_command_prints_results_and_saves_figure(runs, tmp_path):
    groups = [f"--group=$\\bad{p}$={runs}/p{p}/a*" for p in (0, 1)]
    process = run_command("compare", *groups, "--json", "--out", tmp_path / "c.svg", check=True)
    result = json.loads(process.stdout)
    assert np.shape(result["distances"]["spectrum"]) == (12, 12)
    assert result["tests"]["spectrum"]["p_value"] < 0.01
    assert "$\\bad1$" in (tmp_path / "c.svg").read_text()
    assert (
        "Pseudo-F" in run_command("compare", runs, "--by", "evolution.pressure", check=True).stdout
    )
    assert "Nearest" in run_command("compare", runs / "p0", check=True).stdout


def test_compare_rejects_invalid_arguments(runs):
    for arguments, options, message in [
        ([runs / "p0/a0"], {}, "Give 2 to"),
        ([runs / "p0", runs / "p0/a0"], {}, "twice"),
        ([runs / "p2*"], {}, "no name matches"),
        (runs, {"by": "presure"}, "no setting presure"),
    ]:
        with pytest.raises(KinswarmError, match=message):
            kinswarm.compare(arguments, **options)


def test_directory_expands_to_tree_files_of_every_suffix(tmp_path):
    for name in ("a.nwk", "b.treefile", "c.TREE"):
        (tmp_path / name).write_text("(a,b);")
    assert len(kinswarm.compare(tmp_path).runs) == 3


def test_single_run_is_tested_against_each_group(runs):
    elitist = sorted((runs / "p1").iterdir())
    actual = kinswarm.compare({"lone": elitist[0], "drift": runs / "p0", "elitist": elitist[1:]})
    drift, same_group = (result for result in actual.placements if result.distance == "offspring")
    assert drift.p_value == 1 / 13 and drift.apart > same_group.apart
    assert same_group.apart == pytest.approx(actual.distances["offspring"][0, 13:].mean())


def test_membership_p_values_are_uniform():
    positions = np.random.default_rng(1).normal(size=(9, 2))
    distances = {"d": np.linalg.norm(positions[:, None] - positions, axis=2)}
    groupings = (["lone" if index == run else "rest" for index in range(9)] for run in range(9))
    actual = [
        next(compute_membership_tests("abcdefghi", groups, distances)).p_value
        for groups in groupings
    ]
    assert sorted(actual) == pytest.approx(np.arange(1, 10) / 9)


def test_grouping_separates_robots_and_labels_default_parameters():
    def make_provenance(engine, board, **parameters):
        settings = {"board": {"model": board}, "firmware": {"parameters": parameters}}
        return Provenance(engine=engine, finished=True, settings=settings)

    provenances = [make_provenance("robots", "alvik"), make_provenance("compiled", "none")]
    assert group_by_settings(provenances, "ab", None) == ["robots", "simulated"]
    provenances.append(make_provenance("compiled", "none", greed=5))
    default, five = (f"firmware.parameters.greed={value}" for value in ("default", 5))
    assert group_by_settings(provenances, "abc", None) == ["robots", default, five]
    assert group_by_settings(provenances, "abc", "firmware.parameters.greed") == [default] * 2 + [
        five
    ]


def test_study_expands_to_current_runs_in_order(tmp_path):
    for lifetimes in ([3], [5, 10]):
        vary = {"evolution.lifetime": lifetimes}
        sweep(TINY_SETTINGS, tmp_path, vary=vary, replicates=1, keep_runs=True, workers=1)
    assert kinswarm.compare(tmp_path).groups == ["evolution.lifetime=5", "evolution.lifetime=10"]
