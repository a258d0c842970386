"""Newick and NEXUS as other programs write them, with DendroPy as the oracle."""

import gzip
import random

import dendropy
import pytest
from support.trees import write_file

import kinswarm
from kinswarm import KinswarmError


def load_columns(directory, text, name="tree.nwk"):
    return kinswarm.load(write_file(directory, name, text)).table.to_pydict()


@pytest.mark.parametrize("name", ["tree.tree", "tree.txt"])
@pytest.mark.parametrize(
    "text",
    [
        "((ant:1.25,bee:2e-1):1,wasp:3); // the best tree\n",
        "# from the second run\n((ant:1.25,bee:2e-1):1,wasp:3);\n# end\n",
        " 3  1\r\n\r\n((ant:1.25,bee:2e-1):1,wasp:3);",
        "1\n[&U] ((ant:1.25,bee:2e-1):1,wasp:3)[0.5];",
        "((a\nnt:1.\n25,bee:2e\r\n-1):1,w\r\nas\r\np\n:3\n);",
        "[a [nested] comment]((ant[x [y, (z)] w]:1.25,bee:2e-1):1,wasp:3);",
        "((ant[an [unbalanced comment]:1.25,bee[b]:2e-1):1,wasp:3);",
    ],
)
def test_newick_dialects_give_same_tree(tmp_path, text, name):
    columns = load_columns(tmp_path, text, name)
    assert columns["label"] == [None, None, "ant", "bee", "wasp"]
    assert columns["parent"] == [None, 0, 1, 1, 0]
    assert columns["branch_length"] == [None, 1, 1.25, 0.2, 3]


@pytest.mark.parametrize("text", ["best", "best tree;", "END;", "lnL: 5", "tree 2\n(c,d);"])
def test_text_outside_tree_is_rejected(tmp_path, text):
    with pytest.raises(KinswarmError, match=r"line [23], column 1, .* outside (a tree|the trees)"):
        load_columns(tmp_path, f"(a,b);\n{text}")


def test_count_header_limits_trees(tmp_path):
    with pytest.warns(UserWarning, match="tree count of 2"):
        columns = load_columns(tmp_path, "2(a,b);\n(c,d); // end of file\nnotes\n(e,f);")
    assert columns["label"] == [None, "a", "b", None, "c", "d"]


def test_single_node_trees_are_founders(tmp_path):
    columns = load_columns(tmp_path, "a;\n(b)c;\n'd e': 2;\n")
    assert columns["parent"] == [None, None, 1, None]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("((a:1,b:1),c:1);", [None, None, 1, 1, 1]),
        ("(a:1,b:1):7;", [7, 1, 1]),
        ("(a:1,b:1);", [None, 1, 1]),
        ("((a:1)b:1,c:1)kinswarm.root;", None),
    ],
)
def test_lengths_are_dropped_only_under_artificial_root(tmp_path, text, expected):
    assert load_columns(tmp_path, text).get("branch_length") == expected


FOREST_CSV = (
    "id,ancestor_list,branch_length\n0,[],\n1,[0],{0}\n2,[0],{0}\n3,[],\n4,[3],{0}\n5,[3],{0}\n"
)


@pytest.mark.parametrize("extension", ["csv", "parquet", "nwk", "nex", "graphml"])
@pytest.mark.parametrize(
    ("name", "text", "diversity", "pair_distance"),
    [
        ("in.nwk", "(a:1,b:1);(c:1,d:1);", 4, 2),
        ("in.nwk", "(a:2,b:2);(c:2,d:2);", 8, 4),
        ("in.nwk", "(a,b);(c,d);", 6, 20 / 6),
        ("in.csv", FOREST_CSV.format(1), 4, 2),
        ("in.csv", FOREST_CSV.format(""), 6, 20 / 6),
    ],
)
def test_forest_distances_survive_export(tmp_path, extension, name, text, diversity, pair_distance):
    source, output = write_file(tmp_path, name, text), tmp_path / f"out.{extension}"
    kinswarm.export(source, output)
    for stats in map(kinswarm.stats, (source, output)):
        assert stats.phylogenetic_diversity == diversity
        assert stats.mean_pairwise_distance == pytest.approx(pair_distance)


def test_annotations_become_columns(tmp_path):
    columns = load_columns(
        tmp_path,
        '[&R] (a[&rate=0.5,hpd={1,2.5},host="pig, wild"]:1[&B clock 0.25],'
        "b:2[&&NHX:S=human:D=N:fitness=0.75],c:[&rate=2, end=5',fixed]3)[&label=95,id=x];",
    )
    expected = {
        "label": [None, "a", "b", "c"],
        "rate": [None, 0.5, None, 2],
        "hpd": [None, "{1,2.5}", None, None],
        "host": [None, "pig, wild", None, None],
        "B clock": [None, 0.25, None, None],
        "S": [None, None, "human", None],
        "fitness": [None, None, 0.75, None],
        "end": [None, None, None, "5'"],
        "fixed": [None, None, None, True],
        "file_label": [95, None, None, None],
        "file_id": ["x", None, None, None],
        "branch_length": [None, 1, 2, 3],
    }
    assert {name: columns[name] for name in expected} == expected
    assert "R" not in columns


def test_annotation_with_other_meaning_is_renamed(tmp_path):
    columns = load_columns(tmp_path, "(a[&fitness=high,extant=perhaps],b);")
    assert (columns["file_fitness"][1], columns["file_extant"][1]) == ("high", "perhaps")
    assert columns["extant"] == [False, True, True]


def test_annotation_key_count_is_limited(tmp_path):
    keys = ",".join(f"key{index}=1" for index in range(1100))
    with pytest.warns(UserWarning, match="1,101 distinct keys"):
        columns = load_columns(tmp_path, f"(a[&{keys},extant=true],b[&key1099=2]);")
    assert (columns["key1099"], columns["extant"]) == ([None, 1, 2], [False, True, False])


