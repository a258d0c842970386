"""Survivors that files record, and their round trip through every export format."""

import dendropy
import networkx as nx
import numpy as np
import pytest
from Bio import Phylo
from hypothesis import given, settings
from hypothesis import strategies as st
from support.trees import get_parents, to_lineage, trees, write_file

import kinswarm
from kinswarm import KinswarmError
from kinswarm.tools.phylogeny.survivor_rules import ASSUMED_RULES, SURVIVOR_RULES
from kinswarm.tools.sources import open_source

EXTENSIONS = ["csv", "parquet", "nwk", "nex", "graphml", "csv.gz", "nxs.gz", "graphml.gz"]
ignore_user_warnings = pytest.mark.filterwarnings("ignore::UserWarning")


def get_survivors(source):
    tree = open_source(source).tree
    assert tree.survivor_rule in SURVIVOR_RULES
    return sorted(tree.get_ids(np.flatnonzero(tree.get_survivors())).tolist())


@pytest.mark.parametrize(
    ("header", "cells", "expected", "rule"),
    [
        *(
            (name, ["0", "4", "1", "0"], [6, 7], "living_count")
            for name in ("num_units", "Num Orgs", "num_cpus")
        ),
        *(
            (name, ["False", "True", "1", "0"], [6, 7], "extant")
            for name in ("extant", "is_extant", "is_alive", "alive")
        ),
        ("num_orgs,destruction_time", ["0,9"] * 4, [], "living_count"),
        ("extant,num_orgs,destruction_time", ["false,1,9"] * 4, [], "extant"),
        ("num_orgs,destruction_time", [",3", ",inf", ",inf", ",9"], [6, 7], "not_destroyed"),
        ("extant,alive,num_orgs", [",,0", ",,4", ",NA,1", ",,0"], [6, 7], "living_count"),
        ("num_orgs", [""] * 4, [7, 8], "leaves"),
        ("alive,num_orgs", ["12,0", "3,4", "4,1", "1,0"], [6, 7], "living_count"),
        ("is_alive,alive", ["12,no", "3,yes", "4,yes", "0,"], [6, 7], "extant"),
        ("destruction_time", [""] * 4, [5, 6, 7, 8], "not_destroyed"),
        ("update_deactivated", ["3", "-1", "-1", "9"], [6, 7], "not_destroyed"),
        ("destruction_time", ["3", "inf", "", "9"], [6, 7], "not_destroyed"),
        ("destruction_time", ["3", "9", "9", "8"], [6, 7], "latest_destruction"),
        ("note", ["a"] * 4, [7, 8], "leaves"),
    ],
)
def test_table_columns_decide_survivors(tmp_path, header, cells, expected, rule):
    rows = map(",".join, zip(["5,[]", "6,[5]", "7,[6]", "8,[6]"], cells, strict=True))
    path = write_file(tmp_path, "t.csv", "\n".join([f"id,ancestor_list,{header}", *rows]))
    assert (get_survivors(path), open_source(path).tree.survivor_rule) == (expected, rule)
    assert (rule in ASSUMED_RULES) == (rule in ("leaves", "latest_destruction"))


@pytest.mark.parametrize("column", ["alive", "is_alive"])
@pytest.mark.parametrize(
    ("name", "template"),
    [
        ("t.csv", "id,ancestor_list,NAME\n0,[],12\n1,[0],3\n2,[0],4\n"),
        ("t.json", '{"id": [0, 1, 2], "ancestor_id": [0, 0, 0], "NAME": [12, 3, 4]}'),
        ("t.nwk", "(1[&NAME=3],2[&NAME=4])0[&NAME=12];"),
    ],
)
def test_numeric_alive_column_is_trait(tmp_path, column, name, template):
    path = write_file(tmp_path, name, template.replace("NAME", column))
    assert get_survivors(path) == [1, 2]
    assert kinswarm.load(path).table[column].to_pylist() == [12, 3, 4]


