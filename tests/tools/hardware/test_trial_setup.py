"""Boards can be added to a trial as long as the firmware behaves as it did."""

import json
import shutil

import pytest
from support.package_copy import PackageCopy
from support.paths import TESTS_DIRECTORY

import kinswarm


@pytest.fixture
def released_trial(tmp_path):
    return shutil.copytree(TESTS_DIRECTORY / "data" / "trial-format-1", tmp_path / "trial")


def test_board_joins_trial_of_release(released_trial, tmp_path):
    stored = json.loads((released_trial / "trial.json").read_text())
    kinswarm.bundle(out=released_trial, folder=tmp_path / "files")
    assert stored["swarm"] in (tmp_path / "files" / "main.py").read_text()
    assert stored.items() <= json.loads((released_trial / "trial.json").read_text()).items()


def test_trial_of_release_rejects_other_settings(released_trial, tmp_path):
    with pytest.raises(kinswarm.KinswarmError, match=r"trial with other settings\."):
        kinswarm.bundle(out=released_trial, folder=tmp_path / "files", seed=2)


@pytest.mark.parametrize(
    ("edit", "is_accepted"),
    [
        ("UNUSED = 1", True),
        ("Robot.select = lambda self: 0", False),
        ("Robot.score = lambda self, sensors: 5", False),
        ("Robot.mutate = lambda self, weights: None", False),
        ("FORMAT_VERSION = const(2)", False),
    ],
)
def test_edited_builtin_firmware_is_rejected_only_if_it_behaves_differently(
    released_trial, tmp_path, edit, is_accepted
):
    package = PackageCopy(tmp_path)
    module = "packet" if edit.startswith("FORMAT_VERSION") else "medea"
    package.append_source(f"firmware/{module}.py", f"{edit}\n")
    paths = {"out": str(released_trial), "folder": str(tmp_path / "files")}
    process = package.run_python(f"import kinswarm; kinswarm.bundle(**{paths!r})")
    assert (tmp_path / "files").exists() == is_accepted, process.stderr
    assert ("behaves differently" in process.stderr) != is_accepted
