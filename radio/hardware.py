"""The physical radios, as the board drivers configure them. docs/radio.md cites the sources."""

from typing import NamedTuple

MIN_READS_PER_STEP = 4  # a board's loop empties its queue at least this often


class Hardware(NamedTuple):
    power: float  # dBm
    sensitivity: float  # dBm
    bit_rate: float  # bits per second
    preamble_us: float
    frame_bytes: int  # sent with each payload
    carrier_sense: bool
    jitter: float  # a packet's maximum delay, as a fraction of a step
    queue_bytes: int
    entry_bytes: int  # queued with each payload

    def compute_airtime_us(self, payload_bytes: int) -> float:
        return self.preamble_us + 8e6 * (self.frame_bytes + payload_bytes) / self.bit_rate

    def count_packets_per_step(self, payload_bytes: int) -> int:
        return MIN_READS_PER_STEP * (self.queue_bytes // (self.entry_bytes + payload_bytes))


HARDWARE = {
    "espnow": Hardware(
        power=2,
        sensitivity=-97,
        bit_rate=1e6,
        preamble_us=192,
        frame_bytes=43,
        carrier_sense=True,
        jitter=0.01,
        queue_bytes=8192,
        entry_bytes=13,
    ),
    "microbit": Hardware(
        power=-12,
        sensitivity=-93,
        bit_rate=1e6,
        preamble_us=8,
        frame_bytes=8,  # address, length and CRC
        carrier_sense=False,
        jitter=0.1,
        queue_bytes=2048,
        entry_bytes=6,
    ),
}
