"""Tests the main loop, journal and boot count on MicroPython. The argument names one check."""

import os
import sys

import instant_time as clock
import vfs

sys.modules["time"] = clock

from kinswarm.firmware.boards import identity, start  # noqa: E402
from kinswarm.firmware.boards.journal import Journal  # noqa: E402
from kinswarm.firmware.medea import Robot  # noqa: E402

SETTINGS = {
    "robot": [3, 8, 77, 20, 500, 1024],
    "seed": [1],
    "weights": [0, 0, 0, 1024] * 2,
    "generations": 3,
    "end": "over",
    "step_ms": 100,
    "min_rssi": -60,
    "repeat_steps": 10,
}


class PowerLoss(BaseException):
    pass


class Flash:
    """A block device that loses power half way through a chosen write."""

    def __init__(self, blocks):
        self.data = bytearray(b"\xff" * 4096 * blocks)
        self.remaining_writes = -1
        self.erases = 0

    def readblocks(self, block, buffer, offset):
        address = block * 4096 + offset
        buffer[:] = self.data[address : address + len(buffer)]

    def writeblocks(self, block, buffer, offset):
        self.remaining_writes -= 1
        address, size = (
            block * 4096 + offset,
            len(buffer) // 2 if self.remaining_writes == 0 else len(buffer),
        )
        self.data[address : address + size] = buffer[:size]
        if self.remaining_writes == 0:
            self.data_at_power_loss = bytes(self.data)
            raise PowerLoss

    def ioctl(self, operation, block):
        if operation == 6:
            self.erases += 1
            self.data[block * 4096 : (block + 1) * 4096] = b"\xff" * 4096
        return {4: len(self.data) // 4096, 5: 4096}.get(operation, 0)


def mount(flash):
    vfs.umount("/")
    vfs.mount(vfs.VfsLfs2(flash), "/")
    os.chdir("/")


def create_flash(blocks=40):
    flash = Flash(blocks)
    vfs.VfsLfs2.mkfs(flash)
    mount(flash)
    return flash


class Hardware:
    """Both body and radio. `inject_fault` is called with the name of each operation."""

    def __init__(self, inject_fault=len, incoming=()):
        self.inject_fault = inject_fault
        self.incoming = list(incoming)
        self.reads, self.wheels, self.records = [], [], []
        self.is_stopped = False

    def read(self, sensors):
        self.reads.append(clock.now)
        self.inject_fault("read")
        sensors[0] = sensors[1] = sensors[2] = 0

    def drive(self, left, right):
        self.inject_fault("drive")
        self.wheels.append(left)

    def stop(self):
        self.is_stopped = True

    def send(self, packet):
        if packet[2] == 1:
            self.records.append(bytes(packet))
        self.inject_fault("send")

    def receive(self):
        self.inject_fault("receive")
        if self.incoming:
            self.rssi, packet = self.incoming.pop()
            return packet
        return None

    def run(self, journals=(), **overrides):
        settings = dict(SETTINGS, **overrides)
        start.run_robot(settings, Robot, lambda _: self, lambda _: self, list(journals))
        return self

    def get_step_intervals(self):
        return [later - self.reads[index] for index, later in enumerate(self.reads[1:])]

    def read_final_field(self, offset):
        return int.from_bytes(self.records[-1][15 + offset : 17 + offset], "little")


def create_genome(sender):
    robot = Robot(*SETTINGS["robot"])
    robot.start(b"", sender, 0)
    return robot.genome


def loop_keeps_step_rate_across_tick_wraparound():
    def add_latency(name):
        clock.now += {"read": 23, "send": 7}.get(name, 0)

    hardware = Hardware(add_latency).run()
    assert hardware.reads[0] < 1500 < hardware.reads[-1]
    assert len(hardware.reads) == 60 and hardware.reads[-1] == 5900, hardware.reads


def loop_skips_missed_steps_after_stall():
    def stall(name):
        clock.now += 2000 * (name == "send" and len(hardware.reads) == 5)

    hardware = Hardware(stall)
    assert sorted(set(hardware.run().get_step_intervals())) == [100, 2000]


def loop_keeps_stepping_during_packet_flood():
    def delay_receive(name):
        clock.now += name == "receive"

    assert (
        max(Hardware(delay_receive, [(0, create_genome(5))] * 20_000).run().get_step_intervals())
        < 120
    )


def loop_continues_after_driver_errors():
    for failing_operation in ("read", "drive", "send", "receive"):
        create_flash()

        def fail(name, failing_operation=failing_operation):
            if name == failing_operation:
                raise OSError(5)

        hardware = Hardware(fail).run()
        assert set(hardware.get_step_intervals()) == {100} and len(hardware.reads) == 60
        has_read_failed = failing_operation == "read"
        assert (hardware.read_final_field(26) == 0) == has_read_failed
        assert any(hardware.wheels) == (failing_operation in ("send", "receive"))


def loop_drops_packets_below_min_rssi():
    incoming = [(-59, create_genome(1)), (-60, create_genome(2)), (-61, create_genome(3))]
    assert Hardware(incoming=incoming).run(generations=1).read_final_field(28) == 3


def loop_stops_wheels_on_every_exit():
    def interrupt(name):
        if len(hardware.reads) == 30:
            raise KeyboardInterrupt

    for inject_fault, overrides in ((interrupt, {}), (len, {"weights": [1]}), (len, {})):
        hardware = Hardware(inject_fault)
        try:
            hardware.run(**overrides)
        except (KeyboardInterrupt, IndexError):
            assert "over" not in os.listdir()
        assert hardware.is_stopped
    assert len(hardware.reads) == 60 and hardware.wheels[-1] == 0
    assert Hardware().run().reads == []  # it has finished, so it stays still


def end_marker_precedes_repeats_of_last_record():
    def switch_off(name):
        if len(hardware.records) > 1 and hardware.records[-2][38]:  # a repeat of the last record
            raise PowerLoss

    hardware = Hardware(switch_off)
    try:
        hardware.run()
    except PowerLoss:
        assert Hardware().run().reads == []
    else:
        raise AssertionError("the last record was not repeated")


def full_journal_does_not_stop_robot():
    hardware = Hardware().run([Journal("j.log", 1000)], generations=8)
    assert 700 < os.stat("j.log")[6] <= 1000 and len(hardware.reads) == 160
    create_flash(12)
    Hardware().run([Journal("j.log", 10**6)], generations=100)
    assert 1000 < os.stat("j.log")[6] < 12_000
    assert identity.allocate_boot()[1] > 2  # the boot count can still be written


def journal_limits_flash_erases():
    flash = create_flash()
    Hardware().run([Journal("j.log", 10**6)], generations=200, robot=[3, 8, 77, 1, 500, 1024])
    with open("j.log") as file:
        assert len(file.readlines()) == 201
    assert flash.erases < 50, flash.erases


def power_loss_keeps_written_lines_and_unique_boots():
    flash = create_flash()
    used_ids, before = [], ""
    for writes in range(1, 120):
        flash.remaining_writes = writes
        hardware = Hardware()
        try:
            hardware.run([Journal("j.log", 10**6)], generations=50)
        except PowerLoss:
            flash.data[:] = flash.data_at_power_loss
        flash.remaining_writes = -1
        mount(flash)
        used_ids += [record[7:12] for record in hardware.records[:1]]
        if "j.log" in os.listdir():
            with open("j.log") as file:
                text = file.read()
            assert text.startswith(before)
            assert all(record[7:15].hex().upper() in text for record in hardware.records)
            before = text
    assert len(set(used_ids)) == len(used_ids) > 50 and len({id[:3] for id in used_ids}) == 1


def corrupt_boot_count_keeps_boots_unique():
    used_ids = [identity.allocate_boot() for _ in range(6)]
    for name in identity.IDENTITY_FILES * 2:
        with open(name, "w") as file:
            file.write("1 ABC")
        used_ids += [identity.allocate_boot(), identity.allocate_boot()]
    assert len(set(used_ids)) == len(used_ids) and len({robot for robot, _ in used_ids}) == 1
    for name in identity.IDENTITY_FILES:
        with open(name, "w") as file:
            file.write(identity.format_identity(65530, 5))
    last_boots = [identity.allocate_boot() for _ in range(10)]
    assert len(set(last_boots)) == 10 and all(
        boot > 65000 for robot, boot in last_boots if robot == 5
    )


create_flash()
globals()[sys.argv[1]]()
print("passed")
