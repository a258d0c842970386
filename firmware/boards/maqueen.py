"""A micro:bit v2 on a Maqueen Plus V3 (I2C 0x10), with its matrix lidar (0x30 to 0x33).

The bytes are those of DFRobot's MakeCode extensions.
"""

from array import array

from microbit import i2c, sleep

from ..fixed import SENSOR_ONE, WHEEL_ONE


class Body:
    def __init__(self, settings: "dict[str, int]") -> None:
        self.sensor_range = settings["sensor_range"]
        self.max_polls = settings["step_ms"] // 20 or 1  # half a step
        self.stop()  # the base may still be driving, after a reset of the micro:bit alone
        i2c.write(0x10, b"\x49\x01")  # reset
        for _ in range(100):
            sleep(100)
            addresses = i2c.scan()
            lidar_addresses = [address for address in addresses if 0x30 <= address <= 0x33]
            if lidar_addresses and 0x10 in addresses:
                i2c.write(0x10, b"\x32")  # the version's length, 0 until the base is ready
                if i2c.read(0x10, 1)[0]:
                    break
        else:
            raise OSError("no lidar or base")
        self.lidar_address = lidar_addresses[0]
        self.unanswered_count = 0  # calls since the last response
        self._send_request(b"\x55\x00\x05\x01\x01\x00\x00\x04", 800)  # obstacle mode
        sleep(5000)  # as DFRobot's Arduino library does after a change of mode

    def _read_first_byte(self, size: int = 1) -> int:
        return i2c.read(self.lidar_address, size)[0]

    def _send_request(self, request: bytes, max_polls: int) -> int:
        """Send `request`, and return the size of the response, which is then ready to read."""
        if self.unanswered_count % 8 == 0:  # a response counts as lost after eight steps
            for _ in range(32):  # discard the bytes that an error left unread
                if self._read_first_byte() == 0xFF:
                    break
            i2c.write(self.lidar_address, request)
        self.unanswered_count += 1
        for _ in range(max_polls):
            sleep(10)
            status = self._read_first_byte()
            if status in (0x53, 0x63):  # success, failure
                self.unanswered_count = 0
                if status == 0x53 and self._read_first_byte() == request[3]:
                    return self._read_first_byte(2)
                break
        raise OSError("lidar failed")

    def read(self, sensors: "array[int]") -> None:
        data = i2c.read(self.lidar_address, self._send_request(b"\x55\x00\x01\x06", self.max_polls))
        for index in range(3):  # left, front, right
            distance = min(data[2 * index + 2] | data[2 * index + 3] << 8, self.sensor_range)
            sensors[index] = SENSOR_ONE - distance * SENSOR_ONE // self.sensor_range

    def drive(self, left: int, right: int) -> None:
        data = [0]  # the first register, then each wheel's direction and power
        for speed in left, right:
            data += [speed < 0, abs(speed) * 255 // WHEEL_ONE]
        i2c.write(0x10, bytes(data))

    def stop(self) -> None:
        for _ in range(20):  # nothing else will stop the wheels, so retry after bus errors
            try:
                return self.drive(0, 0)
            except OSError:
                sleep(100)
        raise OSError("switch the base on")
