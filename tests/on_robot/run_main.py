"""Runs the main.py of the working directory against the fakes, on a clock that never waits.

Scripted neighbours and obstacles vary, so that selection has several candidates.
"""

import sys

import bench
import instant_time

sys.modules["time"] = instant_time


def simulate_neighbours(packet):
    if packet[2] == 0:
        bench.distances[0] = 30 + instant_time.now % 170
        for sender in range(1, 20):
            neighbour_packet = bytearray(packet)
            neighbour_packet[7] ^= sender
            neighbour_packet[12:26] = (
                bytes(3) + neighbour_packet[7:12] + bytes(6)
            )  # each is a founder
            neighbour_packet[26] ^= sender * 37 & 255
            neighbour_packet[28] ^= sender
            bench.inject_packet(neighbour_packet)


bench.transmit = simulate_neighbours
sys.path.insert(0, "")
__import__("main")
