"""An objective's module state on workers, in a resumed run and in a study."""

import os
import sys
from functools import partial
from importlib import import_module

import numpy as np
import pytest
from support.dask_cluster import Cluster
from support.islands import read_island_results, run_small_archipelago
from support.studies import sweep

from kinswarm import KinswarmError
from kinswarm.tools.studies import objectives

SETTINGS = {"islands.count": 2, "islands.generations": 3, "problem.genes": 2}
STUDY = SETTINGS | {"optimiser.population": 5, "replicates": 2}
CONFIG_SOURCE = """
import threading
OFFSET = 0.0
LAZY_OFFSET = 0.0
LOCAL_OFFSET = 0.0
WEIGHTS = [1.0, 1.0]
LOCK = threading.Lock()
class Options:
    scale = 1.0
"""
OBJECTIVE_SOURCE = """
import functools, os
import numpy as np
import state_config
from state_config import LOCK, WEIGHTS, Options
lazy import state_config as lazy_config
TYPE_CHECKING = False
if TYPE_CHECKING:
    from numpy.typing import NDArray
TARGET = 1.0
LEVEL = float(os.environ.get("STATE_LEVEL", 1))
LARGE_TABLE = np.zeros(200_000)
RNG = np.random.default_rng(0)
CALLS = []

@functools.cache
def get_target():
    return TARGET

def compute_fitness(genes: NDArray, bonus=0.0) -> float:
    from state_config import LOCAL_OFFSET
    with LOCK:
        offset = state_config.OFFSET + lazy_config.LAZY_OFFSET + LOCAL_OFFSET + bonus
    return offset - Options.scale * float((genes - TARGET) ** 2 @ WEIGHTS)

class Objective:
    def __call__(self, genes):
        return compute_fitness(genes)

def create_closure():
    def compute(genes: NDArray):
        return compute_fitness(genes)
    return compute

@functools.singledispatch
def dispatch(genes):
    return compute_fitness(genes)

UFUNC = np.frompyfunc(lambda gene: -((gene - TARGET) ** 2), 1, 1)

def call_dispatch(genes):
    return dispatch(genes)

def call_ufunc(genes):
    return UFUNC(genes).sum()

def read_library_state(genes):
    return np.get_printoptions()["precision"]

def read_cached_target(genes):
    return get_target()

def read_level(genes):
    return LEVEL

def read_large_table(genes):
    return LARGE_TABLE[0]

LAZY_TABLE = None

def read_lazy_table(genes):
    global LAZY_TABLE
    if LAZY_TABLE is None:
        LAZY_TABLE = np.linspace(0, 1, 200_000)
    return genes[0] * LAZY_TABLE[-1]

def draw_noise(genes):
    return RNG.random()

def count_calls(genes):
    CALLS.append(1)
    return len(CALLS)

def log_calls(genes):
    CALLS.append(1)
    return genes[0]
"""


