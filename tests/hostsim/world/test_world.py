"""Sensing, motion and initial placement, compared with the brute-force oracle."""

import numpy as np
import pytest
from scipy import stats
from scipy.spatial import KDTree
from support.paths import ROOT
from support.reference_world import cast_rays, compute_clearances, move_robots
from support.swarms import build_experiment

from kinswarm.hostsim.simulation import open_simulation
from kinswarm.tools.records.decoder import decode_life_columns

WORLDS = [
    {"swarm.robots": 60, "arena.diameter": 400},
    {"swarm.robots": 60, "arena.diameter": 60, "robot.steering": "differential"},
    {"swarm.robots": 2, "arena.diameter": 18},
    {"swarm.robots": 40, "robot.sensor_range": 200, "robot.max_turn": 90},
    {"swarm.robots": 50, "robot.sensor_range": 1, "robot.max_speed": 5, "robot.acceleration": 9},
    {"arena.width": 120, "arena.height": 40, "robot.sensor_ranges": [40, 3, 0.1, 12] * 3},
    {
        "arena.walls": [[-80, -20, 10, 35], [10, 35, 40, -10]],
        "arena.wall_thickness": 0.5,
        "arena.boxes": [[-10, -35, 40, 15]],
        "arena.pillars": [[45, 30, 25], [0, -5, 1]],
        "noise.motors": 0.2,
    },
    {
        "arena.image": ROOT / "examples" / "maze.png",
        "arena.width": 200,
        "swarm.robots": 12,
    },
]


def iterate_steps(world, count):
    with open_simulation(world) as simulation:
        before = simulation.swarm.take_snapshot()
        for _ in range(count):
            simulation.swarm.advance(1)
            after = simulation.swarm.take_snapshot()
            yield before, after
            before = after


@pytest.mark.parametrize("overrides", WORLDS)
def test_step_matches_brute_force_world(overrides):
    world = build_experiment(overrides)
    ray_mismatches = move_mismatches = hit_count = stopped_count = 0
    for before, after in iterate_steps(world, 150):
        readings, _ = cast_rays(world, before)
        ray_mismatches += np.sum(
            np.abs(after["sensors"][:, : readings.shape[1]] - readings) > 0.001
        )
        hit_count += np.count_nonzero(readings)
        positions, headings, speeds = move_robots(world, before, after["wheels"])
        assert np.abs(np.sin((after["headings"] - headings) / 2)).max() < 1e-6
        errors = np.abs(after["places"] - positions).max(axis=1) + np.abs(after["speeds"] - speeds)
        move_mismatches += np.sum(errors > 1e-3)
        stopped_count += np.sum(speeds == 0)
    # Single precision may round a tangential contact either way.
    assert ray_mismatches <= hit_count / 2000 and hit_count > 100
    assert move_mismatches <= stopped_count / 1000 and stopped_count > 10


@pytest.mark.parametrize(
    "overrides",
    [
        *WORLDS,
        {"swarm.robots": 4900, "arena.diameter": 500},
        {"swarm.robots": 20_000, "arena.diameter": 100_000, "robot.diameter": 400},
    ],
)
def test_robots_never_overlap_or_leave_arena(overrides):
    world = build_experiment(overrides)
    for _, state in iterate_steps(world, 500 if world.swarm.robots < 100 else 30):
        positions = state["places"].astype(float)
        assert KDTree(positions).query(positions, k=2)[0][:, 1].min() >= world.robot.diameter
        assert compute_clearances(world.arena, positions).min() >= world.robot.diameter / 2


def test_more_than_sixteen_rays_sense_and_link():
    world = build_experiment({"robot.sensor_angles": range(0, 360, 15), "evolution.lifetime": 20})
    received = np.eye(30, dtype=bool)
    with open_simulation(world, "python") as simulation:
        for _ in range(20):
            readings, hits = cast_rays(world, simulation.swarm.take_snapshot())
            received |= (hits[None] == np.arange(30)[:, None, None]).any(axis=-1)
            simulation.swarm.advance(1)
            assert (
                np.abs(simulation.swarm.take_snapshot()["sensors"][:, :24] - readings).max() < 0.001
            )
        assert np.array_equal(
            decode_life_columns(simulation.fleet.records)["listed"], received.sum(axis=1)
        )


def test_initial_poses_are_uniform():
    ((start, _),) = iterate_steps(
        build_experiment({"swarm.robots": 5000, "arena.diameter": 20_005}), 1
    )
    x, y = start["places"].T
    for fraction in (
        (x**2 + y**2) / 10_000**2,
        np.arctan2(y, x) / (2 * np.pi) + 0.5,
        start["headings"] / (2 * np.pi),
    ):
        assert stats.kstest(fraction, "uniform").pvalue > 1e-3
