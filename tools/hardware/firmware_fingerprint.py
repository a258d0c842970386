"""Identifies the built-in firmware by its outputs, which a refactoring does not change."""

from array import array
from functools import cache

from kinswarm.firmware.medea import Robot
from kinswarm.hostsim.digest import compute_digest

# These inputs are part of trial.json's format: stored fingerprints were computed from them.
_SENSOR_COUNT, _ROBOT_COUNT, _STEP_COUNT = 3, 4, 12
_ROBOT_ARGUMENTS = (_SENSOR_COUNT, 3, 77, 3, 700, 2048)


@cache
def compute_firmware_fingerprint() -> str:
    """Return a digest of the wheel speeds, packets and records of a small fixed swarm.

    It changes with the wire formats, and with the results of `Robot`'s controller, fitness,
    selection and mutation. It does not cover the optional layers or the board drivers.
    """
    robots = [Robot(*_ROBOT_ARGUMENTS) for _ in range(_ROBOT_COUNT)]
    outputs = []
    for robot_id, robot in enumerate(robots):
        robot.start(b"fingerprint", robot_id, 1)
    for step in range(_STEP_COUNT):
        sensors = array("h", [(97 * step + 61 * index) % 400 for index in range(_SENSOR_COUNT)])
        for robot in robots:
            robot.drive(sensors)
            is_due = robot.assess(sensors)
            packet = bytes(robot.broadcast())
            outputs += [f"{robot.left} {robot.right}".encode(), packet]
            for receiver in robots:
                receiver.receive(packet)
            if is_due:
                robot.retire()
                outputs.append(bytes(robot.record))
                robot.reproduce()
    return compute_digest(*outputs)
