"""Lineages from robots' logs, in which some parents are unknown."""

import dendropy
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from support.logged_swarm import simulate_logged_swarm
from support.swarms import run_command
from support.trees import make_tree, to_lineage, trees, write_file

import kinswarm


@pytest.fixture
def incomplete_lineage():
    return to_lineage(make_tree([-1, -1, 0, 2, 3, 4, 1], [0.5] * 7), orphans=[4], missing=3)


@given(trees(), st.sets(st.integers(0, 39), max_size=12))
def test_measure_is_exact_or_null(tree, lost):
    complete, partial = kinswarm.stats(to_lineage(tree)), kinswarm.stats(to_lineage(tree, lost))
    assert partial.unknown_parents == np.isin(np.flatnonzero(tree.depth), list(lost)).sum()
    for name in ("founders", "founders_left", "survival", "depth", "mean_fitness"):
        assert getattr(partial, name) == getattr(complete, name)
    for name in set(partial.__struct_fields__) - {"unknown_parents"}:
        assert getattr(partial, name) in (None, getattr(complete, name)), name


def test_measures_unaffected_by_gap_are_reported():
    tree = make_tree([-1, -1, 0, 0, 1, 2, 2, 2, 2, 3, 4, 4], np.linspace(0, 1, 12))
    complete, partial = kinswarm.stats(to_lineage(tree)), kinswarm.stats(to_lineage(tree, [11]))
    for name in ("leaves", "max_degree", "radius", "sf", "sf_r"):
        assert getattr(partial, name) == getattr(complete, name) is not None
    assert partial.mean_degree is None


def test_export_attaches_orphan_to_founder(incomplete_lineage, tmp_path):
    for name in ("t.csv", "t.nwk"):
        with pytest.warns(UserWarning, match="unknown"):
            kinswarm.export(incomplete_lineage, tmp_path / name)
    rows = pd.read_csv(tmp_path / "t.csv")
    assert (rows.ancestor_list[4], rows.orphan.tolist()) == ("[0]", [0, 0, 0, 0, 1, 0, 0])
    orphan = dendropy.Tree.get(path=tmp_path / "t.nwk", schema="newick").find_node_with_label("4")
    assert (orphan.parent_node.label, orphan.edge_length) == ("0", 3)


def test_report_counts_unknown_parents_and_missing_genomes(incomplete_lineage, tmp_path):
    kinswarm.report(incomplete_lineage, tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert "Unknown parents</dt><dd>1<" in page and "Missing genomes</dt><dd>3<" in page


def test_pandas_columns_are_nullable_integers(incomplete_lineage):
    frame = incomplete_lineage.to_pandas()
    assert (frame.parent.dtype, frame.steps.dtype) == (pd.Int32Dtype(), pd.Int32Dtype())
    assert frame.parent.isna().tolist() == [True, True, False, False, True, False, False]


def test_orphan_with_invalid_founder_is_rejected(incomplete_lineage):
    table = incomplete_lineage.table.set_column(
        3, "founder", pa.array([0, 1, 0, 0, 2, 0, 1], pa.int32())
    )
    with pytest.raises(kinswarm.KinswarmError, match=r"row 4: .* its founder"):
        kinswarm.stats(kinswarm.Lineage(table, incomplete_lineage.provenance))


@pytest.mark.parametrize("name", ["t.csv", "t.parquet", "t.nwk"])
def test_orphan_survives_round_trip(incomplete_lineage, tmp_path, name):
    with pytest.warns(UserWarning, match="unknown"):
        kinswarm.export(incomplete_lineage, tmp_path / name)
    columns = ["parent", "founder", "depth"]
    assert kinswarm.load(tmp_path / name).table.select(columns) == incomplete_lineage.table.select(
        columns
    )


def test_gap_above_all_survivors_leaves_measures_exact(incomplete_lineage):
    stats = kinswarm.stats(incomplete_lineage)
    assert (stats.mrca, stats.phylogenetic_diversity, stats.sackin) == (5, 4, None)
    with pytest.raises(kinswarm.KinswarmError, match="unknown"):
        kinswarm.common_ancestor(incomplete_lineage, [3, 5])


def test_newest_genome_of_each_robot_survives(incomplete_lineage):
    table = incomplete_lineage.table
    firmware_ids = {
        "robot": [1, 2, 1, 1, 2, 1, 2],
        "boot": [0, 0, 0, 0, 0, 0, 1],
        "counter": [0, 0, 1, 2, 5, 3, 1],
    }
    for name, values in firmware_ids.items():
        table = table.set_column(table.column_names.index(name), name, pa.array(values, pa.int32()))
    tree = kinswarm.Lineage(table, incomplete_lineage.provenance).tree()
    assert np.flatnonzero(tree.get_survivors()).tolist() == [5, 6]


def test_lossy_logs_are_merged_measured_exported_and_drawn(tmp_path):
    lines, _ = simulate_logged_swarm(8, 30)
    complete = kinswarm.stats(write_file(tmp_path, "complete.log", b"".join(lines)))
    received = [
        line
        for line, draw in zip(lines, np.random.default_rng(0).random(len(lines)), strict=True)
        if draw > 0.6
    ]
    logs = [
        write_file(
            tmp_path, "a.csv", b"".join(received[::2] + simulate_logged_swarm(4, 3, swarm=5)[0])
        ),
        write_file(tmp_path, "b.txt", b"".join(received[1::2])),
    ]
    stats = kinswarm.stats(logs, swarm="4D")
    assert stats.unknown_parents and stats.missing and stats.founders <= complete.founders
    stderr = run_command(
        "export", *logs, "--swarm", "4D", "--out", tmp_path / "t.csv", check=True
    ).stderr
    assert f"unknown for {stats.unknown_parents} " in stderr
    assert kinswarm.stats(tmp_path / "t.csv") == replace(stats, missing=0, finished=True)
    kinswarm.report(logs, tmp_path / "r.html", swarm="4D")
    assert "a.csv and 1 more" in (tmp_path / "r.html").read_text()
