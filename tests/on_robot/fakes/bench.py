"""The shared state of the fake boards. With this directory on the path, every driver runs.

The other modules here replace the boards' own, and behave as the vendors' source does. They all
use this module's state, so a test controls each robot in the same way:

    bench.distances[0] = 40       # millimetres, by sensor; the default is nothing in range
    bench.wheels                  # [left, right], from -1 to 1
    bench.inject_packet(packet)   # a packet arrives, if a radio is on
    bench.sent                    # the last packets sent; or set `bench.transmit` to a function
    bench.faults["read"] = 3      # the next 3 reads fail, with the device's own error

The faults are "read", "drive", "send" and "receive". The ESP32 robot is wired as in
examples/esp32.toml. The fakes never sleep: they add to `bench.waited_ms`.
"""

distances = [4000] * 16
wheels = [0, 0]
sent = []
faults = {}
waited_ms = 0
receiver = None  # set by the radio that is on
frequency = None  # that radio's, in MHz
power = None  # that radio's, in dBm


def inject_packet(packet, rssi=-30):
    if receiver:
        receiver(bytes(packet), rssi)


def transmit(packet):
    sent.append(packet)
    del sent[:-8]


def consume_fault(action):
    if not faults.get(action):
        return False
    faults[action] -= 1
    return True


def advance_clock(ms):
    global waited_ms
    waited_ms += ms
