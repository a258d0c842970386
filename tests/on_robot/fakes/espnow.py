"""ESP-NOW, as MicroPython 1.22 has it. See `bench`.

Later builds accept longer packets and reset their queue: set `MAX_DATA_LEN = 1470` and
`resets_queue = True` before the first `ESPNow()`.
"""

import bench
import network

MAX_DATA_LEN = 250
resets_queue = False

_OVERHEAD = 14  # what a packet takes in the queue beyond its own bytes
_SENDER = b"\x02robot"
_singleton = None


def ESPNow():
    global _singleton
    _singleton = _singleton or _ESPNow()
    return _singleton


class _ESPNow:
    def __init__(self):
        self.peers_table = {}
        self._rxbuf, self._timeout_ms = 2 * (_OVERHEAD + MAX_DATA_LEN), 300_000
        self._data = [None, bytearray(MAX_DATA_LEN)]
        self._queue = None

    def config(self, *, rxbuf=None, timeout_ms=None):
        self._rxbuf = self._rxbuf if rxbuf is None else rxbuf
        self._timeout_ms = self._timeout_ms if timeout_ms is None else timeout_ms

    def active(self, state=None):
        if state and self._queue is None:
            if not network.is_started():
                raise OSError(-0x306C, "ESP_ERR_ESPNOW_IF")
            self._queue, self._free, self._peers, self._is_misread = [], self._rxbuf, set(), False
            bench.receiver = self._enqueue_packet
        elif state is not None and not state:
            self._queue = bench.receiver = None
        return self._queue is not None

    def add_peer(self, mac):
        self._require_active()
        if len(mac) != 6:
            raise ValueError("invalid buffer length")
        if mac in self._peers:
            raise OSError(-0x306B, "ESP_ERR_ESPNOW_EXIST")
        self._peers.add(mac)

    def send(self, mac, message, sync=True):
        self._require_active()
        if mac not in self._peers:
            raise OSError(-0x3069, "ESP_ERR_ESPNOW_NOT_FOUND")
        if not network.is_active[network.STA_IF]:
            raise OSError(-0x306C, "ESP_ERR_ESPNOW_IF")
        if not 0 < len(message) <= MAX_DATA_LEN:
            raise OSError(-0x3066, "ESP_ERR_ESPNOW_ARG")
        if bench.consume_fault("send"):
            bench.advance_clock(2000)
            raise OSError(-0x3067, "ESP_ERR_ESPNOW_NO_MEM")
        if sync:
            bench.advance_clock(1)
        if mac == b"\xff" * 6:
            bench.transmit(bytes(message))
        return True

    def irecv(self, timeout_ms=None):
        """Each packet comes in the same bytearray, which is resized."""
        self._require_active()
        if bench.consume_fault("receive"):
            self._queue.insert(0, (bytes(MAX_DATA_LEN + 1), 0))
        if not self._queue:
            bench.advance_clock(self._timeout_ms if timeout_ms is None else timeout_ms)
            return None, None
        packet, rssi = self._queue.pop(0)
        self._free += _OVERHEAD + len(packet)
        if len(packet) > MAX_DATA_LEN or self._is_misread:
            self._is_misread = not resets_queue
            if resets_queue:
                self._queue, self._free = [], self._rxbuf
            raise ValueError("ESPNow.recv(): buffer error")
        self._data[0] = _SENDER
        self._data[1][:] = packet
        self.peers_table[_SENDER] = [rssi, bench.waited_ms]
        return self._data if packet else (None, None)

    def _enqueue_packet(self, packet, rssi):
        is_listening = network.is_started() and not (
            network.router_channel and network.is_power_saving
        )
        if is_listening and _OVERHEAD + len(packet) < self._free:
            self._queue.append((packet, rssi))
            self._free -= _OVERHEAD + len(packet)

    def _require_active(self):
        if self._queue is None:
            raise OSError(-0x3065, "ESP_ERR_ESPNOW_NOT_INIT")
