"""The behaviour that the swarm, islands and study loaders share."""

import pytest

import kinswarm
from kinswarm.hostsim.config.keys import flatten_settings, unflatten_settings
from kinswarm.hostsim.config.loader import parse_experiment
from kinswarm.hostsim.islands.config import parse_islands


def test_flatten_inverts_unflatten():
    values = {
        "seed": 1,
        "radio.loss": 0.5,
        "firmware.parameters.gain": 2,
        "island.3.optimiser.f": 1,
    }
    assert flatten_settings(unflatten_settings(values)) == values


@pytest.mark.parametrize("parse", [parse_experiment, parse_islands])
def test_specified_keys_exclude_preset_values(parse):
    source = {"preset": "alvik", "swarm": {"robots": 20}, "noise": {"motors": 0.1}}
    loaded = parse(source, {"Radio.Loss": "0.5", "board.min_rssi": -45})
    assert loaded.specified_keys == ["noise.motors", "radio.loss"]


@pytest.mark.parametrize(
    "load", [kinswarm.load_experiment, kinswarm.load_islands, kinswarm.load_study]
)
def test_duplicate_key_is_rejected(load):
    with pytest.raises(kinswarm.KinswarmError, match=r"radio\.loss is set twice"):
        load({"radio": {"loss": 0.1}, "Radio.Loss": 0.2})


@pytest.mark.parametrize(
    "load_world",
    [kinswarm.load_experiment, lambda *arguments: kinswarm.load_islands(*arguments).common.world],
    ids=["swarm", "islands"],
)
def test_paths_are_relative_to_their_layer(load_world, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "project").mkdir()
    (path := tmp_path / "project" / "world.toml").write_text(
        'preset = "alvik"\narena.image = "maze.png"'
    )
    assert load_world(path).arena.image == str(path.with_name("maze.png").resolve())
    overridden = load_world(path, {"arena.image": "maze.png"})
    assert overridden.arena.image == str((tmp_path / "maze.png").resolve())
