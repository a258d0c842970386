"""No command writes into another experiment's directory."""

import gzip
import shutil
from contextlib import contextmanager

import pytest
from support.emulated_fleet import SHORT_TRIAL, create_fleet
from support.fuzzing import DATA_DIRECTORY
from support.islands import run_small_archipelago
from support.studies import STUDY, TINY_SETTINGS, sweep
from support.swarms import run_command

import kinswarm
from kinswarm import KinswarmError
from kinswarm.tools.storage.directory_types import detect_experiments

pytestmark = pytest.mark.usefixtures("micropython")

DESCRIPTIONS = {
    "run": "a run",
    "islands": "an islands run",
    "study": "a study",
    "trial": "a trial",
    "collected": "a trial",  # logs without a manifest
    "fleet": "a fleet",
}
MANAGED_SUBDIRECTORIES = {
    "run": ["genomes.parquet", "replaced-run-0123abcd"],
    "islands": ["genomes.parquet", "census.parquet"],
    "study": ["runs", "earlier"],
    "trial": ["logs", "backups"],
    "collected": ["logs"],
    "fleet": ["ports", "boards"],
}
SHORT_ISLANDS = {"islands.generations": 2, "islands.count": 2}
SMALL_STUDY = STUDY | {"replicates": 1}
ABSENT_PORT = "absent-port"  # a name without wildcards is reported per board, and raises nothing


def start_fleet(directory):
    with create_fleet(directory, 1):
        pass


def write_bundle(out, bundle_directory, overwrite):
    kinswarm.bundle(
        "alvik", out=out, folder=bundle_directory, settings=SHORT_TRIAL, overwrite=overwrite
    )


def flash_champion(directory, champion):
    kinswarm.flash(out=directory, champion=champion, ports=ABSENT_PORT)


# The arguments are the output directory, `overwrite`, and a navigation champion.
COMMANDS = {
    "run": lambda out, overwrite, _: kinswarm.run(
        TINY_SETTINGS, out=out, report=False, overwrite=overwrite
    ),
    "islands": lambda out, overwrite, _: run_small_archipelago(
        out, changes=SHORT_ISLANDS, overwrite=overwrite
    ),
    "sweep": lambda out, *_: sweep(SMALL_STUDY, out, workers=1),
    "flash": lambda out, *_: kinswarm.flash(
        "alvik", out=out, ports=ABSENT_PORT, settings=SHORT_TRIAL
    ),
    "flash-champion": lambda out, _, champion: flash_champion(out, champion),
    "collect": lambda out, *_: kinswarm.collect(out, ports=ABSENT_PORT, seconds=0),
    "collect-journals": lambda out, *_: kinswarm.collect(out, ports=ABSENT_PORT, journals=True),
    "fleet": lambda out, *_: start_fleet(out),
    "bundle-out": lambda out, overwrite, _: write_bundle(out, "new-bundle", overwrite),
    "bundle-directory": lambda out, overwrite, _: write_bundle("new-trial", out, overwrite),
    "new": lambda out, *_: kinswarm.new(out),
}
OVERWRITE_COMMANDS = ["run", "islands", "bundle-out", "bundle-directory"]
INVOCATIONS = [(name, False) for name in COMMANDS] + [(name, True) for name in OVERWRITE_COMMANDS]
ACCEPTED_TYPES = {
    ("run", True): ["run", "islands"],
    ("islands", True): ["run", "islands"],
    ("islands", False): ["islands"],
    ("sweep", False): ["study"],
    ("flash", False): ["trial"],
    ("collect", False): ["trial", "collected"],
    ("collect-journals", False): ["trial", "collected"],
    ("fleet", False): ["fleet"],
    ("bundle-out", False): ["trial"],
    ("bundle-out", True): ["trial"],
}


@pytest.fixture(scope="module")
def templates(tmp_path_factory):
    root = tmp_path_factory.mktemp("templates")
    for name, directory_type in [("run", "run"), ("islands", "islands"), ("sweep", "study")]:
        COMMANDS[name](root / directory_type, False, None)
    COMMANDS["flash"](root / "trial", False, None)
    start_fleet(root / "fleet")
    (root / "collected" / "logs").mkdir(parents=True)
    shutil.copy(DATA_DIRECTORY / "robot-format-1" / "ks_3773762B.log", root / "collected" / "logs")
    return root


