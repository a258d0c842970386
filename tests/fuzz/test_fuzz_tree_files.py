"""Newick, NEXUS, Avida, GraphML and ALife tables, with invalid cells and corrupt bytes."""

import gzip
import json
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.fuzzing import (
    DATA_DIRECTORY,
    EDGE_CASE_NUMBERS,
    EDGE_CASE_STRINGS,
    SCALARS,
    allow_kinswarm_error,
    corrupted_bytes,
    create_temporary_directory,
    edge_case_values,
    limit_examples,
)

import kinswarm
from kinswarm.tools.formats import id_parser
from kinswarm.tools.formats.annotation_parser import gather_values, split_annotations
from kinswarm.tools.formats.newick_parser import NewickParser, ParseError

NEWICK = b"((a:1,'b''c':2e0)d:1,[note](e:1,f:0.5)g:3)h;\n(1:1,(2:1)3:1)4;\n"
TOKENS = [*(bytes([byte]) for byte in b"(),:;[]'\" \n-1"), b"1e308", b"nan", b"[&orphan]"]
ANNOTATED = b"(a[&extant=true,x={1,2},y='p,q']:1,b:2[&&NHX:fitness=1],c:2[&orphan_depth=2])d;"
ANNOTATION_TOKENS = [
    *TOKENS,
    *b"[& = { } &NHX id= extant= orphan weight_0= origin_time= fitness=".split(),
]
NEXUS = (
    b"#NEXUS\nbegin taxa; title t; taxlabels a 'b c' d; end;\nbegin trees; link taxa = t;\n"
    b"translate 1 a, 2 'b c';\ntree one = [&R] ((1:1,2:2[&rate=1]):1,3:3);\ntree two = (1,2);\nend;"
)
SPOP = (
    b"#format id src src_args parents num_units fitness update_born cells\n"
    b"1 div:ext a b (none) 0 0.5 -1\n2 div:int (none) 1 2 1 5 3,4\n3 div:int (none) 2,1 1 0 9 7\n"
)
GRAPHML = (
    b'<?xml version="1.0" encoding="UTF-8"?><graphml>'
    b'<key id="k" for="node" attr.name="fitness" attr.type="double"><default>1</default></key>'
    b'<graph edgedefault="directed"><node id="0"><data key="k">0.5</data></node><node id="1"/>'
    b'<edge source="0" target="1"/></graph></graphml>'
)
ROWS = [
    {"id": 0, "ancestor_list": "[none]", "fitness": 0.5},
    {"id": 1, "ancestor_list": "[0]", "fitness": 0.25},
    {"id": 2, "ancestor_list": "[0]", "fitness": 1},
    {"id": 3, "ancestor_list": "[2,1]", "fitness": 0},
]
COLUMNS = [
    *("id", "ancestor_list", "ancestor_id", "fitness", "origin_time", "destruction_time", "extant"),
    *("orphan", "depth", "founder", "branch_length", "label", "weight_0", "robot", "note", ""),
]


def to_csv(rows):
    names = list(dict.fromkeys(name for row in rows for name in row))
    lines = [names, *([row.get(name, "") for name in names] for row in rows)]
    return "".join(",".join(f'"{cell}"' for cell in line) + "\n" for line in lines).encode()


def to_json(rows):
    return json.dumps(rows).encode()


@st.composite
def edge_case_tables(draw):
    rows = [dict(row) for row in ROWS]
    scalars = st.sampled_from([*EDGE_CASE_NUMBERS, *EDGE_CASE_STRINGS, float("inf"), "\ud800"])
    for name in draw(st.lists(st.sampled_from(COLUMNS), min_size=1, max_size=3)):
        value = draw(edge_case_values(SCALARS | scalars))
        for row in rows[draw(st.integers(0, 3)) :]:
            row[name] = value
    if draw(st.booleans()):
        return "tree.json", to_json(rows)
    return "tree.csv", to_csv(
        [{key: str(cell).replace("\ud800", "") for key, cell in row.items()} for row in rows]
    )


def generate_named_files(name, contents):
    return st.tuples(st.just(name), contents)


FILES = st.one_of(
    edge_case_tables(),
    edge_case_tables(),
    generate_named_files("tree.nwk", corrupted_bytes(NEWICK, TOKENS)),
    generate_named_files("tree.nwk", corrupted_bytes(ANNOTATED, ANNOTATION_TOKENS)),
    generate_named_files(
        "tree.nex", corrupted_bytes(NEXUS, [*TOKENS, b"=", b" end; ", b" begin trees; ", b" tree "])
    ),
    generate_named_files("tree.spop", corrupted_bytes(SPOP, [*TOKENS, b"(none)", b"#format "])),
    generate_named_files(
        "tree.graphml", corrupted_bytes(GRAPHML, [*TOKENS, b'<node id="a"/>', b'<data key="k"/>'])
    ),
    generate_named_files(
        "tree.csv", corrupted_bytes(to_csv(ROWS).replace(b'","', b'", "'), TOKENS)
    ),
    generate_named_files("tree.csv", corrupted_bytes(to_csv(ROWS), TOKENS)),
    generate_named_files("tree.json", corrupted_bytes(to_json(ROWS), TOKENS)),
    generate_named_files("tree.csv.gz", corrupted_bytes(gzip.compress(to_csv(ROWS), mtime=0))),
    generate_named_files(
        "tree", corrupted_bytes(b"9,1::9,descendsFrom,0::0\n9,1::9,fitnessValue,0.5\n", TOKENS)
    ),
)


