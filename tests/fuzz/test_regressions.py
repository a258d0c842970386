"""Minimal reproductions of the defects that fuzzing found."""

import json
import shutil

import pytest
from support.fuzzing import DATA_DIRECTORY
from support.islands import noisy_sphere
from support.logged_swarm import encode_line

import kinswarm
from kinswarm import KinswarmError
from kinswarm.tools.records.log_sources import read_packets
from kinswarm.tools.studies.journal import Journal

RECORDS = list(read_packets([DATA_DIRECTORY / "robot-format-1" / "ks_3773762B.log"]))
TRACE = list(read_packets([DATA_DIRECTORY / "robot-format-1" / "ks_3773762B_trace.log"]))


def copy_sample(sample, tmp_path):
    return shutil.copytree(DATA_DIRECTORY / f"{sample}-format-1", tmp_path / sample)


def write_log(packets, tmp_path):
    (tmp_path / "log").write_bytes(b"".join(map(encode_line, packets)))
    return tmp_path / "log"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"arena.image": 3}, "must be a file's name"),
        ({"arena.image": "a\0"}, "No file can have"),
        ({"experiment": "x" * 300}, "No file can have"),
        ({"radio.model": "\udce9"}, "must be UTF-8"),
        ({"arena.bitmap": "\udce9"}, "must be UTF-8"),
        ({"replicates": "\udce9"}, "UTF-8"),
        ({"vary.firmware.file": [1]}, "must be a file's name"),
    ],
)
def test_invalid_settings_are_rejected(settings, message):
    with pytest.raises(KinswarmError, match=message):
        kinswarm.load_study("medea", settings)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"id,ancestor_list\n0,[none]\n# caf\xe9\n", "not UTF-8"),
        ("a.nwk", b"(a:1,(b:1e308)c:1e308);", "node 3 has a branch longer"),
    ],
)
def test_invalid_tree_files_are_rejected(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(KinswarmError, match=message):
        kinswarm.stats(tmp_path / name)


def test_empty_settings_file_is_rejected(tmp_path):
    (tmp_path / "a.toml").touch()
    with pytest.raises(KinswarmError, match="is empty"):
        kinswarm.load_experiment(tmp_path / "a.toml")


def test_infinite_fitness_gives_null_sf_r(tmp_path):
    (tmp_path / "a.csv").write_text("id,ancestor_list,fitness\n0,[none],inf\n1,[0],1\n")
    assert kinswarm.stats(tmp_path / "a.csv").sf_r is None


def test_record_with_fitness_above_one_is_skipped(tmp_path):
    invalid = RECORDS[-1][:41] + b"\1\x80" + RECORDS[-1][43:]
    expected = kinswarm.load(write_log(RECORDS[:-1], tmp_path)).table
    assert kinswarm.load(write_log([*RECORDS[:-1], invalid], tmp_path)).table.equals(expected)


@pytest.mark.parametrize(
    ("valid", "invalid"),
    [(b" 500,", b" 900000,"), (b" 1024]", b" 99999999]"), (b" 4,", b" 0,"), (b" 9303", b" -9303")],
)
def test_trace_with_invalid_parameters_is_rejected(tmp_path, valid, invalid):
    with pytest.raises(KinswarmError, match="cannot be replayed"):
        kinswarm.replay(write_log([TRACE[0].replace(valid, invalid), *TRACE[1:]], tmp_path))


def test_empty_event_ends_replay_and_unknown_event_is_rejected(tmp_path):
    (truncated,) = kinswarm.replay(write_log([*TRACE[:4], TRACE[4][:15], *TRACE[5:]], tmp_path))
    assert (truncated.steps, truncated.is_whole) == (1, False)
    with pytest.raises(KinswarmError, match="kind 9"):
        kinswarm.replay(write_log([TRACE[0], TRACE[1][:15] + b"\x09"], tmp_path))


@pytest.mark.parametrize("content", [b"[" * 100_000, b'"\xff"}'])
@pytest.mark.parametrize(
    ("sample", "name", "call"),
    [
        ("run", "run.json", kinswarm.load),
        ("trial", "trial.json", kinswarm.load),
        ("islands", "champions.json", kinswarm.evaluate),
        ("study", "study.json", lambda directory: kinswarm.sweep("medea", out=directory)),
    ],
)
def test_corrupt_manifest_is_rejected(tmp_path, sample, name, call, content):
    directory = copy_sample(sample, tmp_path)
    (directory / name).write_bytes(b'{"champions":' + content)
    with pytest.raises(KinswarmError, match=f"{name} is damaged"):
        call(directory)


@pytest.mark.parametrize("change", [{"islands": {}}, {"islands": {"count": 0}}, {"firmware": 1}])
def test_invalid_manifest_settings_are_rejected(tmp_path, change):
    path = copy_sample("islands", tmp_path) / "run.json"
    manifest = json.loads(path.read_text())
    path.write_text(json.dumps(manifest | {"settings": manifest["settings"] | change}))
    with pytest.raises(KinswarmError, match="damaged settings"):
        kinswarm.open_islands(path.parent)


def test_corrupt_parquet_header_is_never_misread(tmp_path):
    directory = copy_sample("run", tmp_path)
    (part,) = directory.glob("genomes.parquet/*")
    content, expected = part.read_bytes(), kinswarm.load(directory).table
    name = content.index(b"weight_0")
    rejected_count = 0
    for offset, bit in [
        *((offset, 2) for offset in range(100)),
        (name, 2),
        (name, 128),
        (name + 7, 1),
    ]:
        part.write_bytes(content[:offset] + bytes([content[offset] ^ bit]) + content[offset + 1 :])
        try:
            assert kinswarm.load(directory).table.equals(expected)
        except KinswarmError:
            rejected_count += 1
    assert rejected_count > 50


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("census.parquet/part-00000000.parquet", None, "copied completely"),
        ("checkpoint.bin", b"KSIC\1\0\0\0\0", "is damaged"),
    ],
)
def test_islands_reject_resuming_corrupt_directory(tmp_path, monkeypatch, name, content, message):
    monkeypatch.setattr(noisy_sphere, "__module__", "island_support")  # as the sample stores it
    directory = copy_sample("islands", tmp_path)
    (directory / name).write_bytes(content) if content else (directory / name).unlink()
    with pytest.raises(KinswarmError, match=message):
        kinswarm.islands(
            directory / "settings.toml", out=directory, objective=noisy_sphere, workers=1
        )


def test_missing_census_is_rejected(tmp_path):
    shutil.rmtree((directory := copy_sample("islands", tmp_path)) / "census.parquet")
    with pytest.raises(KinswarmError, match="copied completely"):
        kinswarm.stats(directory)


def test_corrupt_study_journal_entry_is_skipped(tmp_path):
    content = (DATA_DIRECTORY / "study-format-1" / "journal.jsonl").read_bytes()
    key = json.loads(content.splitlines()[0])["key"]
    (tmp_path / "journal").write_bytes(content.replace(b'"genomes":18', b'"genomes":19', 1))
    assert len(list(Journal(tmp_path / "journal", [key], 2).read_results(key))) == 1


def test_plot_accepts_full_float32_fitness_range(tmp_path):
    (tmp_path / "a.csv").write_text("id,ancestor_list,fitness\n0,[none],3e38\n1,[0],-3e38\n")
    assert kinswarm.plot(tmp_path / "a.csv", "fitness-tree").axes
