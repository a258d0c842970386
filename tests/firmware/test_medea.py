import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support.swarms import build_packet, run_lifetime, start_robot


def get_parent_robot(robot):
    return int.from_bytes(robot.record[15:18], "little")


def count_winners(pressure, fitnesses, round_count=3000):
    """Count selections by sender. The selecting robot has id 0, and scores 0 by contact."""
    robot = start_robot(pressure=pressure)
    packets = [build_packet(sender, fitness) for sender, fitness in enumerate(fitnesses, 1)]
    counts = Counter()
    for _ in range(round_count):
        run_lifetime(robot, 1, reading=1024)
        for packet in packets:
            robot.receive(packet)
        robot.reproduce()
        counts[get_parent_robot(robot)] += 1
    return counts


@pytest.mark.parametrize(
    ("pressure", "entrants"), [(0, 1), (399, 1), (400, 2), (600, 3), (1000, 5)]
)
def test_tournament_is_without_replacement_and_includes_the_own_genome(pressure, entrants):
    counts = count_winners(pressure, [10, 20, 30, 40])
    probabilities = [
        math.comb(weaker, entrants - 1) / math.comb(5, entrants) for weaker in range(5)
    ]
    for sender, probability in enumerate(probabilities):
        assert stats.binomtest(counts[sender], 3000, probability).pvalue > 1e-4


def test_tournament_breaks_ties_uniformly():
    counts = count_winners(1000, [50, 10, 50, 50])
    assert set(counts) == {1, 3, 4}
    assert stats.chisquare(list(counts.values())).pvalue > 1e-3


def test_founders_are_uniform_within_five():
    genes = np.ravel([start_robot(robot).controller.weights for robot in range(300)]) / 1024
    assert stats.kstest(genes, "uniform", (-5, 10)).pvalue > 1e-3


def test_isolated_robot_mutates_own_genome():
    robot = start_robot(9, sigma=1024)
    history = []
    for _ in range(200):
        history.append(list(robot.controller.weights))
        robot.reproduce()
        assert get_parent_robot(robot) == 9
    mutations = np.diff(history, axis=0).ravel() / 1024
    assert stats.kstest(mutations, stats.norm(0, 0.25).cdf).pvalue > 1e-3


def test_weights_saturate():
    robot = start_robot(sigma=40960)
    for _ in range(50):
        robot.reproduce()
    assert np.abs(robot.controller.weights).max() == 32767


def test_child_inherits_weights_founder_and_depth():
    donor, recipient = start_robot(5, boot=3), start_robot(6)
    for _ in range(4):
        donor.reproduce()
    run_lifetime(donor)
    run_lifetime(recipient, reading=1024)
    recipient.receive(bytes(donor.broadcast()))
    recipient.reproduce()
    assert recipient.controller.weights == donor.controller.weights
    assert recipient.genome[7:15].hex() == "060000" + "0000" + "010000"
    assert recipient.genome[15:23].hex() == "050000" + "0300" + "000000"
    assert int.from_bytes(recipient.genome[23:26], "little") == 5


def test_packet_contains_running_fitness():
    robot = start_robot(4)
    run_lifetime(robot, 3)
    initial_fitness = int.from_bytes(robot.broadcast()[26:28], "little")
    run_lifetime(robot, 3, reading=1024)
    assert int.from_bytes(robot.broadcast()[26:28], "little") == initial_fitness // 2 > 0


def test_receive_draws_no_random_numbers():
    robot = start_robot(capacity=3)
    before = vars(robot.random).copy()
    for sender in range(1, 20):
        robot.receive(build_packet(sender, 5))
    assert robot.genomes.overflow == 17
    assert vars(robot.random) == before


VALID_PACKET = build_packet(1, 5)


@pytest.mark.parametrize(
    "packet",
    [
        b"",
        VALID_PACKET[:32],
        VALID_PACKET + b"\0",
        b"X" + VALID_PACKET[1:],
        VALID_PACKET[:1] + b"\2" + VALID_PACKET[2:],
        build_packet(1, 5, swarm=78),
        build_packet(1, 5, swarm=77 + 2**16),
        build_packet(1, 2**15 + 1),
        build_packet(0, 5),
    ],
)
def test_foreign_and_malformed_packets_are_counted_and_dropped(packet):
    robot = start_robot()
    robot.receive(packet)
    assert (robot.genomes.size, robot.rejected) == (1, 1)


def test_relayed_record_is_ignored():
    robot = start_robot()
    robot.receive(bytes(start_robot(1).record))
    assert (robot.genomes.size, robot.rejected) == (1, 0)


@given(st.binary(max_size=250) | st.binary(min_size=73, max_size=73).map(VALID_PACKET[:7].__add__))
def test_receive_accepts_arbitrary_bytes(packet):
    robot = start_robot(sigma=1024)
    robot.receive(packet)
    robot.reproduce()
    run_lifetime(robot)
    assert 0 <= robot.life.value() <= 2**15
