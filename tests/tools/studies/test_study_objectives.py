"""Studies of islands whose objective is the user's own code."""

import sys

import pytest
from support.studies import sweep

import kinswarm
from kinswarm.tools.studies import objectives
from kinswarm.tools.studies.cache_key import compute_cache_key
from kinswarm.tools.studies.island_experiments import ISLAND_EXPERIMENT_TYPE
from kinswarm.tools.studies.objectives import read_sources
from kinswarm.tools.studies.worker import Job

SMALL = {
    "islands": {"count": 2, "generations": 2},
    "optimiser.population": 5,
    "problem.genes": 2,
    "replicates": 1,
}


@pytest.fixture
def write_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(objectives, "_checked_sources", {})
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write_source(name, text):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)

    write_source("aims/__init__.py", "")
    write_source("aims/level.py", "LEVEL = 1")
    write_source("aims/flat.py", "from . import level\ndef score(genes): return level.LEVEL")
    write_source("goal.py", "import numpy\nfrom aims.flat import score")
    yield write_source
    for name in ("aims", "aims.level", "aims.flat", "height"):
        sys.modules.pop(name, None)


def test_read_sources_follows_only_local_imports(write_file):
    write_file("aims/unused.py", "")
    assert read_sources("aims.flat:score").keys() == {"aims", "aims.flat", "aims.level"}
    assert len(read_sources("goal.py:score")) == 4
    assert read_sources("numpy.linalg:norm").keys() == {"numpy.linalg"}
    assert read_sources("math:fsum").keys() <= {"math"} and not read_sources("absent.too:score")


@pytest.mark.parametrize("label", ["goal.py:score", "aims.flat:score"])
def test_worker_runs_edited_objective_and_rejects_stale_job(write_file, label):
    def create_job():
        (condition,) = kinswarm.load_study(SMALL | {"problem.function": label}).conditions
        key = compute_cache_key(
            ISLAND_EXPERIMENT_TYPE.encode_identity(condition.resolved_experiment)
        )
        return Job(key, 2, condition.experiment(2), "compiled", 1, False, condition.get_seed(1))

    stale_job = create_job()
    assert ISLAND_EXPERIMENT_TYPE.run_replicate(stale_job)[0].measures["post_fitness"] == 1
    write_file("aims/level.py", "LEVEL = 22")
    assert ISLAND_EXPERIMENT_TYPE.run_replicate(create_job())[0].measures["post_fitness"] == 22
    with pytest.raises(kinswarm.KinswarmError, match="has changed since the sweep began"):
        ISLAND_EXPERIMENT_TYPE.run_replicate(stale_job)


def test_seeds_are_independent_of_objective_directory(write_file):
    write_file("moved/goal.py", "def score(genes): return 1")
    original, moved = (
        kinswarm.load_study(SMALL | {"problem.function": f"{directory}/goal.py:score"}).conditions[
            0
        ]
        for directory in (".", "moved")
    )
    assert original.get_seed(1) == moved.get_seed(1)


def test_modules_of_same_name_in_two_directories_stay_separate(write_file):
    for level in (1, 22):
        write_file(f"v{level}/goal.py", "from height import LEVEL\ndef score(genes): return LEVEL")
        write_file(f"v{level}/height.py", f"LEVEL = {level}")
    vary = {"problem.function": ["v1/goal.py:score", "v22/goal.py:score"]}
    results = sweep(SMALL, "out", vary=vary, replicates=2, workers=1)
    assert results.table["post_fitness"].to_pylist() == [1, 1, 22, 22]


def test_varied_setting_accepts_scalar_and_list_values(write_file):
    study = SMALL | {"problem.function": "aims.flat:score"}
    results = sweep(study, "out", vary={"problem.lower": [-1, [-2, -3]]}, workers=1)
    assert results.table["problem.lower"].to_pylist() == ["-1", "[-2,-3]"]
    assert results.table["post_fitness"].to_pylist() == [1, 1]
