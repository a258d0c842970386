"""`evolution.founder` on islands, and a directory from version 0.1.0, which ignored it."""

import shutil

import numpy as np
import pytest
from support.islands import (
    load_genomes,
    noisy_sphere,
    read_island_results,
    register_released_objectives,
    run_small_archipelago,
)
from support.paths import TESTS_DIRECTORY

import kinswarm

# Written by version 0.1.0 from RELEASED_SETTINGS, whose founder has an invalid length and range.
RELEASED_DIRECTORY = TESTS_DIRECTORY / "data" / "islands-ignored-founder-0.1.0"
RELEASED_SETTINGS = {
    "seed": 1,
    "problem.function": "island_support:sphere",
    "problem.genes": 2,
    "optimiser.population": 4,
    "islands.count": 2,
    "islands.generations": 3,
    "evolution.founder": [1, 1, 20],
}
OPTIONS = {"workers": 1, "report": False}


def get_initial_genes(results, island):
    frame, genes = load_genomes(results)
    return genes[(frame.depth == 0) & (frame.island == island)]


@pytest.mark.parametrize("optimiser", ["de", "es"])
def test_founder_replaces_one_individual_per_island(optimiser, tmp_path):
    settings = {"optimiser.name": optimiser, "problem.genes": 2, "problem.upper": 100}
    founders = {"evolution.founder": [0.125, 50], "island.1.evolution.founder": [2, 3]}
    seeded = run_small_archipelago(tmp_path / "seeded", noisy_sphere, settings | founders)
    unseeded = run_small_archipelago(tmp_path / "unseeded", noisy_sphere, settings)
    for island, expected in enumerate([[0.125, 50], [2, 3], [0.125, 50]]):
        genes = get_initial_genes(seeded, island)
        assert genes[0].tolist() == expected
        assert np.array_equal(genes[1:], get_initial_genes(unseeded, island)[1:])
    repeated = kinswarm.islands(seeded.out / "settings.toml", out=tmp_path / "repeated", **OPTIONS)
    assert read_island_results(repeated) == read_island_results(seeded)


@pytest.mark.parametrize(("preset", "copy_count"), [("navigation", 1), ("swarms", 5)])
def test_robot_founder_is_rounded_to_fixed_point(preset, copy_count, tmp_path):
    settings = {"islands.count": 1, "islands.generations": 1, "evolution.lifetime": 5}
    settings |= {"swarm.robots": 5, "problem.post_trials": 5, "evolution.founder": [0.1] * 26}
    results = kinswarm.islands(preset, out=tmp_path, settings=settings, **OPTIONS)
    assert (get_initial_genes(results, 0) == 102 / 1024).all(axis=1).sum() == copy_count


@pytest.mark.parametrize(
    ("preset", "founder", "message"),
    [
        ("self-assembly", [1, 1], "has 2 genes, and this problem takes"),
        ("navigation", [0] * 25 + [11], "Gene 25 .* 11, outside .*problem.upper, -10 to 10"),
        ("swarms", [0] * 27, "has 27 genes, and this problem takes 26"),
        ("swarms", [40] * 26, "Gene 0 .* -32 to 32"),
    ],
)
def test_invalid_founder_is_rejected_before_writing(preset, founder, message, tmp_path):
    with pytest.raises(kinswarm.KinswarmError, match=message):
        kinswarm.islands(preset, out=tmp_path / "run", settings={"evolution.founder": founder})
    assert not (tmp_path / "run").exists()


def test_released_settings_file_gives_released_lineage(tmp_path, monkeypatch):
    register_released_objectives(monkeypatch)
    with pytest.warns(UserWarning, match="evolution.founder is ignored"):
        results = kinswarm.islands(RELEASED_DIRECTORY / "settings.toml", out=tmp_path, **OPTIONS)
    released = kinswarm.open_islands(RELEASED_DIRECTORY)
    assert read_island_results(results) == read_island_results(released)
    assert kinswarm.evaluate(released, trials=1) == released.best.post_fitness


@pytest.mark.parametrize("source", [RELEASED_DIRECTORY / "settings.toml", RELEASED_SETTINGS])
def test_released_directory_resumes(source, tmp_path, monkeypatch):
    register_released_objectives(monkeypatch)
    output_directory = shutil.copytree(RELEASED_DIRECTORY, tmp_path / "resumed")
    for generation_count in (5, 8):
        settings = {"islands.generations": generation_count}
        with pytest.warns(UserWarning, match="evolution.founder is ignored"):
            resumed = kinswarm.islands(source, out=output_directory, settings=settings, **OPTIONS)
    settings["evolution.founder"] = []
    expected = kinswarm.islands(
        RELEASED_SETTINGS, out=tmp_path / "new", settings=settings, **OPTIONS
    )
    assert read_island_results(resumed)["genomes"] == read_island_results(expected)["genomes"]
