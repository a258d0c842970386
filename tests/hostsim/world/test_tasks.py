"""The task registry, foraging and phototaxis."""

from itertools import pairwise
from typing import get_args, get_type_hints

import numpy as np
import pytest
from PIL import Image, ImageColor
from support.paths import ROOT
from support.reference_world import (
    cast_at_discs,
    cast_rays,
    compute_clearances,
    get_ray_directions,
    is_in_sight,
    to_readings,
)
from support.swarms import SMALL, build_experiment, simulate_records, take_snapshots

import kinswarm
from kinswarm.hostsim.config.schema import Task
from kinswarm.hostsim.tasks import TASKS, count_inputs
from kinswarm.tools.report.arena_drawing import ITEM_COLOURS

EXAMPLES = ROOT / "examples"
# Both tasks have 25 inputs, so they share one compiled firmware.
TWO_ITEM_TYPES = {"task.name": "foraging", "task.item_values": [1, 0.25], "task.items": 20}
TWO_ITEM_TYPES |= {"robot.sensor_angles": list(range(0, 360, 45)), "task.regrow_steps": 7}
PHOTOTAXIS = {"task.name": "phototaxis", "task.light": [20, -10], "task.light_range": 40}
WALL = {"arena.walls": [[-40, 10, 30, 30]]}


def test_registry_has_spec_for_each_task_name():
    assert set(TASKS) == set(get_args(get_type_hints(Task)["name"]))


@pytest.mark.parametrize(
    ("overrides", "expected"), [({}, 12), (TWO_ITEM_TYPES, 25), (PHOTOTAXIS, 25)]
)
def test_input_count_includes_channels_and_reward(overrides, expected):
    assert count_inputs(build_experiment(overrides)) == expected


@pytest.mark.parametrize("in_place", [False, True])
def test_foraging_matches_brute_force(in_place):
    world = build_experiment(TWO_ITEM_TYPES | WALL | {"task.regrow_in_place": in_place})
    states = take_snapshots(world, 200)
    rewards, collection_steps, ray_mismatches, moved_count = np.zeros(30), {}, 0, 0
    for step, (before, after) in enumerate(pairwise(states)):
        positions, items = before["places"].astype(float), before["items"].astype(float)
        assert compute_clearances(world.arena, items).min() >= 4
        lengths = cast_at_discs(positions, get_ray_directions(world, before), items, 4)
        lengths[..., ~before["is_grown"]] = np.inf
        readings_by_type = [
            to_readings(world.robot, lengths[..., item_type::2].min(axis=-1))
            for item_type in (0, 1)
        ]
        proximity = cast_rays(world, before)[0]
        nearest = np.maximum.reduce([proximity, *readings_by_type])
        expected = np.hstack(
            [proximity, *(item_type * (item_type == nearest) for item_type in readings_by_type)]
        )
        ray_mismatches += np.sum(abs(after["sensors"][:, :24] - expected) > 0.001)
        assert np.array_equal(after["sensors"][:, 24], rewards)

        distances = np.linalg.norm(positions[:, None] - items, axis=-1) + 99 * ~before["is_grown"]
        rewards[:] = 0
        for robot, item in enumerate(distances.argmin(axis=1)):
            if distances[robot, item] < 6.5 and collection_steps.get(item) != step:
                rewards[robot], collection_steps[item] = (1, 0.25)[item % 2], step
        is_collected = [step - collection_steps.get(item, -99) < 7 for item in range(20)]
        assert (~after["is_grown"]).tolist() == is_collected
        moved_count += np.any(after["items"] != before["items"], axis=1).sum()
    assert ray_mismatches < 30 and len(collection_steps) > 10 and (moved_count == 0) == in_place


def test_light_attenuates_and_casts_shadows():
    world = build_experiment(PHOTOTAXIS | WALL)
    mismatch_count = shaded_count = 0
    for before, after in pairwise(take_snapshots(world, 60)):
        positions, light_source = before["places"].astype(float), np.array([[20.0, -10.0]])
        distances = np.linalg.norm(light_source - positions, axis=1, keepdims=True)
        brightness = is_in_sight(world.arena, positions, light_source) / (1 + (distances / 40) ** 2)
        cosines = np.einsum(
            "irc,ic->ir", get_ray_directions(world, before), (light_source - positions) / distances
        )
        expected = np.hstack([brightness * cosines.clip(0), brightness])
        mismatch_count += np.sum(abs(after["sensors"][:, 12:25] - expected) > 0.001)
        shaded_count += np.sum(brightness == 0)
    assert mismatch_count == 0 and shaded_count > 100


def test_fitness_is_mean_reward_despite_noise():
    overrides = PHOTOTAXIS | {"noise.sensors": 0.3, "noise.sensor_gain": 0.2}
    positions = np.array(
        [state["places"] for state in take_snapshots(build_experiment(overrides), 39)]
    )
    brightness = 1 / (1 + ((positions - [20, -10]) ** 2).sum(axis=-1) / 40**2)
    fitness = kinswarm.simulate(settings=SMALL | overrides).to_pandas().fitness[:30]
    assert fitness.to_numpy() == pytest.approx(brightness.mean(axis=0), abs=0.001)


@pytest.mark.parametrize("task", ["foraging", "phototaxis"])
def test_selection_improves_task_beyond_drift(task):
    def measure_final_fitness(pressure):
        overrides = {"evolution.pressure": pressure}
        runs = [
            kinswarm.simulate(EXAMPLES / f"{task}.toml", seed=seed, settings=overrides)
            for seed in (1, 2)
        ]
        return np.mean([run.to_pandas().fitness.tail(1000).mean() for run in runs])

    assert measure_final_fitness(0.7) > 1.5 * measure_final_fitness(0)


@pytest.mark.parametrize("task", [TWO_ITEM_TYPES, PHOTOTAXIS])
def test_task_lineage_is_independent_of_engine_and_threads(task, micropython):
    overrides = task | WALL | {"evolution.generations": 3, "noise.sensors": 0.05}
    expected = simulate_records(overrides)
    for options in ({"engine": "python"}, {"engine": "micropython"}, {"threads": 3}):
        assert np.array_equal(simulate_records(overrides, **options), expected)


def test_light_source_inside_obstacle_is_rejected():
    with pytest.raises(kinswarm.KinswarmError, match="inside an obstacle"):
        kinswarm.simulate(settings=SMALL | PHOTOTAXIS | {"arena.boxes": [[20, -10, 9, 9]]})


def test_animation_draws_item_types_at_their_positions(tmp_path):
    overrides = TWO_ITEM_TYPES | {"swarm.robots": 2, "task.items": 4}
    kinswarm.animate(kinswarm.simulate(settings=SMALL | overrides), tmp_path / "a.gif", frames=2)
    with Image.open(tmp_path / "a.gif") as gif:
        frame = gif.convert("RGB")
    for item, (x, y) in enumerate(
        take_snapshots(build_experiment(overrides), 0)[0]["items"] * 580 / 150
    ):
        assert frame.getpixel((300 + x, 300 - y)) == ImageColor.getrgb(ITEM_COLOURS[item % 2])
