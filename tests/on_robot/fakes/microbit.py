"""A micro:bit v2 whose I2C bus has a Maqueen Plus V3's base and its matrix lidar. See `bench`.

`devices` maps addresses to devices: move or remove them there. `lidar.delay_ms` is the response
latency, `lidar.is_rejecting` makes it respond with failures, and a device is absent from the bus
until its `awake_at_ms`. DFRobot does not publish the devices' firmware. These fakes follow its
drivers, and assume the worst case elsewhere: unread responses accumulate, and a reset leaves the
wheels turning.
"""

import bench


def sleep(ms):
    bench.advance_clock(ms)


class Base:
    awake_at_ms = 0
    reset_ms = 250
    resets = 0
    _ready_at_ms = 0
    _register = 0

    def write(self, data):
        self._register = data[0]
        if data == b"\x49\x01":
            self.resets += 1
            self._ready_at_ms = bench.waited_ms + self.reset_ms
        elif data[0] == 0 and bench.waited_ms >= self._ready_at_ms:
            _, left_direction, left, right_direction, right = data
            bench.wheels[:] = [
                (1, -1)[left_direction] * left / 255,
                (1, -1)[right_direction] * right / 255,
            ]

    def read(self, size):
        is_ready = bench.waited_ms >= self._ready_at_ms
        return bytes([9 if self._register == 0x32 and is_ready else 0] * size)


class Lidar:
    awake_at_ms = 0
    delay_ms = 15
    is_rejecting = False
    _ranges_at_ms = None  # in obstacle mode

    def __init__(self):
        self._responses = []  # when each is ready, and its unread bytes

    def write(self, data):
        if data[0] != 0x55 or data[1] << 8 | data[2] != len(data) - 3:
            return
        command, now = data[3], bench.waited_ms
        status, payload = 0x63, b"\x01"
        if self.is_rejecting:
            pass
        elif command == 1:
            self._ranges_at_ms = now + 5000 if data[4:] == b"\x01\x00\x00\x04" else None
            status, payload = 0x53, b""
        elif command == 6 and self._ranges_at_ms and now >= self._ranges_at_ms:
            status, payload = 0x53, b"\x03\x00"  # a turn direction, and an alarm
            for distance in bench.distances[:3]:
                payload += max(0, min(int(distance), 4000)).to_bytes(2, "little")
        response = bytes([status, command, len(payload), 0]) + payload
        self._responses.append((now + self.delay_ms, list(response)))

    def read(self, size):
        return bytes([self._read_byte() for _ in range(size)])

    def _read_byte(self):
        if not self._responses or self._responses[0][0] > bench.waited_ms:
            return 0xFF
        unread = self._responses[0][1]
        if len(unread) == 1:
            self._responses.pop(0)
        return unread.pop(0)


class I2C:
    def scan(self):
        return sorted(
            address for address, device in devices.items() if bench.waited_ms >= device.awake_at_ms
        )

    def write(self, addr, buf, repeat=False):
        self._get_device(addr).write(bytes(memoryview(buf)))

    def read(self, addr, n, repeat=False):
        return self._get_device(addr).read(n)

    def _get_device(self, address):
        if address not in self.scan() or bench.consume_fault(
            "drive" if address == 0x10 else "read"
        ):
            raise OSError(19)  # ENODEV, for any failure
        return devices[address]


base, lidar, i2c = Base(), Lidar(), I2C()
devices = {0x10: base, 0x33: lidar}
