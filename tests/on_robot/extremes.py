"""Runs robots at their numeric limits on any interpreter, with the heap locked if possible."""

from array import array

from kinswarm.firmware import line, packet
from kinswarm.firmware.buffers import write_uint
from kinswarm.firmware.medea import Robot

try:
    from micropython import heap_lock, heap_unlock
except ImportError:
    heap_lock = heap_unlock = int

SENSORS, CAPACITY, LIFETIME, GENERATIONS = 16, 5, 4, 8
IDS = (0xFFFFFF, 0, 1, 0x800000, 0xFFF000, 12345, 0x7FFFFF, 2, 3, 0xABCDEF)
SIGMAS = (0, 40960, 1024)

robots = [
    Robot(SENSORS, CAPACITY, 0x3FFFFFFF, LIFETIME, 500 * (index % 3), SIGMAS[index // 4])
    for index in range(len(IDS))
]
readings = [array("h", [1024] * SENSORS), array("h", [0] * SENSORS), array("h", range(SENSORS))]
malformed_packets = [b"", b"K", b"\xff" * 96, b"K\x01\x00" + b"\xff" * 93, b"\xff" * 250]
lines = [bytearray(line.line_size(len(robots[0].record))) for _ in range(GENERATIONS * len(IDS))]


def set_extreme_state(robot, index):
    weights = robot.controller.weights
    for gene in range(len(weights)):
        is_high = (index >> (gene > SENSORS)) & 1
        weights[gene] = 32767 if is_high else -32768
        write_uint(robot.genome, packet.WEIGHTS + 2 * gene, 2, weights[gene])
    write_uint(robot.genome, packet.DEPTH, 3, 0xFFFFFE)
    write_uint(robot.genome, packet.COUNTER, 3, 0xFFFFF0)
    robot.clock = 0x3FFFFFFE
    robot.rejected = 0xFFFE
    # As if it had scored 1 on each of a million steps.
    robot.life.count = 1000000
    robot.life.sum_high = 128 * 1000000


def run_generations():
    for index in range(len(IDS)):
        robots[index].start(b"\xff\xff\xff\xff\xff\xff\xff\x7f", IDS[index], 0xFFFF)
        set_extreme_state(robots[index], index)
    for generation in range(GENERATIONS):
        for step in range(LIFETIME):
            for robot in robots:
                robot.drive(readings[step % 3])
                robot.assess(readings[step % 3])
            for robot in robots:
                for sender in robots:
                    robot.receive(sender.broadcast())
                for malformed_packet in malformed_packets:
                    robot.receive(malformed_packet)
        for index in range(len(IDS)):
            robot = robots[index]
            robot.retire()
            line.write_line(lines[generation * len(IDS) + index], robot.record)
            robot.reproduce()


heap_lock()
try:
    run_generations()
finally:
    heap_unlock()
for text in lines:
    print(bytes(text).decode().strip())
