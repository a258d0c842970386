"""Runs in MicroPython's unix port, and makes it a board: its own files, clock, body and radio.

The body and the radio each exchange frames with the arena: a length, an RSSI, and padded content.
"""

import json
import os
import struct
import sys
import time

FRAME_SIZE = 256
SBOT_COMMAND = "<3i"  # the wheels and the gripper
TRIAL_START_MARKER = -1  # in place of the RSSI, with an s-bot's first sensors in a trial
_TICKS_PERIOD = 1 << 30

TYPE_CHECKING = False
if TYPE_CHECKING:
    from array import array
    from typing import Any, BinaryIO


def encode_frame(content: "bytes | bytearray", rssi: int = 0) -> bytes:
    return bytes((len(content), -rssi)) + content + bytes(FRAME_SIZE - 2 - len(content))


def get_payload(data: bytes) -> bytes:
    return data[2 : 2 + data[0]]


class Clock:
    """Replaces `time`. It runs at its own rate, and its ticks wrap as a 32-bit board's do."""

    def __init__(self, real_time: "Any", rate: float, first_tick: int) -> None:
        self._real_time = real_time
        self._rate = rate
        self._epoch_us = real_time.ticks_us() - int(first_tick * 1000 / rate)

    def __getattr__(self, name: str) -> "Any":
        return getattr(self._real_time, name)

    def ticks_ms(self) -> int:
        return (
            int((self._real_time.ticks_us() - self._epoch_us) * self._rate / 1000) % _TICKS_PERIOD
        )

    def ticks_add(self, ticks: int, delta: int) -> int:
        return (ticks + delta) % _TICKS_PERIOD

    def ticks_diff(self, later: int, earlier: int) -> int:
        return (later - earlier + _TICKS_PERIOD // 2) % _TICKS_PERIOD - _TICKS_PERIOD // 2

    def sleep_ms(self, duration: int) -> None:
        self._real_time.sleep_us(int(duration * 1000 / self._rate))


class Body:
    def __init__(self, link: "BinaryIO", sensors: int) -> None:
        self._link = link
        self._layout = "<" + "h" * sensors
        self._sensors = (0,) * sensors

    def read(self, sensors: "array[int]") -> None:
        while data := self._link.read(FRAME_SIZE):
            self._sensors = struct.unpack(self._layout, get_payload(data))
        for index in range(len(sensors)):
            sensors[index] = self._sensors[index]

    def drive(self, left: int, right: int) -> None:
        self._link.write(encode_frame(struct.pack("<2i", left, right)))

    def stop(self) -> None:
        self.drive(0, 0)


class SbotBody:
    """An s-bot's body, which steps in lockstep with the simulated world."""

    def __init__(self, link: "BinaryIO") -> None:
        self._link = link
        self._wheels = (0, 0)
        while link.read(FRAME_SIZE):
            pass
        link.write(encode_frame(b""))

    def read(self, sensors: "array[int]") -> bool:
        while not (data := self._link.read(FRAME_SIZE)):
            time.sleep(0.001)
        for index, value in enumerate(struct.unpack("<" + "h" * len(sensors), get_payload(data))):
            sensors[index] = value
        return data[1] == -TRIAL_START_MARKER

    def drive(self, left: int, right: int) -> None:
        self._wheels = (left, right)

    def grip(self, command: int) -> None:
        self._link.write(encode_frame(struct.pack(SBOT_COMMAND, *(self._wheels + (command,)))))  # noqa: RUF005

    def stop(self) -> None:
        self._link.write(encode_frame(bytes(8)))


class Radio:
    def __init__(self, link: "BinaryIO") -> None:
        self._link = link
        self.rssi = 0
        while link.read(FRAME_SIZE):  # discard the packets sent while the board was off
            pass

    def send(self, packet: bytearray) -> None:
        self._link.write(encode_frame(packet))

    def receive(self) -> "bytes | None":
        if not (data := self._link.read(FRAME_SIZE)):
            return None
        self.rssi = -data[1]
        return get_payload(data)


def boot_board(setup: "dict[str, Any]") -> None:
    # As the controlling terminal, it delivers Ctrl-C, and ends this process when the fleet exits.
    open(setup["terminal"]).close()
    body, radio = (open(setup[name], "r+b") for name in ("body", "radio"))  # noqa: SIM115

    class Drivers:
        """Replaces each driver module that a bundle may import."""

        Body = staticmethod(lambda settings: _create_body(body, setup["sensors"], settings))
        Radio = staticmethod(lambda _: Radio(radio))

    class SbotDrivers:
        Body = staticmethod(lambda _: _create_sbot_body(body, setup["is_sbot"]))

    modules: Any = sys.modules
    modules["time"] = Clock(time, setup["rate"], setup["first_tick"])
    for name in setup["drivers"]:
        modules[name] = Drivers
    modules[setup["sbot_driver"]] = SbotDrivers
    vfs = __import__("vfs")
    vfs.umount("/")
    vfs.mount(vfs.VfsPosix(setup["files"]), "/")
    os.chdir("/")
    sys.path[:] = ["", ".frozen", "/lib"]
    for name in setup["programs"]:
        if name in os.listdir():
            __import__("builtins").execfile(name, {"__name__": "__main__"})


def _create_body(link: "BinaryIO", sensors: int, settings: "dict[str, Any]") -> Body:
    if settings["robot"][0] != sensors:
        raise ValueError("the fleet has other sensors; give fleet and flash the same experiment")
    return Body(link, sensors)


def _create_sbot_body(link: "BinaryIO", is_sbot: bool) -> SbotBody:
    if not is_sbot:
        raise ValueError("these robots have no camera or gripper; start `kinswarm fleet sbot`")
    return SbotBody(link)


if __name__ == "__main__":
    boot_board(json.loads(os.getenv("BOARD", "")))
