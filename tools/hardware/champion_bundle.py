"""Builds the bundle of files that runs one champion as a fixed controller."""

from kinswarm.firmware.controller_sbot import SENSOR_COUNT, Sbot
from kinswarm.hostsim.config.boards import SBOT_DRIVER, SBOT_STEP_MS
from kinswarm.hostsim.config.schema import Experiment
from kinswarm.hostsim.engines.factory import RobotArguments, load_firmware_class
from kinswarm.hostsim.engines.founder import get_founder_weights, to_fixed_point_weight
from kinswarm.hostsim.errors import KinswarmError
from kinswarm.hostsim.firmware_loader.micropython_source import generate_micropython_source
from kinswarm.tools.hardware.bundle import Bundle, pack_firmware
from kinswarm.tools.hardware.driver_config import build_driver_config
from kinswarm.tools.hardware.packer import FILE_PREFIX, pack_bundle


def build_navigator_bundle(experiment: Experiment) -> Bundle:
    """Return the files of a robot whose fixed genome is the founder of `experiment`."""
    settings = build_driver_config(experiment) | {
        "robot": list(RobotArguments.from_experiment(experiment)._replace(capacity=1, swarm=0)),
        "weights": get_founder_weights(experiment),
    }
    lines = [
        *generate_micropython_source(load_firmware_class(experiment)).lines,
        "from .fixed_controller import run_controller, set_wheels",
        f"from .{experiment.board.model} import Body",
        f"settings = {settings!r}",
        "run_controller(settings, Robot(*settings['robot']), Body(settings), set_wheels)",
    ]
    return pack_firmware("\n".join(lines), experiment)


def build_sbot_bundle(genes: tuple[float, ...]) -> Bundle:
    """Return the files of an s-bot. Raises `KinswarmError` if `genes` has the wrong length."""
    if len(genes) != len(Sbot().network.weights):
        raise KinswarmError(f"This champion has {len(genes)} genes, which are not an s-bot's.")
    weights = list(map(to_fixed_point_weight, genes))
    lines = [
        "from ..controller_sbot import Sbot",
        "from .fixed_controller import run_controller, set_wheels_and_gripper",
        f"from {FILE_PREFIX}{SBOT_DRIVER} import Body",
        f"settings = { {'robot': [SENSOR_COUNT], 'step_ms': SBOT_STEP_MS, 'weights': weights}!r}",
        "run_controller(settings, Sbot(), Body(settings), set_wheels_and_gripper)",
    ]
    return pack_bundle("\n".join(lines))
