"""The micro:bit v2's radio, off at first as in its MicroPython 2.0. See `bench`.

It silently truncates packets to `length`, and drops those that do not fit the queue.
"""

import bench

_LIMITS = {"length": (1, 251), "queue": (1, 254), "channel": (0, 83), "power": (0, 7)}
_DBM = (-30, -20, -16, -12, -8, -4, 0, 4)
_OVERHEAD = 6  # what a packet takes in the queue beyond its own bytes

_config = {"length": 32, "queue": 3, "channel": 7, "power": 6}
_queue = None


def config(**changes):
    for name, value in changes.items():
        if name not in _LIMITS:
            raise ValueError(f"unknown argument '{name}'")
        if not _LIMITS[name][0] <= value <= _LIMITS[name][1]:
            raise ValueError(f"value out of range for argument '{name}'")
    _config.update(changes)
    if _queue is not None:
        on()


def on():
    global _queue
    _queue, bench.receiver = [], _enqueue_packet
    bench.frequency, bench.power = 2400 + _config["channel"], _DBM[_config["power"]]


def send_bytes(message):
    _require_on("send")
    bench.transmit(bytes(memoryview(message))[: _config["length"]])


def receive_full():
    _require_on("receive")
    return _queue.pop(0) if _queue else None


def _enqueue_packet(packet, rssi):
    packet = packet[: _config["length"]]
    used = sum(_OVERHEAD + len(queued_packet[0]) for queued_packet in _queue)
    if used + _OVERHEAD + len(packet) <= (_OVERHEAD + _config["length"]) * _config["queue"]:
        _queue.append((packet, rssi, 0))


def _require_on(action):
    if _queue is None or bench.consume_fault(action):
        raise ValueError("radio is not enabled")