NEXUS = """#nexus
[ begin trees; tree hidden = (x,y); [nested] end; ]
Begin Taxa; Title insects; Dimensions ntax=3; TaxLabels ant 'honey bee' wasp; End;
BEGIN TAXA; TITLE birds; TAXLABELS owl tit; END;
begin data; matrix 5'_end ACGT 'end; tree' AC[;]T; endblock;
begin mrbayes; tree ignored = (p,q); end;
begin trees;
  link taxa = insects;
  translate 1 ant, 2 'it''s; a bee' [comment], 3 wasp, 4 ancestor,;
  tree * 'first = tree' [&lnP=-1.5] = [&U] ((1:1,2:2)3:1,3:3)4;
end;
BEGIN TREES; LINK TAXA = Insects; UTREE second=(2,ant); END;
BEGIN TREES; TREE unfinished_run = [&R] (2,1);
"""


@pytest.mark.parametrize("name", ["t.nex", "t.run1.t", "t.nwk", "t.NXS.gz"])
def test_nexus_blocks_and_translation(tmp_path, name):
    content = ("\ufeff" + NEXUS.replace("\n", "\r\n")).encode()
    columns = load_columns(tmp_path, gzip.compress(content) if "gz" in name else content, name)
    assert columns["label"] == [
        *("ancestor", "3", "ant", "it's; a bee", "wasp"),
        *(None, "honey bee", "ant", None, "tit", "owl"),
    ]
    assert columns["parent"] == [None, 0, 1, 1, 0, None, 5, 5, None, 8, 8]


@pytest.mark.parametrize(
    ("commands", "message"),
    [
        ("begin data; end;", "holds no tree"),
        ("tree t = (a,b);", "line 2.* outside a block"),
        ("begin trees; tree (a,b); end;", "line 2.* TREE name ="),
        ("begin trees; translate 1 a 2 b; end;", "'1 a 2 b' must be a key and a name"),
        ("begin trees; translate 1 a, 1 b; end;", "two names for the key '1'"),
        ("begin trees; translate 1 a,", "truncated"),
        ("begin trees;\ntree t = ((a,b),", "line 3.* truncated"),
        ("begin trees; [ tree t = (a,b);", "comment is unterminated"),
    ],
)
def test_invalid_nexus_is_rejected(tmp_path, commands, message):
    with pytest.raises(KinswarmError, match=message):
        load_columns(tmp_path, f"#NEXUS\n{commands}", "t.nex")


def test_nexus_tokens_split_at_no_break_spaces(tmp_path):
    text = "#NEXUS\nbegin\xa0trees;\xa0translate\xa01\xa0a, 2 'b\xa0c'; tree t = (1,2); end;"
    assert load_columns(tmp_path, text)["label"] == [None, "a", "b\xa0c"]


def build_random_trees(generator):
    names = ["a b", "it's", "x_y", "p:q;r", "(s)", "[t]", "é", "u-v", "w=1", "plain", "7up"]
    trees = dendropy.TreeList()
    for _ in range(generator.randint(1, 3)):
        tree = trees.new_tree(is_rooted=generator.random() < 0.5)
        nodes = [tree.seed_node]
        for _ in range(generator.randint(1, len(names))):
            length = generator.choice([None, 0, generator.random(), generator.random() * 1e-9])
            nodes.append(generator.choice(nodes).new_child(edge_length=length))
            if generator.random() < 0.5:
                nodes[-1].annotations.add_new("rate", generator.random())
        for leaf, name in zip(tree.leaf_nodes(), generator.sample(names, len(names)), strict=False):
            leaf.taxon = trees.taxon_namespace.require_taxon(name)
    return trees


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize(
    ("schema", "options"),
    [
        ("newick", {}),
        ("newick", {"annotations_as_nhx": True}),
        ("nexus", {}),
        ("nexus", {"translate_tree_taxa": True}),
    ],
)
def test_random_trees_match_dendropy(tmp_path, seed, schema, options):
    trees = build_random_trees(random.Random(seed))
    text = trees.as_string(schema, preserve_spaces=True, suppress_annotations=False, **options)
    nodes = [node for tree in trees for node in tree]
    columns = load_columns(tmp_path, text, f"tree.{schema}")
    assert columns["label"] == [node.taxon and node.taxon.label for node in nodes]
    assert columns["parent"] == [
        node.parent_node and nodes.index(node.parent_node) for node in nodes
    ]
    assert columns["branch_length"] == [node.edge_length for node in nodes]
    rates = [node.annotations.get_value("rate") for node in nodes]
    assert columns.get("rate", [None] * len(nodes)) == rates


@pytest.mark.parametrize("seed", range(20))
def test_dendropy_reads_exported_nexus(tmp_path, seed):
    expected = build_random_trees(random.Random(seed))[0]
    source = write_file(tmp_path, "in.nwk", expected.as_string("newick", preserve_spaces=True))
    kinswarm.export(source, tmp_path / "out.nex", survivors="deepest")
    actual = dendropy.Tree.get(path=tmp_path / "out.nex", schema="nexus")

    def describe_nodes(tree):
        return [(node.taxon and node.taxon.label, node.edge_length, node.level()) for node in tree]

    assert describe_nodes(actual) == describe_nodes(expected)


def test_compare_finds_all_tree_file_extensions(tmp_path):
    source = write_file(tmp_path, "a.spop", "#format id parents\n1 (none)\n2 1\n3 1\n")
    for name in ("b.nex", "c.nexus", "d.nxs.gz", "e.graphml"):
        kinswarm.export(source, tmp_path / name)
    assert len(kinswarm.compare(tmp_path).runs) == 5