@pytest.fixture(scope="module")
def champion(tmp_path_factory):
    settings = {"islands.count": 1, "islands.generations": 1, "problem.post_trials": 1}
    settings |= {"optimiser.population": 4, "evolution.lifetime": 5}
    directory = tmp_path_factory.mktemp("champion")
    return kinswarm.islands("navigation", out=directory, settings=settings, report=False).best


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@contextmanager
def expect_rejection(root, message):
    def read_tree():
        return {path: path.is_file() and path.read_bytes() for path in root.rglob("*")}

    expected_tree = read_tree()
    with pytest.raises(KinswarmError, match=message):
        yield
    assert read_tree() == expected_tree


def mix_directories(destination, *sources):
    """Version 0.1.0 wrote a run into a trial's or a study's directory."""
    for source in sources:
        shutil.copytree(source, destination, dirs_exist_ok=True)
    return destination


@pytest.mark.filterwarnings("ignore:.*had already finished")
@pytest.mark.parametrize("directory_type", DESCRIPTIONS)
@pytest.mark.parametrize(("name", "overwrite"), INVOCATIONS)
def test_command_accepts_only_its_own_directory_type(
    tmp_path, templates, champion, name, overwrite, directory_type
):
    directory = shutil.copytree(templates / directory_type, tmp_path / "existing")
    if directory_type not in ACCEPTED_TYPES.get((name, overwrite), []):
        with expect_rejection(
            tmp_path, f"existing (already )?holds {DESCRIPTIONS[directory_type]}"
        ):
            COMMANDS[name](directory, overwrite, champion)
        return
    COMMANDS[name](directory, overwrite, champion)
    expected_description = DESCRIPTIONS[name if name in ("run", "islands") else directory_type]
    assert list(detect_experiments(directory).values()) == [expected_description]


@pytest.mark.parametrize("directory_type", DESCRIPTIONS)
@pytest.mark.parametrize(("name", "overwrite"), INVOCATIONS)
def test_managed_subdirectory_is_rejected(
    tmp_path, templates, champion, name, overwrite, directory_type
):
    directory = shutil.copytree(templates / directory_type, tmp_path / "existing")
    for subdirectory in MANAGED_SUBDIRECTORIES[directory_type]:
        link = tmp_path / f"link-{subdirectory}"
        link.symlink_to(directory / subdirectory)
        for output in (directory / subdirectory, directory / subdirectory / "a" / "b", link / "a"):
            with expect_rejection(
                tmp_path, f"holds {DESCRIPTIONS[directory_type]}, .* {subdirectory}/"
            ):
                COMMANDS[name](output, overwrite, champion)


@pytest.mark.parametrize(
    ("name", "subdirectory"),
    [("flash", "logs"), ("collect", "logs"), ("sweep", "runs"), ("fleet", "boards")],
)
def test_experiment_in_a_subdirectory_is_rejected(tmp_path, templates, name, subdirectory):
    shutil.copytree(templates / "run", tmp_path / "parent" / subdirectory)
    with expect_rejection(tmp_path, f"holds a run in {subdirectory}/"):
        COMMANDS[name](tmp_path / "parent", False, None)


def test_rejected_bundle_creates_no_trial(tmp_path):
    (tmp_path / "main.py").write_text("# the user's program")
    with expect_rejection(tmp_path, "main.py already exists"):
        write_bundle("trial", tmp_path, overwrite=False)


def test_bundle_is_accepted_in_its_own_trial_and_on_an_emulated_board(tmp_path, templates):
    fleet = shutil.copytree(templates / "fleet", tmp_path / "fleet")
    trial = tmp_path / "trial"
    for directory in (trial / "bundle", trial, fleet / "boards" / "robot-00" / "files"):
        write_bundle(trial, directory, overwrite=False)
        assert (directory / "main.py").is_file()


