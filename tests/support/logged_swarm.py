"""An asynchronous swarm that produces serial lines, and its true tree for comparison."""

import random
from array import array

from kinswarm.firmware.line import line_size, write_line
from kinswarm.firmware.medea import Robot


def encode_line(record):
    line = bytearray(line_size(len(record)))
    write_line(line, record)
    return bytes(line)


def decode_genome_id(genome):
    byte_ranges = ((7, 10), (10, 12), (12, 15))
    return tuple(int.from_bytes(genome[start:stop], "little") for start, stop in byte_ranges)


class ParentTrackingRobot(Robot):
    def select(self):
        entry = super().select()
        self.parent_id = decode_genome_id(self.genomes.packet(entry))
        return entry


def simulate_logged_swarm(robot_count, generation_count, swarm=77, seed=0):
    """Return the serial line of each record, and the parent id of each genome id."""
    rng, lines, parents = random.Random(seed), [], {}

    def boot_robot(robot_id, boot_count):
        robot = ParentTrackingRobot(3, robot_count, swarm, 1, 500, 1024)
        robot.start(bytes([seed]), robot_id, boot_count)
        parents[decode_genome_id(robot.genome)] = None
        lines.append(encode_line(robot.record))
        return robot

    robots = [boot_robot(1000 * index + 1, 0) for index in range(robot_count)]
    for _ in range(robot_count * (generation_count - 1)):
        robot = robots[index := rng.randrange(robot_count)]
        if rng.random() < 0.01:
            robots[index] = boot_robot(1000 * index + 1, decode_genome_id(robot.genome)[1] + 1)
            continue
        sensors = array("h", [rng.randrange(1024)] * 3)
        robot.drive(sensors)
        robot.assess(sensors)
        for other in rng.sample(robots, 3):
            robot.receive(other.broadcast())
        robot.retire()
        robot.reproduce()
        parents[decode_genome_id(robot.genome)] = robot.parent_id
        lines.append(encode_line(robot.record))
    return lines, parents


def index_rows_by_id(lineage):
    """Return the rows by firmware id, with `parent` and `founder` also as firmware ids."""
    rows = lineage.table.to_pylist()
    ids = [(row["robot"], row["boot"], row["counter"]) for row in rows]
    for row in rows:
        row["parent"] = None if row["parent"] is None else ids[row["parent"]]
        row["founder"] = ids[row["founder"]]
    return dict(zip(ids, rows, strict=True))
