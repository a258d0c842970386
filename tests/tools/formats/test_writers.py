import csv
import json

import dendropy
import networkx as nx
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from phylotrackpy.systematics import Systematics
from support.trees import get_parents, to_lineage, trees, write_file

import kinswarm
from kinswarm import KinswarmError


@pytest.mark.parametrize(("name", "read"), [("t.csv", pd.read_csv), ("t.PARQUET", pd.read_parquet)])
def test_alife_table_has_standard_columns(small_run, tmp_path, name, read):
    kinswarm.export(small_run, tmp_path / name)
    exported, genomes = read(tmp_path / name), kinswarm.load(small_run).to_pandas()
    assert exported.id.tolist() == genomes.id.tolist()
    assert set(exported.ancestor_list[:40]) == {"[none]"}
    assert list(map(json.loads, exported.ancestor_list[40:])) == [[p] for p in genomes.parent[40:]]
    assert exported.origin_time.tolist() == (genomes.depth * 200).tolist()
    assert set(exported.destruction_time - exported.origin_time) == {200}
    for column in ("fitness", "weight_0", "weight_25"):
        assert exported[column].astype("float32").equals(genomes[column])


def test_csv_export_lists_all_parents(small_run, tmp_path):
    lineage = kinswarm.load(small_run)
    other_parents = pa.array([None] * 999 + [[3, 4]], pa.list_(pa.int32()))
    table = lineage.table.set_column(2, "other_parents", other_parents)
    kinswarm.export(kinswarm.Lineage(table, lineage.provenance), tmp_path / "t.csv")
    last = pd.read_csv(tmp_path / "t.csv").ancestor_list[999]
    assert json.loads(last) == [table["parent"][999].as_py(), 3, 4]


def test_newick_export_matches_stats(small_run, tmp_path):
    kinswarm.export(small_run, tmp_path / "t.nwk")
    tree, stats = (
        dendropy.Tree.get(path=tmp_path / "t.nwk", schema="newick"),
        kinswarm.stats(small_run),
    )
    assert (len(tree.nodes()), len(tree.leaf_nodes())) == (stats.genomes + 1, stats.leaves)
    assert tree.max_distance_from_root() == stats.depth + 1


@pytest.mark.parametrize(
    ("write", "name"), [(kinswarm.export, "t.csv"), (kinswarm.report, "r.html")]
)
def test_existing_file_requires_overwrite(small_run, tmp_path, write, name):
    (tmp_path / name).write_text("original")
    with pytest.raises(KinswarmError, match="--overwrite"):
        write(small_run, tmp_path / name)
    with pytest.raises(KinswarmError, match=r"t\.xlsx"):
        write(small_run, tmp_path / "t.xlsx")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["original"]
    write(small_run, tmp_path / name, overwrite=True)
    assert (tmp_path / name).stat().st_size > 10_000


@settings(max_examples=50)
@given(trees())
def test_newick_export_matches_dendropy(tmp_path_factory, tree):
    path, lineage = tmp_path_factory.mktemp("newick") / "t.nwk", to_lineage(tree)
    kinswarm.export(lineage, path)
    read = dendropy.Tree.get(path=path, schema="newick", suppress_leaf_node_taxa=True)
    genomes = [node for node in read if node.label != "kinswarm.root"]
    oracle = {
        int(node.label): [int(node.parent_node.label)] if node.parent_node in genomes else []
        for node in genomes
    }
    assert oracle == get_parents(lineage) == get_parents(path)


def test_csv_export_matches_phylotrackpy(small_run, tmp_path):
    kinswarm.export(small_run, tmp_path / "t.csv")
    oracle = Systematics(str)
    oracle.load_from_file(str(tmp_path / "t.csv"), "id")
    taxa = oracle.get_active_taxa() | oracle.get_ancestor_taxa() | oracle.get_outside_taxa()
    parents = {
        taxon.get_id(): [taxon.get_parent().get_id()] if taxon.get_parent() else []
        for taxon in taxa
    }
    assert parents == get_parents(small_run)


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz", "t.parquet"])
def test_table_round_trip_is_lossless(small_run, tmp_path, name):
    kinswarm.export(small_run, tmp_path / name)
    assert kinswarm.stats(tmp_path / name) == kinswarm.stats(small_run)
    kinswarm.export(tmp_path / name, tmp_path / "again.csv")
    kinswarm.export(small_run, tmp_path / "direct.csv")
    assert (tmp_path / "again.csv").read_text() == (tmp_path / "direct.csv").read_text()


def test_graphml_networkx_and_tskit_match_lineage(small_run, tmp_path):
    lineage, parents = kinswarm.load(small_run), get_parents(small_run)
    kinswarm.export(small_run, tmp_path / "t.graphml")
    for graph in (nx.read_graphml(tmp_path / "t.graphml", int), lineage.to_networkx()):
        assert {genome: list(graph.pred[genome]) for genome in graph} == parents
        for name in ("robot", "founder", "weight_3"):
            assert graph.nodes[77][name] == pytest.approx(lineage.table[name][77].as_py())
    sequence = lineage.to_tskit()
    assert sequence.first().parent_array[:-1].tolist() == lineage.tree().parent.tolist()
    assert sequence.samples().tolist() == list(range(960, 1000))


def test_graphs_have_all_parents_and_newick_warns(tmp_path):
    path = write_file(tmp_path, "t.csv", 'id,ancestor_list\n7,[]\n8,[]\n9,"[8,7]"\n')
    kinswarm.export(path, tmp_path / "t.graphml")
    for graph in (nx.read_graphml(tmp_path / "t.graphml", int), kinswarm.load(path).to_networkx()):
        assert set(graph.edges) == {(8, 9), (7, 9)}
    with pytest.warns(UserWarning, match="follows the first"):
        kinswarm.export(path, tmp_path / "t.nwk")
    assert (tmp_path / "t.nwk").read_text() == "(7:1,(9:1)8:1)kinswarm.root;\n"


def test_labels_stay_text_in_every_format(tmp_path):
    labels = ["a_b", "c:d;e", "it's (f), [g]", "=1+1", "'@x", '<b> & "é"', "two words", "007", "-1"]
    leaves = ",".join("'" + label.replace("'", "''") + "':0.1" for label in labels)
    source = write_file(tmp_path, "in.nwk", f"({leaves});")
    for name in ("t.csv", "t.parquet", "t.nwk"):
        kinswarm.export(source, tmp_path / name)
        reloaded = kinswarm.load(tmp_path / name).tree()
        assert (reloaded.labels.to_pylist()[1:], reloaded.lengths[1]) == (labels, 0.1)
    tree = dendropy.Tree.get(path=tmp_path / "t.nwk", schema="newick")
    assert [leaf.taxon.label for leaf in tree.leaf_nodes()] == labels
    kinswarm.export(source, tmp_path / "t.graphml")
    assert [
        *nx.get_node_attributes(nx.read_graphml(tmp_path / "t.graphml"), "label").values()
    ] == labels
    with (tmp_path / "t.csv").open(encoding="utf-8") as file:
        assert "'=1+1" in [row["label"] for row in csv.DictReader(file)]