@pytest.mark.parametrize(
    ("subjects", "message"),
    [
        ((), "Invalid input."),
        (("tree.csv",), "other.csv has no rows."),
        (("tree.csv",), "tree.csv"),
        (("tree.csv",), "tree.csv has the cell " + "x" * 5000),
        (("tree.csv",), "tree.csv: 'NoneType' object has no attribute 'names'"),
    ],
    ids=["vague", "other-file", "no-cause", "unbounded", "internals"],
)
def test_fuzz_oracle_rejects_uninformative_error(subjects, message):
    with pytest.raises(AssertionError), allow_kinswarm_error(*subjects):
        raise kinswarm.KinswarmError(message)


@limit_examples(150)
@given(corrupted_bytes(NEWICK, TOKENS) | st.lists(st.sampled_from(TOKENS)).map(b"".join))
def test_newick_parser_returns_forest_or_error_offset(text):
    try:
        parsed = NewickParser(text)
        parsed.parse_forest(0)
    except ParseError as error:
        assert 0 <= error.args[0] <= len(text)
    else:
        assert (np.asarray(parsed.parent)[: parsed.node_count] < np.arange(parsed.node_count)).all()
        if not re.search(rb"['\"[#]|//", text):
            trees = sum(bool(tree.strip(bytes(range(33)))) for tree in text.split(b";"))
            assert parsed.node_count == trees + text.count(b"(") + text.count(b",")


@limit_examples(150)
@given(st.lists(st.sampled_from(ANNOTATION_TOKENS)).map(b"".join))
def test_annotation_values_stay_inside_their_comment(content):
    text = b"[&" + content + b"]"
    keys, key_indices, spans = split_annotations(text, np.int32([[0, 2, len(text) - 1]]))
    offsets, data = gather_values(text, spans)
    assert set(key_indices) == set(range(len(keys))) and all(key in content for key in keys)
    for row, (_, start, end) in enumerate(spans):
        assert start == -1 or 2 <= start <= end < len(text)
        expected = b"true" if start == -1 else text[start:end]
        assert data[offsets[row] : offsets[row + 1]].tobytes() == expected


@limit_examples(100)
@given(st.lists(st.text("0123456789[],; '\"e+.-n", max_size=24) | st.integers(0).map(str)))
def test_id_parser_matches_python_int(texts):
    starts = np.cumsum([0, *map(len, texts)])
    ids, _ = id_parser.parse_ids(
        starts, np.frombuffer("".join(texts).encode() or b"\0", np.uint8).copy()
    )
    for text, actual in zip(texts, ids.tolist(), strict=True):
        if text.isdigit() and len(text) <= 30:
            assert actual == (int(text) if int(text) < 2**63 else id_parser.INVALID)
        elif actual >= 0:
            assert float(actual) in map(float, re.findall(r"\d+(?:\.0|e\+\d+)?", text))


@pytest.mark.parametrize(
    ("count", "extensions"), [(250, "csv nwk nex parquet graphml"), (3, "html")]
)
def test_tree_file_round_trips_or_raises(count, extensions):
    @limit_examples(count)
    @given(FILES, st.sampled_from(extensions.split()), st.booleans())
    def check_file(file, extension, collapse):
        with (
            create_temporary_directory() as directory,
            allow_kinswarm_error(directory / file[0], directory / f"out.{extension}"),
        ):
            path, out = directory / file[0], directory / f"out.{extension}"
            path.write_bytes(file[1])
            genomes = kinswarm.stats(path).genomes
            assert len(kinswarm.load(path).table) == genomes
            if extension == "html":
                kinswarm.report(path, out)
                return
            kinswarm.export(path, out, collapse=collapse)
            try:
                exported = kinswarm.stats(out)
            except kinswarm.KinswarmError as error:
                pytest.fail(f"the export does not read back: {error}")
            assert collapse or exported.genomes == genomes
            assert exported.survivors == kinswarm.stats(path).survivors
            with allow_kinswarm_error(path, "--branch-lengths time"):
                kinswarm.export(path, out, branch_lengths="time", overwrite=True)

    check_file()


@pytest.mark.parametrize("extension", ["csv", "nwk", "nex", "parquet", "graphml"])
def test_empty_run_is_measured_and_exported_or_rejected(tmp_path, extension):
    manifest = json.loads((DATA_DIRECTORY / "run-format-1" / "run.json").read_text())
    (tmp_path / "run.json").write_text(json.dumps(manifest | {"finished": False, "genomes": None}))
    (tmp_path / "genomes.parquet").mkdir()
    assert kinswarm.stats(tmp_path).genomes == 0
    with allow_kinswarm_error(tmp_path, "--prune"):
        kinswarm.export(tmp_path, tmp_path / f"out.{extension}", prune=True, collapse=True)
