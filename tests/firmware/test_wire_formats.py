"""Packets, records and lines, read as docs/formats.md describes them."""

import struct
import zlib

import pytest
from hypothesis import given, strategies
from support.swarms import build_packet, run_lifetime, start_robot

from kinswarm.firmware import line, packet, record
from kinswarm.firmware.medea import Robot
from kinswarm.hostsim.config.schema import MAX_SENSORS


def parse_uint(data):
    return int.from_bytes(data, "little")


def parse_genome_id(data):
    return parse_uint(data[:3]), parse_uint(data[3:5]), parse_uint(data[5:8])


def parse_summaries(record_bytes):
    for parent, founder, depth, birth, steps, *rest in struct.iter_unpack(
        "<8s8s3sI3s4H9x", record_bytes[15:144]
    ):
        yield (
            parse_genome_id(parent),
            parse_genome_id(founder),
            parse_uint(depth),
            birth,
            parse_uint(steps),
            *rest,
        )


def test_packet_matches_documented_layout():
    robot = start_robot(0xABCDEF, boot=0x1234, swarm=0x3FEEDDCC)
    run_lifetime(robot)
    *header, own_id, founder, depth, fitness = struct.unpack_from("<cBBI8s8s3sH", robot.broadcast())
    assert header == [b"K", 1, 0, 0x3FEEDDCC]
    assert parse_genome_id(own_id) == parse_genome_id(founder) == (0xABCDEF, 0x1234, 0)
    assert (parse_uint(depth), fitness) == (0, robot.life.value())
    assert list(struct.unpack("<26h", robot.genome[28:])) == list(robot.controller.weights)


def test_record_describes_current_and_two_previous_genomes():
    robot = start_robot(7, boot=2)
    assert next(parse_summaries(robot.record)) == ((0, 0, 0), (7, 2, 0), 0, 0, 0, 0, 0, 0, 0)
    run_lifetime(robot, 10, reading=1024)
    robot.receive(build_packet(3, 500))
    robot.receive(b"noise")
    robot.retire()
    robot.reproduce()
    run_lifetime(robot, 6)
    fitness = robot.life.value()
    robot.retire()
    robot.reproduce()

    assert struct.unpack_from("<cBBI", robot.record) == (b"K", 1, 1, 77)
    assert parse_genome_id(robot.record[7:15]) == (7, 2, 2)
    assert list(parse_summaries(robot.record)) == [
        ((7, 2, 1), (3, 0, 0), 2, 16, 0, 0, 0, 0, 0),
        ((3, 0, 0), (3, 0, 0), 1, 10, 6, fitness, 1, 0, 0),
        ((0, 0, 0), (7, 2, 0), 0, 0, 10, 0, 2, 0, 1),
    ]
    assert robot.record[144:] == robot.genome[28:]


def test_largest_perceptron_and_truncated_record_fit_packet():
    robot = Robot(MAX_SENSORS, 1, 0, 1, 0, 0)
    assert len(robot.genome) <= packet.MAX_SIZE == 250
    assert len(robot.record) - 2 * len(robot.controller.weights) <= packet.MAX_SIZE


@pytest.mark.parametrize(
    ("module", "fields", "start", "end"),
    [
        (packet, "VERSION KIND SWARM ID FOUNDER DEPTH FITNESS", packet.MAGIC_SIZE, packet.WEIGHTS),
        (packet, "ROBOT BOOT COUNTER", packet.HEADER_SIZE, packet.FOUNDER),
        (
            record,
            "PARENT FOUNDER DEPTH BIRTH STEPS FITNESS LISTED OVERFLOW REJECTED OTHER_PARENT "
            "HAS_OTHER",
            0,
            record.SUMMARY_SIZE,
        ),
    ],
)
def test_field_offsets_and_sizes_are_contiguous(module, fields, start, end):
    offset = start
    for field in fields.split():
        assert getattr(module, field) == offset, field
        offset += getattr(module, f"{field}_SIZE")
    assert offset == end


@given(strategies.binary(max_size=250))
def test_line_has_version_prefix_and_zlib_crc(data):
    text = bytearray(line.line_size(len(data)))
    line.write_line(text, data)
    checked = data + zlib.crc32(data).to_bytes(4, "little")
    assert text.decode() == f"KS1:{checked.hex().upper()}\n"
