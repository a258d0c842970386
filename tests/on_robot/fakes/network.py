"""The ESP32's Wi-Fi, with MicroPython 1.22's names. See `bench`.

A soft reset leaves it as it was: call `leave_connected()` for what an earlier program may leave.
"""

import bench

STA_IF, AP_IF = 0, 1

is_active = [False, False]
router_channel = None  # while connected
is_power_saving = True  # between a router's beacons


def is_started():
    return any(is_active)


def leave_connected(channel=11):
    global router_channel
    WLAN(STA_IF).active(True)
    WLAN(AP_IF).active(True)
    router_channel = channel
    bench.frequency = 2407 + 5 * channel


def _require_started():
    if not is_started():
        raise OSError("Wifi Not Started")


class WLAN:
    PM_NONE, PM_PERFORMANCE, PM_POWERSAVE = range(3)

    def __init__(self, interface=STA_IF):
        self.interface = interface

    def active(self, state=None):
        global router_channel
        if state is not None:
            if state and not is_started():
                bench.frequency, bench.power = 2412, 20
            is_active[self.interface] = bool(state)
            if not is_active[STA_IF]:
                router_channel = None
        return is_active[self.interface]

    def disconnect(self):
        global router_channel
        _require_started()
        router_channel = None

    def config(self, *, channel=None, txpower=None, pm=None):
        global is_power_saving
        if channel is not None:
            _require_started()
            if router_channel or not 1 <= channel <= 13:
                raise RuntimeError("Wifi Unknown Error 0xffffffff")
            bench.frequency = 2407 + 5 * channel
        if txpower is not None:
            _require_started()
            if not 8 <= int(txpower * 4) <= 84:  # ESP-IDF counts in quarters of a dBm
                raise RuntimeError("Wifi Unknown Error 0x0102")
            bench.power = txpower
        if pm is not None:
            is_power_saving = pm != self.PM_NONE