@pytest.fixture
def module(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(objectives, "_checked_sources", {})
    (tmp_path / "state_config.py").write_text(CONFIG_SOURCE)
    (tmp_path / "state_objective.py").write_text(OBJECTIVE_SOURCE)
    yield import_module("state_objective")
    for name in ("state_config", "state_objective"):
        sys.modules.pop(name, None)


def run_and_read_results(output_directory, objective, **options):
    return read_island_results(
        run_small_archipelago(output_directory, objective, SETTINGS, **options)
    )


@pytest.mark.parametrize(
    "create_objective",
    [
        lambda module: module.compute_fitness,
        lambda module: partial(module.compute_fitness, bonus=2.0),
        lambda module: module.Objective(),
        lambda module: module.create_closure(),
        lambda module: module.call_dispatch,
        lambda module: module.call_ufunc,
    ],
    ids=["function", "partial", "callable_object", "closure", "singledispatch", "frompyfunc"],
)
def test_workers_see_state_modified_by_caller(module, tmp_path, create_objective):
    objective, config = create_objective(module), module.state_config
    unmodified = run_and_read_results(tmp_path / "unmodified", objective)
    module.TARGET, config.Options.scale, config.WEIGHTS[1] = 3.0, 2.0, 5.0
    config.OFFSET, config.LAZY_OFFSET, config.LOCAL_OFFSET = 10.0, 100.0, 1000.0
    actual = run_and_read_results(tmp_path / "two", objective, workers=2)
    assert actual == run_and_read_results(tmp_path / "one", objective) != unmodified


def test_probe_rejects_state_that_is_not_sent(module, tmp_path):
    message = r"^\S+ returns 8 instead of 3 on a worker"
    with np.printoptions(precision=3), pytest.raises(KinswarmError, match=message):
        run_and_read_results(tmp_path / "run", module.read_library_state, workers=2)


def test_probe_is_skipped_if_objective_runs_only_on_workers(tmp_path):
    caller_pid = os.getpid()

    def objective(genes):
        return 2 / (os.getpid() != caller_pid)

    assert run_small_archipelago(tmp_path, objective, SETTINGS, workers=2).best.fitness == 2


def test_unseeded_noise_is_accepted_on_workers(tmp_path):
    results = run_small_archipelago(tmp_path, lambda genes: np.random.random(), SETTINGS, workers=2)
    assert 0 < results.best.fitness < 1


def test_workers_run_imported_code_after_file_edit(module, tmp_path):
    edited = OBJECTIVE_SOURCE.replace("TARGET = 1.0", "TARGET = 4.0").replace("** 2", "** 4")
    (tmp_path / "state_objective.py").write_text(edited)
    expected = run_and_read_results(tmp_path / "one", module.compute_fitness)
    assert run_and_read_results(tmp_path / "two", module.compute_fitness, workers=2) == expected


def test_dask_worker_keeps_no_state_between_runs(module, tmp_path):
    with Cluster(tmp_path) as cluster:  # its working directory holds the modules
        cluster.add_worker()
        cluster.client.wait_for_workers(1, timeout=120)
        for index, target in enumerate([3.0, 5.0, 3.0, 1.0]):
            module.TARGET = module.state_config.LOCAL_OFFSET = target
            module.get_target.cache_clear()
            for objective in (module.compute_fitness, module.read_cached_target):
                directory = tmp_path / f"{objective.__name__}{index}"
                options = {"workers": None, "scheduler": cluster.client}
                actual = run_and_read_results(directory / "dask", objective, **options)
                assert actual == run_and_read_results(directory / "local", objective)


def test_large_variable_is_verified_but_not_sent(module, tmp_path):
    assert (
        run_small_archipelago(
            tmp_path / "a", module.read_large_table, SETTINGS, workers=2
        ).best.fitness
        == 0
    )
    module.LARGE_TABLE[1] = 1  # no probe reads this element
    with pytest.raises(KinswarmError, match=r"state_objective\.LARGE_TABLE, which differs"):
        run_and_read_results(tmp_path / "b", module.read_large_table, workers=2)


def test_lazily_loaded_large_variable_works_on_workers(module, tmp_path):
    longer, objective = SETTINGS | {"islands.generations": 5}, module.read_lazy_table
    run_and_read_results(tmp_path / "two", objective, workers=2)
    assert module.LAZY_TABLE is not None
    resumed = run_small_archipelago(tmp_path / "two", objective, longer, workers=2)
    assert resumed.history == run_small_archipelago(tmp_path / "one", objective, longer).history
    module.LAZY_TABLE[-1] = 2
    with pytest.raises(KinswarmError, match=r"instead of .* on a worker"):
        run_and_read_results(tmp_path / "modified", objective, workers=2)


def test_state_modified_by_objective_is_rejected_only_if_it_changes_results(module, tmp_path):
    with pytest.raises(KinswarmError, match=r"modifies state_objective\.RNG"):
        run_and_read_results(tmp_path / "noise", module.draw_noise, workers=2)
    expected = run_and_read_results(tmp_path / "one", module.log_calls)
    assert run_and_read_results(tmp_path / "two", module.log_calls, workers=2) == expected


def test_resume_rejects_changed_state_and_keeps_run(module, tmp_path):
    longer = SETTINGS | {"islands.generations": 7}
    run_and_read_results(tmp_path / "run", module.compute_fitness)
    module.TARGET = 3.0
    with pytest.raises(KinswarmError, match=r"Cannot resume.* module state or data has changed"):
        run_small_archipelago(tmp_path / "run", module.compute_fitness, longer)
    module.TARGET = 1.0
    resumed = run_small_archipelago(tmp_path / "run", module.compute_fitness, longer)
    expected = run_small_archipelago(tmp_path / "uninterrupted", module.compute_fitness, longer)
    assert np.array_equal(resumed.history["best"], expected.history["best"])


def test_study_rejects_state_modified_by_caller(module, tmp_path):
    module.state_config.Options.scale = 2.0
    with pytest.raises(KinswarmError, match=r"state_config\.Options\.scale, which differs"):
        sweep(STUDY | {"problem.function": "state_objective:compute_fitness"}, tmp_path / "study")
    assert sys.modules["state_objective"] is module


def test_study_key_includes_state_computed_at_import(module, tmp_path, monkeypatch):
    study = STUDY | {"problem.function": f"{module.__file__}:read_level"}
    for level, expected_reused in ((2, 0), (2, 2), (5, 0)):
        monkeypatch.setenv("STATE_LEVEL", str(level))
        results = sweep(study, tmp_path / "study", workers=1)
        assert results.table["post_fitness"].to_pylist() == [level, level]
        assert results.reused == expected_reused


def test_study_runs_on_one_worker_share_no_state(module, tmp_path):
    study = STUDY | {"problem.function": "state_objective:count_calls"}
    first, second = sweep(study, tmp_path / "study", workers=1).table["final_best_fitness"]
    assert first == second and first.as_py() > 0


def assert_study_matches_islands(directory, source):
    """Run the function `score` of `source` in a study, and again on one and on two workers."""
    (directory / "goal.py").write_text(source)
    label = f"{directory / 'goal.py'}:score"
    study = STUDY | {"problem.function": label}
    results = sweep(study, directory / "study", workers=1)
    assert results.computed == 2 and not results.failures
    assert sweep(study, directory / "study", workers=1).reused == 2
    assert run_and_read_results(directory / "two", label, workers=2) == run_and_read_results(
        directory / "one", label
    )


@pytest.mark.parametrize(
    "source",
    [
        "from scipy import stats\nPRIOR = stats.norm(1, 2)\n"
        "def score(genes): return PRIOR.logpdf(genes).sum()",
        "from numpy.random import normal, seed as set_seed\n"
        "def score(genes, seed): set_seed(seed); return genes[0] + normal()",
        "from random import gauss, seed as set_seed\n"
        "def score(genes, seed): set_seed(seed); return genes[0] + gauss()",
    ],
    ids=["frozen_distribution", "numpy_random", "random"],
)
def test_objective_may_refer_to_global_random_generator(tmp_path, source):
    assert_study_matches_islands(tmp_path, source)


def test_objective_may_have_import_dependent_values_that_leave_scores_equal(tmp_path):
    source = """
import logging, os, time
import numpy as np
BUFFER, START, PID = np.empty(2), time.monotonic(), os.getpid()
def score(genes):
    logging.debug("%s %s", PID, time.monotonic() - START)
    np.subtract(genes, 1, out=BUFFER)
    return -float(BUFFER @ BUFFER)
"""
    assert_study_matches_islands(tmp_path, source)


def test_study_fails_run_whose_worker_scores_differently(tmp_path):
    (tmp_path / "goal.py").write_text(
        f"import os\ndef score(genes): return os.getpid() == {os.getpid()}"
    )
    study = STUDY | {"problem.function": f"{tmp_path / 'goal.py'}:score"}
    with pytest.warns(UserWarning, match="differs on this worker"):
        assert len(sweep(study, tmp_path / "study", workers=1).failures) == 2
