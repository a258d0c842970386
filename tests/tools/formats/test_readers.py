"""Other tools' files, in the dialects that they and their users write."""

import gzip
import json
import re

import dendropy
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.swarms import run_command
from support.trees import get_parents, write_file

import kinswarm
from kinswarm import KinswarmError
from kinswarm.tools.phylogeny.summary import build_extended_rows

PARENTS = {10: [], 11: [], 12: [10], 13: [10], 1000: [12, 11]}
CSV = """id,ancestor_list,destruction_time,fitness
13,[10],inf,0.25
10,[none],1,0.5
1000,"[12,11]",inf,1
11,[none],1,0.75
12,[10],2,0.5
"""
SEMICOLONS = re.sub(r",(?!11)", ";", CSV).replace('"', "")
RECORDS = [
    {
        "id": genome,
        "ancestor_list": PARENTS[genome] or ["none"],
        "destruction_time": end,
        "fitness": score,
    }
    for genome, end, score in [
        (13, "none", 0.25),
        (10, 1, 0.5),
        (1000, "none", 1),
        (11, 1, 0.75),
        (12, 2, 0.5),
    ]
]
EQUIVALENT_FILES = {
    "spreadsheet.csv": "\ufeff" + SEMICOLONS.upper().replace(".", ",").replace("\n", "\r\n;;;\r\n"),
    "titled.CSV": "My tree\n\n" + CSV.replace("ancestor_list", " Ancestor List") + "\n  \n",
    "tabs.txt": SEMICOLONS.replace(";", "\t"),
    "old-mac.csv": CSV.replace("\n", "\r").strip(),
    "packed.csv.gz": gzip.compress(CSV.encode()),
    "quoted.csv": CSV.replace("[10]", "['10']")
    .replace("[none]", "['none']")
    .replace("inf", "None"),
    "floats.csv": CSV.replace("\n13,", "\n13.0,").replace("1000", "1e+03").replace("[none]", "[]"),
    "spaces.csv": CSV.replace("[12,11]", "[ 12 11 ]").replace("[none],", " [NONE] , "),
    "records.json": json.dumps(RECORDS),
    "by-id.json.gz": gzip.compress(
        json.dumps(
            {
                record["id"]: {key: record[key] for key in record if key != "id"}
                for record in RECORDS
            }
        ).encode()
    ),
    "by-column.json": pd.DataFrame(RECORDS).to_json(),
    "lists": json.dumps(pd.DataFrame(RECORDS).to_dict("list")),
}


@pytest.mark.parametrize("name", EQUIVALENT_FILES)
def test_table_dialects_give_same_tree(tmp_path, name):
    baseline, other = (
        write_file(tmp_path, "t.csv", CSV),
        write_file(tmp_path, name, EQUIVALENT_FILES[name]),
    )
    assert get_parents(other) == get_parents(baseline) == PARENTS
    assert kinswarm.stats(other) == kinswarm.stats(baseline)
    assert (kinswarm.stats(other).survivors, kinswarm.stats(other).best_fitness[0]) == (2, 0.75)
    assert kinswarm.load(other).table["fitness"].to_pylist() == [0.5, 0.75, 0.5, 0.25, 1]


