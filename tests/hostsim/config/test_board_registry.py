"""Each registered board has a preset, drivers and a radio model."""

import pytest
from support.paths import ROOT

import kinswarm
from kinswarm.hostsim.config.boards import BOARDS, DRIVER_MODULES
from kinswarm.hostsim.resolve import resolve_experiment
from kinswarm.radio.hardware import HARDWARE


@pytest.mark.parametrize("module", sorted(DRIVER_MODULES))
def test_driver_module_exists(module):
    assert (ROOT / "firmware" / "boards" / f"{module}.py").is_file()


@pytest.mark.parametrize("name", BOARDS)
def test_board_has_swarm_and_island_presets(name):
    assert kinswarm.load_experiment(name).board.model == name
    assert kinswarm.load_islands(name).common.world.board.model == name


@pytest.mark.parametrize("name", BOARDS)
def test_board_accepts_only_its_own_physical_radio(name):
    radio_model = BOARDS[name].chip.radio_model
    experiment = kinswarm.load_experiment(name, {"radio.model": radio_model})
    assert resolve_experiment(experiment).radio.is_physical
    for other_model in HARDWARE.keys() - {radio_model}:
        with pytest.raises(kinswarm.KinswarmError, match=f"Set radio.model={radio_model}"):
            resolve_experiment(kinswarm.load_experiment(name, {"radio.model": other_model}))
