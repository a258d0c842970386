"""Fuzzes packets, serial lines, records and traces, before and after their checksums."""

from array import array

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from support.fuzzing import (
    DATA_DIRECTORY,
    allow_kinswarm_error,
    corrupted_bytes,
    create_temporary_directory,
    limit_examples,
)
from support.logged_swarm import encode_line, simulate_logged_swarm
from support.swarms import build_packet

import kinswarm
from kinswarm.firmware import record
from kinswarm.firmware.medea import Robot
from kinswarm.hostsim.engines.compiled import create_compiled_robot
from kinswarm.tools.records.line_parser import LineParser
from kinswarm.tools.records.log_sources import read_packets

LINES, _ = simulate_logged_swarm(3, 5)
RECORDS = LineParser().feed(b"".join(LINES))
TRACE = list(read_packets(list((DATA_DIRECTORY / "robot-format-1").glob("*_trace.log"))))
BOUNDARY_VALUES = [b"\xff\xff\xff", b"\xff\x7f", b"\0\x80", b"\0\0\0", b"\1"]
PACKETS = st.one_of(
    st.binary(max_size=260),
    corrupted_bytes(build_packet(1, 500), BOUNDARY_VALUES),
    corrupted_bytes(build_packet(0, 2**15), BOUNDARY_VALUES),
    st.binary(min_size=71, max_size=71).map(  # a foreign packet with this swarm's id
        lambda rest: build_packet(1, 0)[:7] + rest[:19] + b"\0\x80" + rest[19:]
    ),
)


@limit_examples(60)
@given(st.lists(st.lists(PACKETS, max_size=6), max_size=3), st.integers(1, 4))
def test_compiled_and_interpreted_firmware_agree_on_any_packets(lives, capacity):
    def generate_outputs(robot):
        sensors = array("h", [1024] * 6 + [0] * 6)
        robot.start(b"seed", 0, 0)
        for received_packets in [*lives, []]:
            for packet in received_packets:
                robot.receive(packet)
            robot.drive(sensors)
            robot.assess(sensors)
            robot.retire()
            yield robot.left, robot.right, bytes(robot.broadcast()), bytes(robot.record)
            robot.reproduce()

    arguments = (12, capacity, 77, 1, 1000, 4096)
    expected = list(generate_outputs(Robot(*arguments)))
    assert list(generate_outputs(create_compiled_robot(Robot(*arguments), 12))) == expected


@limit_examples(100)
@given(corrupted_bytes(b"".join(LINES[:4]), [b"KS1:", b"\n", b"\r", b"A"]), st.integers(1, 500))
def test_corrupt_line_is_never_accepted_as_record(text, size):
    parser = LineParser()
    chunks = [text[offset : offset + size] for offset in range(0, len(text), size)]
    packets = [packet for chunk in chunks for packet in parser.feed(chunk)]
    packets += parser.finish()
    assert set(packets) <= set(RECORDS)
    assert set(packets) >= {RECORDS[index] for index in range(4) if LINES[index] in text}


@st.composite
def corrupt_logs(draw, packets, fragments):
    """Draw a log with lost lines, and with lines that were corrupted before their checksum."""
    corrupt_packets = list(packets)
    for index in draw(st.lists(st.integers(0, len(corrupt_packets) - 1), min_size=1, max_size=2)):
        corrupt_packets[index] = draw(corrupted_bytes(corrupt_packets[index], fragments))
    lost_indices = draw(st.sets(st.integers(0, len(corrupt_packets) - 1), max_size=4))
    return b"".join(
        encode_line(packet)
        for index, packet in enumerate(corrupt_packets)
        if index not in lost_indices
    )


@st.composite
def single_corrupt_records(draw):
    """Draw a single corrupt record, which no other record can contradict."""
    data = bytearray(draw(st.sampled_from(RECORDS)))
    for _ in range(draw(st.integers(1, 3))):
        fragment = draw(st.sampled_from(BOUNDARY_VALUES))
        index = draw(st.integers(7, record.NEWEST + record.SUMMARY_SIZE))
        data[index : index + len(fragment)] = fragment
    return encode_line(data)


@pytest.mark.parametrize(("example_count", "call"), [(60, "export"), (2, "report")])
def test_corrupt_records_with_valid_checksums_load_or_raise(example_count, call):
    @limit_examples(example_count)
    @given(
        corrupt_logs(RECORDS, BOUNDARY_VALUES) | single_corrupt_records(),
        st.sampled_from(["csv", "nwk"]),
    )
    def check_example(log, suffix):
        with create_temporary_directory() as directory, allow_kinswarm_error("log", "robot"):
            (directory / "log").write_bytes(log)
            lineage = kinswarm.load(directory / "log")
            assert all(
                0 <= fitness <= 1 for fitness in lineage.table["fitness"].drop_null().to_pylist()
            )
            if max(lineage.table["depth"].to_pylist()) > 100_000:
                return  # the measures take time in proportion to the depth
            assert kinswarm.stats(lineage).genomes == len(lineage.table)
            if call == "report":
                kinswarm.report(lineage, directory / "out.html")
            else:
                kinswarm.export(lineage, directory / f"out.{suffix}")

    check_example()


@limit_examples(60)
@given(corrupt_logs(TRACE, [*BOUNDARY_VALUES, b"-", b"9" * 12]))
def test_corrupt_traces_with_valid_checksums_replay_or_raise(log):
    assume(b"[[5,".hex().upper().encode() in log)  # another number of sensors needs a build
    with create_temporary_directory() as directory, allow_kinswarm_error("trace"):
        (directory / "log").write_bytes(log)
        assert sum(result.steps for result in kinswarm.replay(directory / "log")) <= 12