@pytest.mark.parametrize("row_index", [1, 70_000, 140_000])
def test_comment_row_in_long_csv_loses_no_row(tmp_path, row_index):
    rows = ["0,[none],0", *(f"{row},[{row // 2}],{row % 7}" for row in range(1, 140_000))]
    rows.insert(row_index, "# a comment")
    text = "\n".join(["id,ancestor_list,fitness", *rows, ""])
    assert len(text) > 2 << 20  # several of Arrow's blocks
    table = kinswarm.load(write_file(tmp_path, "t.csv", text)).table
    assert table["parent"].to_pylist()[1:] == [row // 2 for row in range(1, 140_000)]
    assert table["fitness"].to_pylist() == [row % 7 for row in range(140_000)]
    with pytest.raises(KinswarmError, match="row 140003 gives id 140000 the parent 999999"):
        kinswarm.stats(write_file(tmp_path, "bad.csv", text + "140000,[999999],0\n"))


def test_parquet_accepts_ancestor_list_or_ancestor_id(tmp_path):
    frame = pd.DataFrame({"id": list(PARENTS), "ancestor_list": list(PARENTS.values())})
    frame.to_parquet(tmp_path / "t.pqt")
    compressed_path = write_file(
        tmp_path, "t.parquet.gz", gzip.compress((tmp_path / "t.pqt").read_bytes())
    )
    assert get_parents(tmp_path / "t.pqt") == get_parents(compressed_path) == PARENTS
    pd.DataFrame({"ID": [5, 3, 4], "ancestor_id": [3, 3, 5]}).to_parquet(tmp_path / "t.pqt")
    assert get_parents(tmp_path / "t.pqt") == {3: [], 5: [3], 4: [5]}


@settings(max_examples=60)
@given(st.data(), st.sampled_from([50, 2**63 - 1]))
def test_row_order_does_not_affect_lineage(tmp_path_factory, data, max_id):
    ids = data.draw(st.lists(st.integers(0, max_id), min_size=1, max_size=30, unique=True))
    parents = {
        genome: data.draw(st.lists(st.sampled_from(ids[:index]), max_size=3)) if index else []
        for index, genome in enumerate(ids)
    }
    directory, tables = tmp_path_factory.mktemp("orders"), []
    for order in (ids, data.draw(st.permutations(ids))):
        rows = "".join(f'{genome},"{parents[genome]}",{genome % 7}\n' for genome in order)
        tables.append(
            kinswarm.load(write_file(directory, "t.csv", "id,ancestor_list,trait\n" + rows))
        )
    assert tables[0].table == tables[1].table and get_parents(tables[1]) == parents
    assert all(row["trait"] == row["source_id"] % 7 for row in tables[1].table.to_pylist())
    kinswarm.export(tables[1], directory / "again.csv")
    assert get_parents(directory / "again.csv") == parents


CSV_PREFIX = "id,ancestor_list\n0,[none]\n"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", CSV_PREFIX + "\n \n2,[9]\n", "row 5 gives id 2 the parent 9, which is missing"),
        (
            "t.csv",
            CSV_PREFIX + '2,"[0,900]"\n',
            "row 3 gives id 2 the parent 900, which is missing",
        ),
        (
            "t.csv",
            CSV_PREFIX + "1,[0]\n2,[0]\n2,[1]\n",
            r"id 2 is repeated .* row 4, and \[1\] in row 5",
        ),
        ("t.csv", CSV_PREFIX + '1,[0]\n700,[0]\n700,"[0,1]"\n', "id 700 is repeated"),
        ("t.csv", CSV_PREFIX + "1,[1]\n", r"cycle.*: id 1 in row 3\."),
        (
            "t.csv",
            CSV_PREFIX + '1,"[0,2]"\n2,[1]\n3,[2]\n',
            r"cycle.*: id 1 in row 3, id 2 in row 4\.",
        ),
        ("t.csv", CSV_PREFIX + "1,[0\n", r"row 3 has '\[0' for ancestor_list"),
        ("t.csv", CSV_PREFIX + "1.000,[0]\n", "row 3 has '1.000' for id"),
        ("t.csv", CSV_PREFIX + "1.2E+11,[0]\n", "row 3 has .* for id"),
        ("t.csv", CSV_PREFIX + ",[0]\n", "row 3 has '' for id"),
        ("t.csv", CSV_PREFIX + "1,[0,0]\n", "row 3 has 3 cells"),
        ("t.csv", "title\nid,ancestor_list,fitness\n0,[],good\n", "row 3 .*'good' for fitness"),
        ("t.csv", 'id,ancestor_list,note\n0,[],"open\n1,[0],x\n2,[1],y\n', "quote"),
        ("t.csv", 'id,ancestor_list,a,b\n0,[],"open,1\n1,[0],"x",1\n', "row 2 leaves a quote open"),
        ("t.csv", "id,ancestor_list\n", "no (genomes|rows)"),
        ("t.csv", "id,ID,ancestor_list\n0,1,[]\n", "two columns are named id"),
        ("t.csv", "id,parent\n0,\n", "ancestor_list"),
        ("t.csv", "", "empty"),
        ("t.csv", b"id,ancestor_list,label\n0,[],\xe9\n", "row 2 is not UTF-8"),
        ("t.csv", CSV_PREFIX.encode("utf-16"), "UTF-16"),
        ("t.csv.gz", gzip.compress(CSV.encode())[:-12], "cannot be read"),
        ("t.parquet", b"PAR1 and no more", "cannot be read"),
        ("t.json", '{"0": {"ancestor_list": []}, "0": {"ancestor_list": [0]}}', "id 0 is repeated"),
        ("t.json", '[{"id": 0, "ancestor_list": [7]}]', "entry 1 gives id 0 the parent 7"),
        ("t.json", '[{"id": 0.5, "ancestor_list": []}]', "entry 1 has '0.5' for id"),
        ("t.json", '{"id": [0, 1], "ancestor_list": [[]]}', "differ in length"),
        ("t.json", '{"id": ', "not valid JSON"),
        ("t.nwk", "((a,b),c", "truncated"),
        ("t.nwk", "(a,b));", r"line 1, column 6, '\)' is unexpected"),
        ("t.nwk", "(a,\nb:x);", "line 2, column 2, no length"),
        ("t.nwk", "(a,'b);", "quote is unterminated"),
        ("t.nwk", "(a,b)(c,d);", "is unexpected"),
        ("t.nwk", "#NEXUS\n", "NEXUS"),
        ("t.txt", "9,1::9,descendsFrom,2::5\n", "line 1 has the parent 2::5, .* missing"),
        ("t.txt", "9,1::9,descendsFrom,2::0\n9,1::9,descendsFrom,3::0\n", r"repeated .* line 2"),
        ("t.txt", "9,1::9,descendsFrom,2::0\n9,2::9,descendsFrom,3:", "line 2 is not"),
    ],
)
def test_invalid_file_error_names_location(tmp_path, name, content, message):
    with pytest.raises(KinswarmError, match=f"{name}.*{message}"):
        kinswarm.stats(write_file(tmp_path, name, content))


