"""Firmware that exercises each construct whose semantics differ between C and Python."""

from array import array

from kinswarm.firmware.buffers import copy_bytes
from kinswarm.firmware.controller_perceptron import Perceptron
from kinswarm.firmware.medea import Robot

TABLE = array("h", [3, -5, 7])
IS_ENABLED = False
STEPS = (1, -70_000, True)
LONG = [index * index for index in range(20_000)]


class Mirrored(Perceptron):
    def drive(self, sensors: "array[int]") -> None:
        super().drive(sensors)
        self.left = -self.left


class EdgeCases(Robot):
    """The lifetime selects an injected fault, so that one build serves all the tests."""

    call_count: int
    byte_values: bytearray
    counts: list[int]
    tx_buffer: bytearray
    table: "array[int]"

    def __init__(self, *arguments: int) -> None:
        super().__init__(*arguments)
        self.controller = Mirrored(arguments[0])
        self.call_count = 5
        self.table = TABLE
        self.tx_buffer = bytearray(len(self.genome))
        self.byte_values = bytearray(b"abc")
        self.counts = [4] * (self.lifetime + 1)

    def broadcast(self) -> bytearray:
        """Sends another buffer than `genome`, with another weight."""
        copy_bytes(self.tx_buffer, 0, super().broadcast(), 0, len(self.tx_buffer))
        self.tx_buffer[-2] ^= 0x55
        return self.tx_buffer

    def count_call(self) -> int:
        self.call_count = (self.call_count + 1) % 100
        return self.call_count

    def use_desugared_syntax(self, sensors: "array[int]", x: int, y: int) -> int:
        total: int
        total = last = (
            sum(sensors) + max(self.byte_values) + min(self.counts) + max(STEPS) + sum(TABLE)
        )
        for reading in sensors:
            if reading > 900:
                break
            total += reading**2 // 99 + (-1) ** reading + 2 ** (reading % 9)
        for count in self.counts:
            total, last = last + count % 9, total
        self.byte_values[1], self.byte_values[2] = self.byte_values[2], self.count_call()
        self.call_count, self.byte_values[self.call_count % 2 + 1] = self.count_call() // 2, 7
        total += int(x > y) - bool(x & 4) + +last + STEPS[x % 3] + LONG[y] + self.table[1]
        total += ((x < y) if x & 1 else 5) + (y | (x < y)) + ~(x < y) + -(not x & 2)
        if (IS_ENABLED and x) or IS_ENABLED or IS_ENABLED == 1:
            total += 1000
        return total + ((x & 6 or self.count_call()) ^ (x < y))

    def score(self, sensors: "array[int]") -> int:
        x = self.left - 7
        y = self.right | 1
        if self.lifetime == 1:
            return sensors[12 + self.life.count]  # index
        if self.lifetime == 2:
            return x // self.life.count  # division
        if self.lifetime == 3:
            return (self.call_count << 27) * self.call_count >> 30  # overflow
        if self.lifetime == 4:
            self.byte_values[0] = 251 + self.call_count  # byte
        total = x // y + x % y + x // -3 + x % 7 + (x >> 3) + (x >> self.call_count) + ~x
        total += (x << 2) + TABLE[self.call_count % 3 - 3] + self.byte_values[-1] + self.counts[-2]
        total += (
            self.call_count * self.count_call()
            + max(self.call_count, self.count_call(), -1)
            + (not y)
        )
        total += (x and y) + (0 or self.call_count) + (self.call_count or x < y) + (-9 < x <= y)
        total += (self.byte_values[0] - 200) // 3 + (self.byte_values[1] < x)
        for step in range(self.call_count, -4, -3):
            if step == 7:
                continue
            total += step
        total += 3 * min(self.call_count, self.count_call()) + 5 * max(
            self.count_call(), 7 * self.count_call() % 50
        )
        for step in range(x % 3, self.count_call() % 5):
            total += step
        while True:
            if self.count_call() % 3:
                last_count = self.call_count
                break
        total += last_count + self.use_desugared_syntax(sensors, x, y)
        self.counts[self.life.count] += x
        return (total + super().score(sensors)) & 0x7FFF
