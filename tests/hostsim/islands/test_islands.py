"""Migration, post-evaluation and the lineage of an archipelago."""

import json
import random
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from time import sleep

import numpy as np
import pytest
from support.islands import SMALL, load_genomes, read_island_results, run_small_archipelago, sphere
from support.swarms import build_set_options, run_command
lazy from support.dask_cluster import Cluster

import kinswarm
from kinswarm.hostsim.islands.plan import plan_archipelago
from kinswarm.hostsim.islands.scheduler import Archipelago, ArchipelagoState
from kinswarm.tools.islands import runner
from kinswarm.tools.islands.results import to_columns


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    return run_small_archipelago(tmp_path_factory.mktemp("baseline"))


class RandomDelayExecutor(ThreadPoolExecutor):
    """Completes epochs in a random order."""

    def get_slot_count(self):
        return 4

    def submit(self, function, *arguments):
        return super().submit(lambda: sleep(random.random() / 100) or function(*arguments))


def test_result_is_independent_of_workers_and_completion_order(tmp_path, baseline, monkeypatch):
    def local_objective(genes, seed):  # no worker could import it
        return -float((genes + (seed % 7 - 3)) @ (genes + (seed % 7 - 3)))

    assert read_island_results(
        run_small_archipelago(tmp_path / "two", local_objective, workers=2)
    ) == read_island_results(baseline)
    assert read_island_results(
        run_small_archipelago(tmp_path / "other", seed=2)
    ) != read_island_results(baseline)
    monkeypatch.setattr(
        "kinswarm.tools.api.islands.open_workers", lambda *_: RandomDelayExecutor(4)
    )
    monkeypatch.setattr("kinswarm.hostsim.islands.population_island._MAX_EPOCH_SECONDS", 0)
    monkeypatch.setattr(runner, "_MIN_FLUSH_INTERVAL_SECONDS", 0.05)
    assert read_island_results(
        run_small_archipelago(tmp_path / "random-order")
    ) == read_island_results(baseline)


def test_dask_result_matches_local_result(tmp_path, baseline):
    def local_objective(genes, seed):  # no worker could import it
        return -float((genes + (seed % 7 - 3)) @ (genes + (seed % 7 - 3)))

    with Cluster(tmp_path) as cluster:
        options = {"workers": None, "scheduler": cluster.address}
        with pytest.raises(UserWarning, match="has no workers yet"):
            run_small_archipelago(tmp_path / "idle", local_objective, **options)
        cluster.add_worker()
        cluster.client.wait_for_workers(1)
        with pytest.raises(kinswarm.KinswarmError, match=r"No module named 'support'.* saved"):
            run_small_archipelago(tmp_path / "missing-module", **options)
        results = run_small_archipelago(tmp_path / "run", local_objective, **options)
    assert read_island_results(results) == read_island_results(baseline)


class StallingExecutor(Executor):
    """Never completes an epoch of island 0."""

    def __init__(self):
        self.stalled = Future()

    def submit(self, function, island, *arguments):
        if island.island_index == 0:
            return self.stalled
        return runner.InProcessWorkers().submit(function, island, *arguments)