@pytest.mark.parametrize(
    ("name", "template", "suffix"),
    [
        ("t.json", '[{"id": 0, "ancestor_list": [], "KEY": 1, "KEY": 2}]', "twice."),
        ("t.spop", "#format KEY parents\n", "parents."),
    ],
)
def test_error_quoting_long_content_is_truncated(tmp_path, name, template, suffix):
    path = write_file(tmp_path, name, template.replace("KEY", "x" * 50_000))
    with pytest.raises(KinswarmError, match=f"{name}: .*{suffix}$") as caught:
        kinswarm.stats(path)
    assert len(str(caught.value)) < len(str(path)) + 600


def test_duplicate_row_with_same_parents_warns(tmp_path):
    with pytest.warns(UserWarning, match="last row of each counts"):
        stats = kinswarm.stats(write_file(tmp_path, "t.csv", CSV + "13,[10],3,0.25\n"))
    assert (stats.genomes, stats.survivors) == (5, 1)


def test_conflicting_depth_column_is_renamed(tmp_path):
    path = write_file(tmp_path, "t.csv", "id,ancestor_list,depth\n0,[],5\n1,[0],9\n")
    table = kinswarm.load(path).table
    assert (table["depth"].to_pylist(), table["file_depth"].to_pylist()) == ([0, 1], [5, 9])
    path = write_file(tmp_path, "t.csv", "id,ancestor_list,depth,file_depth\n0,[],5,7\n")
    genome = kinswarm.load(path).table.to_pylist()[0]
    assert (genome["file_file_depth"], genome["file_depth"]) == (5, 7)


def test_million_node_chain_round_trips_through_newick(tmp_path):
    ids = np.random.default_rng(0).permutation(10**6)
    pd.DataFrame({"id": ids, "ancestor_id": np.append(ids[0], ids[:-1])}).to_parquet(
        tmp_path / "t.pqt"
    )
    kinswarm.export(tmp_path / "t.pqt", tmp_path / "t.nwk")
    assert (tmp_path / "t.nwk").read_text().startswith("(" * 999_999 + f"{ids[-1]}:1){ids[-2]}:1)")
    stats = kinswarm.stats(tmp_path / "t.nwk")
    assert (stats.depth, stats.radius, stats.mrca) == (999_999, 500_000, ids[-1])


