"""The swarm presets: the paper's experiments, and one for each registered board."""

import math

from kinswarm.hostsim.config.boards import BOARDS, Chassis
from kinswarm.hostsim.config.schema import (
    Arena,
    Board,
    Evolution,
    Experiment,
    Radio,
    RobotBody,
    Swarm,
)


def _build_board_preset(model: str, chassis: Chassis) -> Experiment:
    """Return an experiment with 20 robots of `model` on a table. Lengths are in millimetres."""
    board = Board(model=model, min_rssi=chassis.min_rssi)
    speed = math.pi * chassis.wheel_diameter * chassis.max_rpm * board.step_ms / 60_000
    robot = RobotBody(
        diameter=chassis.diameter,
        max_speed=round(speed, 1),
        acceleration=round(speed / 2, 1),
        max_turn=round(math.degrees(2 * speed / chassis.track_width), 1),
        steering="differential",
        sensor_range=chassis.sensor_range,
        sensor_angles=chassis.sensor_angles,
    )
    return Experiment(
        swarm=Swarm(robots=20),
        arena=Arena(diameter=1500.0, unit_mm=1.0),
        robot=robot,
        radio=Radio(model="range", range=400.0),
        board=board,
    )


PRESETS = {
    "medea": Experiment(),
    "medea-no-communication": Experiment(radio=Radio(model="none")),
    "medea-full-broadcast": Experiment(evolution=Evolution(pressure=1.0), radio=Radio("full")),
    # These thresholds limit the radio to approximately the range of the paper's sensors.
    "medea-espnow": Experiment(radio=Radio("espnow"), board=Board(min_rssi=-48)),
    "medea-microbit": Experiment(radio=Radio("microbit"), board=Board(min_rssi=-62)),
    **{
        name: _build_board_preset(name, spec.chassis)
        for name, spec in BOARDS.items()
        if spec.chassis
    },
}
