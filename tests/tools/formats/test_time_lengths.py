"""Exports with branch lengths from birth times."""

import numpy as np
import pyarrow as pa
import pytest
from support.swarms import run_command
from support.trees import make_tree, to_lineage, write_file

import kinswarm
from kinswarm import KinswarmError

HEADER = "id,ancestor_list,origin_time\n"


def test_command_writes_time_lengths(tmp_path):
    source = write_file(tmp_path, "t.csv", HEADER + "0,[none],5\n1,[0],45\n2,[0],65.5\n")
    for name in ("t.nwk", "t.nex"):
        run_command(
            "export", source, "--out", tmp_path / name, "--branch-lengths", "time", check=True
        )
    assert (tmp_path / "t.nwk").read_text() == "(1:40,2:60.5)0;\n"
    assert "= [&R] (1:40,2:60.5)0;\n" in (tmp_path / "t.nex").read_text()


def test_late_founder_starts_at_its_birth(tmp_path):
    source = write_file(tmp_path, "t.csv", HEADER + "0,[],10\n1,[],30\n2,[1],35\n")
    kinswarm.export(source, tmp_path / "t.nwk", branch_lengths="time")
    assert (tmp_path / "t.nwk").read_text() == "(0:0,(2:5)1:20)kinswarm.root;\n"


@pytest.mark.parametrize("extension", ["csv", "parquet", "nwk", "nex", "graphml"])
@pytest.mark.parametrize(("prune", "collapse"), [(False, False), (True, False), (True, True)])
def test_distances_equal_birth_times(tmp_path, extension, prune, collapse):
    overrides = {"swarm.robots": 30, "evolution.generations": 8, "turnover.stagger": 1}
    lineage, path = kinswarm.simulate(seed=1, settings=overrides), tmp_path / f"t.{extension}"
    kinswarm.export(lineage, path, prune=prune, collapse=collapse, branch_lengths="time")
    births, founders = (lineage.table[name].to_numpy() for name in ("birth", "founder"))
    tree = kinswarm.load(path).tree()
    assert np.array_equal(tree.compute_distances(), (births - births[founders])[tree.ids])
    assert tree.get_survivors().sum() == 30


def build_log_lineage(orphans=(), **columns):
    lineage = to_lineage(make_tree([-1, 0, 1], [0, 0, 0]), orphans)
    table = lineage.table
    defaults = {"robot": [1, 2, 1], "boot": [3, 1, 3], "counter": [0, 1, 2], "birth": [0, 40, 80]}
    for name, values in (defaults | columns).items():
        index = table.schema.get_field_index(name)
        table = table.set_column(index, name, pa.array(values, table[name].type))
    return kinswarm.Lineage(table, lineage.provenance)


@pytest.mark.filterwarnings("ignore:Parents are unknown")
def test_log_with_orphan_keeps_depth_and_time(tmp_path):
    with pytest.warns(UserWarning, match="started together"):
        kinswarm.export(build_log_lineage([2]), tmp_path / "t.nwk", branch_lengths="time")
    tree = kinswarm.load(tmp_path / "t.nwk").tree()
    assert (tree.depth.tolist(), tree.lengths[1:].tolist()) == ([0, 1, 2], [40, 80])
    assert tree.orphans.tolist() == [2]


@pytest.mark.filterwarnings("ignore:Each robot counts")
@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"boot": [3, 1, 4]}, "robot 1 rebooted"),
        ({"birth": [0, 90, 80]}, "genome 2 is born at 80, before its parent 1 at 90"),
        ({"birth": [0, 40, None]}, "Genome 2 has no finite birth time"),
    ],
)
def test_incomparable_log_births_are_rejected(tmp_path, columns, message):
    lineage = build_log_lineage(**columns)
    with pytest.raises(KinswarmError, match=message):
        kinswarm.export(lineage, tmp_path / "t.nwk", collapse=True, branch_lengths="time")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("text", "branch_lengths", "message"),
    [
        ("id,ancestor_list\n0,[]\n", "time", "no birth times"),
        (HEADER + "0,[],Monday\n", "time", "origin_time must hold numbers"),
        (HEADER + "0,[],5\n1,[0],4\n", "time", "before its parent"),
        (HEADER + "0,[],5\n", "years", "'source' or 'time', not 'years'"),
    ],
)
def test_invalid_time_export_is_rejected(tmp_path, text, branch_lengths, message):
    source = write_file(tmp_path, "t.csv", text)
    with pytest.raises(KinswarmError, match=message):
        kinswarm.export(source, tmp_path / "t.nwk", branch_lengths=branch_lengths)