def test_newick_reader_matches_dendropy(tmp_path):
    text = (
        "[&R] (('it''s: a;b':1.5e-1, under_score [a (note)] : 2)95:0.25,\r\n (,c:3)95:1, é:0)top:7;"
    )
    expected_nodes = dendropy.Tree.get(
        data=text, schema="newick", preserve_underscores=True, suppress_leaf_node_taxa=True
    ).nodes()
    table = kinswarm.load(write_file(tmp_path, "tree.txt", "\ufeff" + text)).table
    assert table["label"].to_pylist() == [node.label for node in expected_nodes]
    assert table["branch_length"].to_pylist() == [node.edge_length for node in expected_nodes]
    assert table["parent"].to_pylist()[1:] == [
        expected_nodes.index(node.parent_node) for node in expected_nodes[1:]
    ]
    assert kinswarm.common_ancestor(tmp_path / "tree.txt", ["it's: a;b", "under_score"]) == 1
    assert kinswarm.stats(write_file(tmp_path, "two.nwk", "(a,b);\n(c,d)")).founders == 2


ROBOROBO = """# LOG DATA
# 400,9::400,descendsFrom,9::0
400,0::0,age,400,energy,1.0,fitnessValue,0.35e+01
400,0::400,descendsFrom,1::0
400,1::400,descendsFrom,0::0
400,2::0,genome,n/a.
400,pop,alive,2
800,0::800,descendsFrom,1::400
800,1::400,genome,n/a.
"""


def test_roborobo_log_warns_about_parents(tmp_path):
    path = write_file(tmp_path, "datalog.txt.gz", gzip.compress(ROBOROBO.encode()))
    with pytest.warns(UserWarning, match="not the selected one"):
        genomes = kinswarm.load(path).to_pandas()
    assert genomes.label.tolist() == ["0::0", "1::0", "2::0", "0::400", "1::400", "0::800"]
    assert genomes.parent.fillna(-1).tolist() == [-1, -1, -1, 1, 0, 4]
    assert (genomes.fitness[0], genomes.label[genomes.extant].tolist()) == (3.5, ["0::800"])
    result = run_command("report", path, "--out", tmp_path / "r.html", check=True)
    assert "not the selected one" in result.stderr
    assert "not the selected one" in (tmp_path / "r.html").read_text()


def test_only_logs_are_merged(small_run, tmp_path):
    with pytest.raises(KinswarmError, match="compare"):
        kinswarm.stats([small_run, write_file(tmp_path, "t.csv", CSV)])
    with pytest.raises(KinswarmError, match="not a log"):
        kinswarm.stats(small_run, swarm="0000002A")
    assert kinswarm.stats(small_run / "run.json") == kinswarm.stats([small_run])


@pytest.mark.parametrize("delimiter", ",;")
def test_trait_columns_are_read_losslessly(tmp_path, delimiter):
    columns = {
        "id": {"0": 0, "1": 1},
        "ancestor_list": {"[]": None, "[0]": None},
        "origin_time": {"0.0": 0.0, "1.0": 1.0},
        "weight_0": {"1.0": 1.0, "0.0": 0.0},
        "fitness": {"0.5": 0.5, "2.5E-3": 0.0025},
        "count": {" -3": -3, "NA": None},
        "mutant": {"TRUE": True, "false": False},
        "genome": {"0011": "0011", "1100": "1100"},
        "digest": {"1" * 23: "1" * 23, "2": "2"},
        "address": {"0x1F": "0x1F", "0x20": "0x20"},
        "answer": {"yes": "yes", "none": "none"},
        "when": {"2024-01-02T03:04:05+02:00": "2024-01-02T03:04:05+02:00", "": None},
    }
    text = "\n".join(map(delimiter.join, [columns, *zip(*columns.values(), strict=True)]))
    path = write_file(tmp_path, "t.csv", text.replace(".", "," if delimiter == ";" else "."))
    table = kinswarm.load(path).table
    for name in list(columns)[2:]:
        assert repr(table[name].to_pylist()) == repr(list(columns[name].values()))


def test_ambiguous_decimal_comma_is_rejected(tmp_path):
    text = 'id,ancestor_list,fitness\n0,[],950\n1,[0],"1,250"\n'
    with pytest.raises(KinswarmError, match=r"row 3 .*'1,250' .* thousands"):
        kinswarm.stats(write_file(tmp_path, "t.csv", text))
    for other in (text + '2,[0],"0,125"\n', re.sub(",(?!250)", ";", text)):
        assert kinswarm.stats(write_file(tmp_path, "t.csv", other)).best_fitness == [950, 1.25]


