"""The navigation task, and swarms as islands."""

import numpy as np
import pytest
from support.islands import load_genomes, read_island_results

import kinswarm
from kinswarm.hostsim.islands.plan import plan_archipelago
from kinswarm.hostsim.resolve import resolve_experiment
from kinswarm.hostsim.simulation import open_simulation

WORLD = {"swarm.robots": 20, "arena.diameter": 150, "evolution.lifetime": 30}
SHORT = WORLD | {"islands.count": 3, "islands.generations": 12, "migration.frequency": 3}
SHORT |= {"problem.post_trials": 20}


def run_swarm_islands(out, changes=None, **options):
    options = {"seed": 1, "workers": 1, "report": False} | options
    return kinswarm.islands("swarms", out=out, settings=SHORT | (changes or {}), **options)


def test_navigation_score_is_mean_fitness_of_clones():
    (island, *_) = plan_archipelago(kinswarm.load_islands("navigation", WORLD)).islands
    genomes = island.space.draw_genomes(3, 5)
    genomes[0] = [0] * 12 + [10] + [0] * 12 + [10]
    scores = island.task.compute_scores(genomes, 200, 1)
    for genes, score in zip(genomes, scores, strict=True):
        clones = WORLD | {"evolution.founder": genes, "evolution.generations": 1}
        fitnesses = [
            kinswarm.simulate(seed=seed, settings=clones).tree().fitness for seed in range(10)
        ]
        assert score == pytest.approx(np.mean(fitnesses), abs=0.06)
    assert scores[0] > 0.2  # straight ahead at full speed, until a collision
    assert island.task.compute_scores(genomes[::-1], 200, 1).tolist() == scores[::-1].tolist()


def test_swarm_migrants_share_one_lineage(tmp_path):
    """Without mutation, every genome must equal the parent that the lineage names."""
    results = run_swarm_islands(tmp_path, {"evolution.sigma": 0})
    frame, genes = load_genomes(results)
    children = frame[frame.depth > 0]
    assert len(frame) == 3 * 20 * 12
    assert np.array_equal(genes[children.id], genes[children.parent])
    assert np.array_equal(genes, genes[frame.founder]) and len(np.unique(genes, axis=0)) == 60
    migrations = results.migrations.to_pandas()
    assert (
        set(migrations.generation) == {4, 7, 10}
        and ((migrations.source + 1) % 3 == migrations.island).all()
    )
    assert (results.takeover.to_pandas().eval("island != origin")).any()
    assert (frame.extant == (frame.birth == 11)).all()


def test_swarm_result_is_independent_of_workers_engine_and_resume(tmp_path):
    short_settings = {"islands.generations": 6, "islands.count": 2}
    expected = read_island_results(run_swarm_islands(tmp_path / "one", short_settings))
    assert (
        read_island_results(run_swarm_islands(tmp_path / "two", short_settings, workers=2))
        == expected
    )
    assert (
        read_island_results(run_swarm_islands(tmp_path / "python", short_settings, engine="python"))
        == expected
    )
    run_swarm_islands(tmp_path / "resumed", short_settings | {"islands.generations": 3})
    assert (
        read_island_results(run_swarm_islands(tmp_path / "resumed", short_settings))["genomes"]
        == expected["genomes"]
    )


def test_restored_swarm_continues_from_same_poses():
    world = resolve_experiment(kinswarm.load_experiment(WORLD, {"evolution.founder": [1] * 26}))
    other = resolve_experiment(kinswarm.load_experiment(world, {"seed": world.seed + 1}))
    with open_simulation(world) as first, open_simulation(other) as second:
        first.swarm.advance(11)
        second.swarm.restore_poses(first.swarm.take_snapshot())
        for simulation in (first, second):
            simulation.swarm.advance(10)
        assert np.array_equal(
            first.swarm.take_snapshot()["places"], second.swarm.take_snapshot()["places"]
        )


def test_population_and_swarm_exchange_genomes(tmp_path):
    changes = {"islands.count": 2, "island.0.optimiser.name": "de", "problem.trials": 20}
    results = run_swarm_islands(tmp_path, changes | {"optimiser.population": 6})
    assert set(results.migrations["island"].to_pylist()) == {0, 1}
    assert kinswarm.stats(results).survivors == 26


def test_best_champion_comes_from_island_with_common_task(tmp_path):
    """Island 0's robots stand still. Post-evaluation uses neither its radio nor its mutation."""
    changes = {"islands.count": 2, "islands.generations": 1, "evolution.founder": [0] * 26}
    changes |= {"island.1": {"evolution.founder": [], "evolution.sigma": 1, "radio.loss": 0.5}}
    assert run_swarm_islands(tmp_path / "same", changes).best.island == 1
    assert (
        run_swarm_islands(tmp_path / "other", changes | {"island.1.noise.motors": 0.1}).best.island
        == 0
    )


def test_swarm_champion_can_be_evaluated_on_one_robot(tmp_path):
    results = run_swarm_islands(tmp_path, {"islands.generations": 1})
    assert 0 < kinswarm.evaluate(results, trials=3, settings={"swarm.robots": 1}) <= 1