@ignore_user_warnings
@settings(max_examples=60)
@given(trees(), st.data(), st.booleans(), st.booleans())
def test_every_format_preserves_survivors(tmp_path_factory, tree, data, prune, collapse):
    count, directory = len(tree.parent), tmp_path_factory.mktemp("survivors")
    is_leaf, is_deepest = tree.count_offspring() == 0, tree.get_survivors()
    extant = data.draw(
        st.sampled_from([is_leaf.tolist(), is_deepest.tolist(), [False] * count])
        | st.lists(st.booleans(), min_size=count, max_size=count)
    )
    orphans = data.draw(st.sets(st.integers(0, count - 1), max_size=2))
    lineage = to_lineage(tree, orphans, extant=extant)
    for extension in EXTENSIONS:
        path = directory / f"t.{extension}"
        if prune and not any(extant):
            with pytest.raises(KinswarmError, match=r"no survivors.*--prune"):
                kinswarm.export(lineage, path, prune=True, collapse=collapse)
            assert not path.exists()
            continue
        kinswarm.export(lineage, path, prune=prune, collapse=collapse)
        assert get_survivors(path) == np.flatnonzero(extant).tolist()
        if not (prune or collapse):
            assert get_parents(path) == get_parents(lineage)
            assert kinswarm.load(path).table["depth"].to_pylist() == tree.depth.tolist()


@pytest.mark.parametrize("collapse", [False, True])
def test_staggered_run_preserves_survivors(tmp_path, collapse):
    overrides = {"swarm.robots": 30, "evolution.generations": 8, "turnover.stagger": 1}
    lineage = kinswarm.simulate(seed=1, settings=overrides)
    assert len(get_survivors(lineage)) == 30
    for extension in EXTENSIONS:
        kinswarm.export(lineage, tmp_path / f"t.{extension}", collapse=collapse)
        assert get_survivors(tmp_path / f"t.{extension}") == get_survivors(lineage)


@ignore_user_warnings
def test_survivors_of_several_parents_are_annotated(tmp_path):
    source = write_file(tmp_path, "t.csv", 'id,ancestor_list\n0,[]\n1,[0]\n2,[0]\n3,"[2,1]"\n')
    for extension in EXTENSIONS:
        kinswarm.export(source, tmp_path / f"out.{extension}")
        assert get_survivors(tmp_path / f"out.{extension}") == [3]
    assert get_parents(tmp_path / "out.graphml")[3] == [2, 1]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("((2:1)0:1,1:1)kinswarm.root;", [2]),
        ("((2:3)0:1,1:1)kinswarm.root;", [1, 2]),
        ("((2:1,3:2[&orphan])0:1,1:1)kinswarm.root;", [3]),
        ("((3:1)1:1,2:1)0;", [2, 3]),
    ],
)
def test_unannotated_newick_keeps_released_rule_and_bytes(tmp_path, recwarn, text, expected):
    path = write_file(tmp_path, "in.nwk", text)
    assert get_survivors(path) == expected
    kinswarm.export(path, tmp_path / "out.nwk")
    assert (tmp_path / "out.nwk").read_text() == text + "\n"


@ignore_user_warnings
@pytest.mark.parametrize("schema", ["newick", "nexus"])
@pytest.mark.parametrize("survivors", [[], [0, 2, 4]])
def test_dendropy_and_biopython_read_annotated_export(tmp_path, schema, survivors):
    rows = ["0,[],0,0", "5,[0],1,0", "1,[0],1,0", "2,[5],2,0", "4,[0],3,1"]
    text = "".join(f"{row},{int(row[0]) in survivors}\n" for row in rows)
    source = write_file(tmp_path, "t.csv", "id,ancestor_list,depth,orphan,extant\n" + text)
    kinswarm.export(source, path := tmp_path / f"t.{schema}")
    tree = dendropy.Tree.get(path=path, schema=schema)
    marked = [node for node in tree if node.annotations.get_value("extant") is True]
    assert sorted(int(node.label or node.taxon.label) for node in marked) == survivors
    assert sorted(leaf.taxon.label for leaf in tree.leaf_nodes()) == ["1", "2", "4"]
    biopython_tree = Phylo.read(path, schema)
    assert sorted(leaf.name for leaf in biopython_tree.get_terminals()) == ["1", "2", "4"]
    assert biopython_tree.total_branch_length() == tree.length() == 6


SPOP = """#filetype genotype_data
#format id src src_args parents num_units total_units fitness update_born sequence cells lineage
#  1: ID

12 div:int (none) 4,9 2 2 1.5 30 abc 7,8 0,0
4 div:ext whole-genome duplication (none) 1 6 0.25 -1 abd 3 0
9 horz:int BBBB 4 0 1 0 12 abe
"""