@pytest.mark.parametrize(
    ("changes", "expected_generations"),
    [
        ({}, [0, 5, 10, 15]),  # each waits only for the one before it
        ({"migration.timing": "free"}, [0, 30, 30, 30]),
        ({"island.0.migration.probability": 0}, [0, 30, 30, 30]),
    ],
)
def test_stalled_island_blocks_only_its_dependents(changes, expected_generations):
    settings = SMALL | {"problem.function": sphere, "problem.genes": 2, "migration.probability": 1}
    archipelago = Archipelago(
        plan_archipelago(kinswarm.load_islands(settings, changes)),
        ArchipelagoState.create_initial(4),
    )
    epochs = archipelago.run_epochs(StallingExecutor(), lambda: 4)
    for _ in range(sum(expected_generations) // 5):
        archipelago.apply_epoch(next(epochs))
    assert [state.generation for state in archipelago.state.islands] == expected_generations


def test_free_timing_produces_consistent_lineage(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "kinswarm.tools.api.islands.open_workers", lambda *_: RandomDelayExecutor(4)
    )
    results = run_small_archipelago(tmp_path, sphere, {"migration.timing": "free"})
    frame, genes = load_genomes(results)
    migrations = to_columns(results.migrations)["id"]
    assert len(migrations) and np.array_equal(genes[migrations], genes[frame.parent[migrations]])
    assert kinswarm.stats(results).survivors == 32


def test_lineage_records_differential_evolution_parents(tmp_path):
    results = run_small_archipelago(
        tmp_path, sphere, {"problem.lower": -1000, "problem.upper": 1000}
    )
    frame, genes = load_genomes(results)
    assert frame.fitness.to_numpy() == pytest.approx(-(genes**2).sum(axis=1), rel=1e-5)
    children = frame[frame.other_parents.notna()]
    donors = np.stack(children.other_parents)
    child, target, (base, plus, minus) = genes[children.id], genes[children.parent], genes[donors.T]
    mutant = base + 0.8 * (plus - minus)
    assert ((child == target) | np.isclose(child, mutant, atol=0.001) | (abs(mutant) > 1000)).all()
    assert (children.fitness.to_numpy() >= frame.fitness[children.parent].to_numpy()).all()
    assert (frame.island.to_numpy()[donors] == children.island.to_numpy()[:, None]).all()
    assert len(children) + len(results.migrations) + 32 == len(frame)
    assert (frame.founder[children.parent].to_numpy() == children.founder.to_numpy()).all()


def test_migration_follows_routes_rate_frequency_and_probability(tmp_path):
    changes = {"islands.generations": 400, "migration.frequency": 2, "migration.rate": 2}
    changes |= {"migration.probability": 0.4, "migration.replacement": "random"}
    results = run_small_archipelago(tmp_path, sphere, changes)
    migrations, frame = results.migrations.to_pandas(), load_genomes(results)[0]
    assert ((migrations.source + 1) % 4 == migrations.island).all() and (
        migrations.generation % 2 == 1
    ).all()
    batches = migrations.assign(fitness=frame.fitness[migrations.id].values).groupby(
        ["generation", "source"]
    )
    assert set(batches.size()) == {2} and len(batches) / (199 * 4) == pytest.approx(0.4, abs=0.05)
    history = results.history.to_pandas().set_index(["generation", "island"])
    best_fitnesses = [history.best[generation - 1, source] for generation, source in batches.groups]
    assert batches.fitness.max().tolist() == pytest.approx(best_fitnesses, rel=1e-6, abs=1e-30)


@pytest.mark.parametrize("replacement", ["random-if-fitter", "worst-if-fitter", "random", "worst"])
def test_replacement_policy_selects_replaced_individual(tmp_path, replacement):
    """Island 1 has a different optimum, so it must score its migrants again."""
    changes = {"islands.count": 2, "islands.generations": 60, "migration.frequency": 1}
    changes |= {"migration.probability": 1, "migration.replacement": replacement}
    changes |= {
        "island.1.problem.function": lambda genes: sphere(genes - 2),
        "islands.edges": [[0, 1]],
    }
    results = run_small_archipelago(tmp_path, sphere, changes)
    (frame, genes), census = (
        load_genomes(results),
        results.read_columns("census", "generation", "island", "id"),
    )
    fitness, parent = frame.fitness.to_numpy(), frame.parent.fillna(-1).to_numpy()
    ranks, gains = [], []
    for row in results.migrations.to_pylist():
        assert fitness[row["id"]] == pytest.approx(sphere(genes[row["id"]] - 2), rel=1e-5)
        before, after = (
            set(census["id"][(census["generation"] == generation) & (census["island"] == 1)])
            for generation in (row["generation"] - 1, row["generation"])
        )
        (replaced_id,) = before - after - {parent[child] for child in after - before}
        ranks.append(sum(fitness[other] < fitness[replaced_id] for other in before))
        gains.append(fitness[row["id"]] > fitness[replaced_id])
    assert (max(ranks) == 0) == replacement.startswith("worst")
    assert all(gains) == (len(gains) < 59) == replacement.endswith("if-fitter")


def test_samples_are_redrawn_and_held_out_trials_are_distinct(tmp_path):
    calls = []
    changes = {"islands.count": 1, "islands.generations": 15}
    run_small_archipelago(
        tmp_path, lambda genes, seed: calls.append(seed) or sphere(genes), changes
    )
    seeds, counts = np.unique(calls, return_counts=True)
    # Three samples score the existing population, then 7, 7 or 1 generations of children.
    assert sorted(counts[counts > 3]) == [2 * 8] * 3 + [8 * 8] * 6
    assert len(seeds) == 9 + 20 + 20


def test_champion_is_selected_by_post_evaluation(tmp_path):
    def high_variance_objective(genes, seed):
        return sphere(genes) + 300 * np.sin(seed * genes[0])

    results = run_small_archipelago(tmp_path, high_variance_objective, {"problem.post_trials": 100})
    evaluations, best = results.post_evaluations.to_pandas(), results.best
    assert (
        best.id
        == evaluations.id[evaluations.post_fitness.idxmax()]
        != evaluations.id[evaluations.fitness.idxmax()]
    )
    assert best.post_fitness == evaluations.post_fitness.max() != best.retest
    assert load_genomes(results)[1][best.id] == pytest.approx(best.genes)
    assert set(evaluations.generation) <= {7, 14, 21, 28, 30}


@pytest.mark.parametrize("policy", ["champions", "perfect-residents", "perfect"])
@pytest.mark.filterwarnings("ignore:problem.post_evaluate is ignored")  # the patch makes it apply
def test_post_evaluate_setting_selects_candidates(tmp_path, policy, monkeypatch):
    monkeypatch.setattr(
        "kinswarm.hostsim.islands.objective.Objective.perfect_score", 0, raising=False
    )
    changes = {"problem.post_evaluate": policy, "islands.count": 1}
    results = run_small_archipelago(tmp_path, lambda genes: min(0, 100 + sphere(genes)), changes)
    frame, evaluated_ids = load_genomes(results)[0], set(to_columns(results.post_evaluations)["id"])
    perfect = set(frame.id[frame.fitness == 0])
    assert (perfect <= evaluated_ids) == (policy == "perfect")
    assert (perfect & set(frame.id[frame.extant]) <= evaluated_ids) == (policy != "champions")


def test_island_overrides_change_optimiser_bounds_and_task(tmp_path):
    changes = {"island.1.optimiser": {"name": "es", "population": 12, "parents": 3}}
    changes |= {"island.2.problem.function": lambda genes: 1000, "island.3.problem.upper": -5}
    results = run_small_archipelago(tmp_path, sphere, changes)
    frame, genes = load_genomes(results)
    assert frame[frame.extant].groupby("island").size().tolist() == [8, 12, 8, 8]
    last = frame[(frame.island == 1) & (frame.birth == 30)]
    assert last.parent.value_counts().tolist() == [4, 4, 4] and last.other_parents.isna().all()
    assert genes[frame.island == 3].max() <= -5
    assert results.champions[2].post_fitness == 1000 and results.best.island in (0, 1)


def test_takeover_and_diversity_match_lineage(baseline):
    frame, genes = load_genomes(baseline)
    living = frame[frame.extant].assign(origin=lambda rows: frame.island[rows.founder].values)
    shares = baseline.takeover.to_pandas().query("generation == 30").set_index(["island", "origin"])
    assert shares.share.to_dict() == (living.groupby(["island", "origin"]).size() / 8).to_dict()
    groups = np.stack([genes[rows.id] for _, rows in living.groupby("island")])
    assert baseline.diversity.to_pylist()[-1] == pytest.approx(
        {
            "generation": 30,
            "founders": living.founder.nunique(),
            "founders_per_island": living.groupby("island").founder.nunique().mean(),
            "within": groups.var(axis=1).mean() ** 0.5,
            "between": groups.mean(axis=1).var(axis=0).mean() ** 0.5,
        },
        rel=1e-4,
    )


@pytest.mark.filterwarnings("ignore:.*parent")
def test_tree_tools_accept_islands_directory(tmp_path, baseline):
    assert (
        kinswarm.stats(baseline.out).survivors
        == kinswarm.stats(kinswarm.load(baseline)).survivors
        == 32
    )
    kinswarm.export(baseline, tmp_path / "all.csv")
    assert kinswarm.stats(tmp_path / "all.csv").genomes == len(kinswarm.load(baseline).table)
    kinswarm.report(baseline, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert all(words in page for words in ("Whose descendants hold", "Migration and", "Muller"))


def test_command_defaults_to_published_experiment(tmp_path):
    short_settings = {"islands.generations": 1, "problem.post_trials": 40}
    process = run_command(
        "islands",
        "--out",
        tmp_path,
        "--no-report",
        "--workers=1",
        *build_set_options(short_settings),
    )
    assert "10, topology ring" in process.stdout and "post-evaluated" in process.stdout
    settings = json.loads((tmp_path / "run.json").read_text())["settings"]
    assert [settings["optimiser"][key] for key in ("population", "f", "cr")] == [30, 0.8, 0.8]
    assert [*settings["migration"].values()][:4] == [1, 50, 0.4, "random-if-fitter"]
    assert len(kinswarm.open_islands(tmp_path).best.genes) == 263


def test_study_varies_island_settings(tmp_path):
    (tmp_path / "goal.py").write_text("def score(genes):\n    return -float(genes @ genes)\n")
    (tmp_path / "study.toml").write_text(
        "replicates = 2\n[islands]\ncount = 3\ngenerations = 12\n[migration]\nfrequency = 3\n"
        '[problem]\nfunction = "goal.py:score"\ngenes = 4\n'
        '[vary]\nislands.topology = ["complete", "none"]\nisland.1.optimiser.f = [0.5]\n'
    )
    study = kinswarm.sweep(tmp_path / "study.toml", out=tmp_path / "out", workers=1, progress=False)
    rows = study.table.to_pylist()
    assert [row["migrations"] > 0 for row in rows] == [True, True, False, False]
    assert "post-evaluation" in (tmp_path / "out" / "report.html").read_text()
    run_command(*rows[1]["command"].split()[1:-1], tmp_path / "alone", "--no-report", "--workers=1")
    assert kinswarm.open_islands(tmp_path / "alone").best.post_fitness == rows[1]["post_fitness"]

    (tmp_path / "goal.py").write_text("def score(genes):\n    return 1\n")
    options = {"out": tmp_path / "out", "workers": 1, "progress": False, "report": False}
    assert kinswarm.sweep(tmp_path / "study.toml", **options).reused == 0


def test_ignored_setting_does_not_change_island_task():
    with pytest.warns(UserWarning, match="light_range is ignored"):
        changes = {"island.1.task.light_range": 10, "island.2.robot.max_speed": 1}
        experiment = kinswarm.load_islands("navigation", changes)
    assert (
        experiment.get_island(0).task
        == experiment.get_island(1).task
        != experiment.get_island(2).task
    )
