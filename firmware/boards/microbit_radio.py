"""Broadcasts over the micro:bit's own radio."""

from random import randrange
from time import sleep_us

import radio


class Radio:
    def __init__(self, settings: "dict[str, int]") -> None:
        self.rssi = -127
        self.max_jitter_us = settings["step_ms"] * 100  # a tenth of a step
        # The frequency is that of the Wi-Fi channel, and the power -12 dBm. The queue is packed
        # by the byte, so it holds 40 genomes.
        radio.config(channel=7 + 5 * settings["channel"], power=3, length=250, queue=8)
        radio.on()

    def send(self, packet: bytearray) -> None:
        # The radio has no carrier sense, so synchronised robots would always collide.
        sleep_us(randrange(self.max_jitter_us))
        radio.send_bytes(packet)

    def receive(self) -> "bytes | bytearray | None":
        reception = radio.receive_full()
        if not reception:
            return None
        self.rssi = reception[1]
        return reception[0]