@pytest.mark.parametrize("name", ["detail-100.spop", "detail.pop"])
def test_avida_population(tmp_path, name):
    path = write_file(tmp_path, name, SPOP)
    assert (get_parents(path), get_survivors(path)) == ({4: [], 9: [4], 12: [4, 9]}, [4, 12])
    columns = kinswarm.load(path).table.to_pydict()
    assert (columns["fitness"], columns["origin_time"]) == ([0.25, 0, 1.5], [-1, 12, 30])
    assert columns["src_args"] == ["whole-genome duplication", "BBBB", "(none)"]
    assert columns["cells"] == ["3", None, "7,8"]


def test_older_avida_population(tmp_path):
    text = "#format id parent_id parent2_id num_cpus\n1 -1 -1 0\n2 1 -1 3\n3 2 1 1\n"
    path = write_file(tmp_path, "detail.pop", text)
    assert (get_parents(path), get_survivors(path)) == ({1: [], 2: [1], 3: [2, 1]}, [2, 3])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SPOP.replace("4,9", "5"), "line 5 .* parent 5.*save_historic=1"),
        (SPOP[:-8], "line 7 does not match"),
        (SPOP + "#format id parents\n", "line 8 has another #format"),
        ("#format genotype_id num_units depth\n1 9 0\n", "it has genotype_id, num_units"),
    ],
)
def test_invalid_avida_population_is_rejected(tmp_path, text, message):
    with pytest.raises(KinswarmError, match=message):
        kinswarm.stats(write_file(tmp_path, "t.spop", text))


EXTINCT_LOG = "".join(
    f"300,{robot}::0,age,300,fitnessValue,0.5\n300,{robot}::0,genome,n/a.\n" for robot in range(3)
)
TRAILER = "# Started: 20250101-10h00m00s\n# Stopped: 20250101-10h00m02s\n# Elapsed: 2 seconds.\n"


@pytest.mark.parametrize("trailer", ["", TRAILER])
def test_extinct_roborobo_log(tmp_path, trailer):
    path = write_file(
        tmp_path, "datalog.txt", EXTINCT_LOG + "600,0::300,fitnessValue,0\n" + trailer
    )
    stats = kinswarm.stats(path)
    assert (stats.genomes, stats.founders, stats.founders_left, stats.survivors) == (3, 3, 0, 0)
    assert stats.finished == bool(trailer)
    assert open_source(path).tree.survivor_rule == "newest_per_robot"


def test_roborobo_log_without_lineage_lines_is_rejected(tmp_path):
    path = write_file(tmp_path, "log.txt", "300,0::0,fitnessValue,1\n600,0::300,fitnessValue,2\n")
    with pytest.raises(KinswarmError, match="no descendsFrom line"):
        kinswarm.stats(path)


def test_graphml_from_networkx(tmp_path):
    graph = nx.DiGraph(node_default={"extant": False})
    graph.add_node("b & c", extant=True, id="x", size=3)
    graph.add_edge("a", "b & c", branch_length=2.5)
    graph.add_edge("a", "d", branch_length=4.0)
    nx.write_graphml(graph, tmp_path / "graph.xml")
    columns = kinswarm.load(tmp_path / "graph.xml").table.to_pydict()
    assert (columns["label"], columns["parent"]) == (["a", "b & c", "d"], [None, 0, 0])
    assert (columns["extant"], columns["size"]) == ([False, True, False], [None, 3, None])
    assert (columns["branch_length"], columns["file_id"][1]) == ([None, 2.5, 4], "x")


@pytest.mark.parametrize(
    ("elements", "message"),
    [
        ('<graph edgedefault="undirected"><edge source="0" target="1"/></graph>', "undirected"),
        ('<graph><node id="0"/><edge source="0" target="1"/></graph>', "missing node '1'"),
        ('<graph><node id="0"/><node id="0"/></graph>', "two nodes have the id '0'"),
        ('<graph><node id="0"><data key="k"/></node></graph>', "declares the key 'k'"),
        ("<graph><node/></graph>", "lacks the attribute 'id'"),
        ("<graph>", "not valid XML.* line 1"),
    ],
)
def test_invalid_graphml_is_rejected(tmp_path, elements, message):
    with pytest.raises(KinswarmError, match=message):
        kinswarm.stats(write_file(tmp_path, "t.graphml", f"<graphml>{elements}</graphml>"))
