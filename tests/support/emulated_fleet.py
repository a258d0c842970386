"""Helpers for tests on emulated fleets."""

import re
import time

from support.logged_swarm import decode_genome_id

import kinswarm

SHORT_TRIAL = {"evolution.generations": 3, "evolution.lifetime": 10}


def create_fleet(output_directory, robots, preset="alvik", gateways=0, speed=10):
    changes = {"swarm.robots": robots, "arena.diameter": 600}
    return kinswarm.fleet(
        preset, out=output_directory, settings=changes, gateways=gateways, speed=speed
    )


def wait_until(condition, timeout_seconds=30):
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out waiting for the condition"
        time.sleep(0.02)


def has_finished(fleet, board):
    return any(fleet.files(board).glob("*.end"))


def read_console_parents(fleet):
    """Parse each genome's parent from the consoles, independently of the product's parser."""
    parents = {}
    for board in fleet.robots:
        for digits in re.findall(rb"KS1:(4B0101\w{338})\r\n", fleet.console(board).read_bytes()):
            record = bytes.fromhex(digits.decode())
            parents[decode_genome_id(record)] = (
                decode_genome_id(record[8:]) if any(record[31:34]) else None
            )
    return parents
