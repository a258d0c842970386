"""Fuzzes the stored directories: one file is truncated, corrupted, edited or deleted."""

import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import islands
from support.fuzzing import (
    DATA_DIRECTORY,
    allow_kinswarm_error,
    corrupted_bytes,
    create_temporary_directory,
    edge_case_values,
    limit_examples,
)
from support.islands import read_island_results

import kinswarm
from kinswarm.tools.hardware.collect import Collector
from kinswarm.tools.records.trial_directory import read_trial

JSON_FRAGMENTS = [b"9", b"-", b'"', b"[" * 2000, b"null"]


@pytest.fixture(autouse=True)
def register_stored_objective(monkeypatch):
    """The sample's checkpoint names its objective's module `island_support`."""
    islands.register_released_objectives(monkeypatch)


def iterate_json_entries(value):
    keys = value if isinstance(value, dict) else range(len(value)) if type(value) is list else ()
    for key in keys:
        yield value, key
        yield from iterate_json_entries(value[key])


def corrupt_file(directory, draw):
    """Corrupt one file in `directory`, and return its name."""
    files = sorted(
        path for path in directory.rglob("*") if path.is_file() and path.suffix != ".toml"
    )
    path = draw(st.sampled_from(files + [path for path in files if path.suffix == ".json"] * 3))
    operation = draw(
        st.sampled_from(["corrupt", "corrupt", "edit", "edit", "edit", "drop", "delete"])
    )
    if operation == "delete":
        path.unlink()
    elif operation == "corrupt" or path.suffix != ".json":
        path.write_bytes(draw(corrupted_bytes(path.read_bytes(), JSON_FRAGMENTS)))
    else:
        manifest = json.loads(path.read_bytes())
        entries = list(iterate_json_entries(manifest))
        container, key = entries[draw(st.integers(0, len(entries) - 1))]
        container.pop(key) if operation == "drop" else container.__setitem__(
            key, draw(edge_case_values())
        )
        path.write_text(json.dumps(manifest))
    return path.name


def load_rows(directory):
    return kinswarm.load(directory).table.to_pylist()


def check_rows(directory, is_comparable):
    assert load_rows(directory) == load_rows(DATA_DIRECTORY / directory.name) or not is_comparable
    kinswarm.stats(directory)
    kinswarm.export(directory, directory / "out.csv")


def check_report(directory, _):
    kinswarm.report(directory, directory / "out.html")


def check_animation(directory, _):
    kinswarm.animate(directory, directory / "out.gif", frames=1)


def check_island_results(directory, is_comparable):
    actual, expected = (
        kinswarm.open_islands(directory),
        kinswarm.open_islands(DATA_DIRECTORY / directory.name),
    )
    for table in ("history", "post_evaluations", "migrations", "takeover", "diversity"):
        assert getattr(actual, table).equals(getattr(expected, table)) or not is_comparable
    kinswarm.evaluate(directory, trials=1)


def check_resume(directory, _):
    def extend_run(out):
        options = {"workers": 1, "report": False}
        settings = DATA_DIRECTORY / directory.name / "settings.toml"
        longer_settings = {"islands.generations": 12}
        return read_island_results(
            kinswarm.islands(settings, out=out, settings=longer_settings, **options)
        )

    assert extend_run(directory) == extend_run(
        shutil.copytree(DATA_DIRECTORY / directory.name, directory / "intact")
    )


def check_trial(directory, _):
    Collector(directory, read_trial(directory)).get_status([], {}, [])
    kinswarm.stats(directory)
    kinswarm.replay(directory)


def check_bundle(directory, _):
    kinswarm.bundle(out=directory, folder=directory / "bundle")


def test_intact_directory_passes_resume_check(tmp_path):
    directory = shutil.copytree(DATA_DIRECTORY / "islands-format-1", tmp_path / "islands-format-1")
    check_resume(directory, True)
    assert max(kinswarm.open_islands(directory).history["generation"].to_pylist()) == 12


@pytest.mark.parametrize(
    ("sample", "check_directory", "example_count"),
    [
        ("run", check_rows, 30),
        ("run", check_report, 3),
        ("run", check_animation, 5),
        ("islands", check_rows, 20),
        ("islands", check_island_results, 25),
        ("islands", check_report, 2),
        ("islands", check_resume, 10),
        ("trial", check_trial, 25),
        ("trial", check_report, 2),
        ("trial", check_bundle, 5),
    ],
)
def test_corrupt_directory_loads_correctly_or_raises(sample, check_directory, example_count):
    @limit_examples(example_count)
    @given(st.data())
    def check_example(data):
        with create_temporary_directory() as parent:
            name = f"{sample}-format-1"
            corrupt_name = corrupt_file(
                directory := shutil.copytree(DATA_DIRECTORY / name, parent / name), data.draw
            )
            with allow_kinswarm_error(name, corrupt_name, "cannot be played"):
                # An edit of run.json may be valid.
                check_directory(directory, corrupt_name != "run.json")

    check_example()
