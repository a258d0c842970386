"""Drives one compiled robot with boundary values, which a short run never reaches."""

import random
from array import array
from types import SimpleNamespace

from kinswarm.firmware import packet
from kinswarm.firmware.buffers import write_uint
from kinswarm.firmware.fixed import FITNESS_ONE, SENSOR_ONE, WEIGHT_LIMIT
from kinswarm.hostsim.config.schema import Experiment
from kinswarm.hostsim.engines.compiled import create_compiled_robot
from kinswarm.hostsim.engines.factory import (
    RobotArguments,
    load_firmware_class,
    translate_firmware_errors,
)

_LIFE_COUNT = 3
_MAX_STEPS = 20_000
_MAX_SENDERS = 2000


def run_boundary_test(experiment: Experiment) -> None:
    """Run complete lives with saturated weights and sensors, and with empty and full lists.

    Raises `FirmwareError` if the firmware fails.
    """
    firmware, arguments = (
        load_firmware_class(experiment),
        RobotArguments.from_experiment(experiment),
    )
    prototype = firmware(*arguments)
    rng = random.Random(0)

    def draw_extremes(size: int, low: int, high: int, high_probability: float) -> array[int]:
        return array("h", [high if rng.random() < high_probability else low for _ in range(size)])

    for weights_high, sensors_high in ((1, 1), (0, 1), (1, 0), (0, 0), (0.5, 0.5)):
        robot, clock = (
            create_compiled_robot(prototype, arguments.sensors, arguments),
            SimpleNamespace(steps=0),
        )
        with translate_firmware_errors(firmware, clock):
            robot.start(b"extremes", 0, 0)
            gene_count = len(prototype.controller.weights)
            robot.adopt(draw_extremes(gene_count, -WEIGHT_LIMIT, WEIGHT_LIMIT, weights_high))
            life_index = 0
            readings = [
                draw_extremes(arguments.sensors, 0, SENSOR_ONE, sensors_high) for _ in range(16)
            ]
            while life_index < _LIFE_COUNT and clock.steps < _MAX_STEPS:
                sensors = rng.choice(readings)
                robot.drive(sensors)
                is_due = robot.assess(sensors)
                genome_packet = robot.broadcast()
                if is_due:
                    # Life 0 receives the best fitness, life 1 the worst, and life 2 no packet.
                    genome_packet[0] = packet.MAGIC
                    write_uint(genome_packet, packet.FITNESS, 2, FITNESS_ONE * (life_index == 0))
                    for sender in range(
                        1, min(arguments.capacity, _MAX_SENDERS) * (life_index < 2)
                    ):
                        write_uint(genome_packet, packet.ROBOT, 3, sender)
                        robot.receive(genome_packet)
                    robot.retire()
                    robot.reproduce()
                    life_index += 1
                clock.steps += 1