def test_multiline_cell_is_accepted(tmp_path):
    path = write_file(tmp_path, "t.csv", 'id,ancestor_list,note\n0,[],"a\nb, c, d"\n1,[0],e\n')
    assert kinswarm.load(path).table["note"].to_pylist() == ["a\nb, c, d", "e"]


def test_destruction_time_of_minus_one_means_alive(tmp_path):
    path = write_file(tmp_path, "t.csv", CSV.replace("inf", "-1"))
    assert kinswarm.stats(path) == kinswarm.stats(write_file(tmp_path, "inf.csv", CSV))


def test_newick_labels_accept_double_quotes(tmp_path):
    path = write_file(tmp_path, "t.nwk", """("Homo, sapiens":1,"it's (b)",'"c');""")
    assert kinswarm.load(path).table["label"].to_pylist()[1:] == ["Homo, sapiens", "it's (b)", '"c']


def test_parquet_accepts_string_view_and_binary_columns(tmp_path):
    names = pa.array(["b", "a"], pa.string_view())
    columns = {"id": [1, 0], "ancestor_id": [0, 0], "name": names, "packed": [b"\xff", b""]}
    pq.write_table(pa.table(columns), tmp_path / "t.pqt")
    assert kinswarm.load(tmp_path / "t.pqt").table["name"].to_pylist() == ["a", "b"]
    with pytest.raises(KinswarmError, match="cannot hold one of the columns"):
        kinswarm.export(tmp_path / "t.pqt", tmp_path / "t.csv")
    with pytest.raises(KinswarmError, match="data frame"):
        kinswarm.stats(pd.DataFrame(RECORDS))


def test_collapse_leaves_one_length_column(tmp_path):
    path = write_file(tmp_path, "t.csv", "id,ancestor_list,edge_length\n0,[],\n1,[0],2\n2,[1],3\n")
    assert kinswarm.collapse(path).to_pandas().filter(like="length").values[1].tolist() == [5]


def test_constant_population_defaults_to_deepest_survivors(tmp_path):
    def get_survivor_summary(parents):
        rows = (f"{index},[{parent}]\n" for index, parent in enumerate(parents))
        (tmp_path / "t.csv").write_text("id,ancestor_list\n" + "".join(rows))
        stats = kinswarm.stats(tmp_path / "t.csv")
        return stats.founders_left, dict(build_extended_rows(stats))["Survivors"]

    assert get_survivor_summary(["none"] * 3 + [0, 0, 1] + [3, 3, 4]) == (
        1,
        "3 (the genomes at the last depth, by assumption)",
    )
    assert get_survivor_summary(["none"] * 3 + [0, 0, 1] + [3]) == (
        3,
        "4 (every leaf, by assumption)",
    )


@pytest.mark.parametrize(
    "header", ["id, ancestor_list, label, note", "id,ancestor_list,label,note"]
)
def test_spaces_around_csv_cells_are_removed(tmp_path, header):
    rows = '0, [none], Homo sapiens , 5" disc\n1, [0], " b, c", \n2, "[1, 0]", d,  e \n'
    path = write_file(tmp_path, "t.csv", f"{header}\n{rows}")
    expected = {"label": ["Homo sapiens", " b, c", "d"], "note": ['5" disc', None, "e"]}
    assert get_parents(path) == {0: [], 1: [0], 2: [1, 0]}
    assert kinswarm.load(path).table.select(list(expected)).to_pydict() == expected


def test_spaces_in_unpadded_csv_are_data(tmp_path):
    path = write_file(tmp_path, "t.csv", "id,ancestor_list,label\n0,[none], a \n")
    assert kinswarm.load(path).table["label"].to_pylist() == [" a "]


def test_foreign_orphan_column_survives_export(tmp_path):
    path = write_file(tmp_path, "t.csv", "id,ancestor_list,orphan\n0,[],1\n1,[0],0\n")
    kinswarm.export(path, tmp_path / "out.csv")
    assert kinswarm.load(tmp_path / "out.csv").table["file_orphan"].to_pylist() == [1, 0]