def test_project_directories_and_unmanaged_subdirectories_are_accepted(tmp_path, templates):
    project = kinswarm.new(tmp_path / "project").parent
    (project / "logs").mkdir()
    (project / "logs" / "slurm-1.out").write_text("job output")
    trial = shutil.copytree(templates / "trial", tmp_path / "trial")
    for directory in (project, project / "runs" / "1", project / "logs" / "1", trial / "simulated"):
        kinswarm.run(TINY_SETTINGS, out=directory, report=False)
        assert kinswarm.stats(directory).genomes == 60


@pytest.mark.parametrize(
    "content",
    [b"x\n", gzip.compress(b"job output" * 100)[:-12], gzip.compress(b"")[:10] + b"\xff" * 20],
    ids=["not-gzip", "truncated", "corrupt"],
)
def test_unreadable_file_in_logs_is_not_a_robot_log(tmp_path, content):
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs" / "old.gz").write_bytes(content)
    kinswarm.run(TINY_SETTINGS, out=tmp_path, report=False)
    assert kinswarm.stats(tmp_path).genomes == 60
    assert (tmp_path / "logs" / "old.gz").read_bytes() == content


def test_unreadable_file_does_not_hide_a_robot_log(tmp_path, templates):
    directory = shutil.copytree(templates / "collected", tmp_path / "collected")
    (directory / "logs" / "a.gz").write_bytes(b"x\n")
    with expect_rejection(tmp_path, "holds a trial"):
        kinswarm.run(TINY_SETTINGS, out=directory, report=False)


def test_cli_rejects_run_in_trial_directory(tmp_path, templates):
    trial = shutil.copytree(templates / "trial", tmp_path / "trial")
    process = run_command("run", "--out", trial, "--overwrite")
    assert process.returncode == 1 and process.stderr.startswith(f"Error: {trial} holds a trial.")


@pytest.mark.filterwarnings("ignore:Some genomes have several parents")
@pytest.mark.parametrize("directory_type", ["run", "islands"])
def test_run_mixed_with_trial_opens_as_either(tmp_path, directory_type):
    run, trial = DATA_DIRECTORY / f"{directory_type}-format-1", DATA_DIRECTORY / "trial-format-1"
    mixed = mix_directories(tmp_path / "mixed", run, trial)
    with pytest.warns(UserWarning, match=r"run and a trial.*run\.json"):
        assert kinswarm.load(mixed).table == kinswarm.load(trial).table
    assert kinswarm.load(mixed / "run.json").table == kinswarm.load(run).table
    expected_line = kinswarm.line_of_descent(run).table
    assert kinswarm.line_of_descent(mixed / "run.json").table == expected_line
    assert kinswarm.collect(mixed, ports=ABSENT_PORT, journals=True).genomes == 9
    for name in ("run", "islands"):
        with expect_rejection(tmp_path, "run and a trial"):
            COMMANDS[name](mixed, True, None)


def test_islands_mixed_with_trial_resume(tmp_path, templates):
    mixed = mix_directories(
        tmp_path / "mixed", templates / "islands", DATA_DIRECTORY / "trial-format-1"
    )
    results = run_small_archipelago(
        mixed, changes=SHORT_ISLANDS | {"islands.generations": 3}, report=True
    )
    assert max(results.history["generation"].to_pylist()) == 3
    assert "<title>mixed" in (report := (mixed / "report.html").read_text())
    assert "champion" in report.lower()


def test_run_mixed_with_study_opens_as_either(tmp_path, templates):
    mixed = tmp_path / "mixed"
    study = STUDY | {"replicates": 2}
    sweep(study, mixed, workers=1, keep_runs=True)
    mix_directories(mixed, templates / "run")
    assert sweep(study, mixed, workers=1, keep_runs=True).reused == 4
    assert kinswarm.load(mixed / "run.json").table == kinswarm.load(templates / "run").table
    assert kinswarm.plot(mixed / "run.json", "muller").axes
    assert len(kinswarm.compare(mixed / "runs").groups) == 4
    with pytest.warns(UserWarning, match=r"run and a study.*run\.json"):
        assert kinswarm.plot(mixed, "founder_persistence").axes
