"""An original ESP32's pins, with an H-bridge and infrared sensors on them. See `bench`.

To wire it in another way, change `wheel_pins` and `sensor_pins`. `levels[pin] = 1234` overrides
what a sensor would read from `bench.distances`.
"""

import bench
import network

PINS = set(range(20)) | {21, 22, 23, 25, 26, 27} | set(range(32, 40))
ADC1 = range(32, 40)
ADC2 = (0, 2, 4, 12, 13, 14, 15, 25, 26, 27)

wheel_pins = ((25, 26), (27, 13))
sensor_pins = (36, 39, 34, 35, 32)
levels = {}
duties = {}
has_moved = False
was_braked = False  # both inputs of one bridge were high at once


class Pin:
    def __init__(self, number):
        if number not in PINS:
            raise ValueError("invalid pin")
        self.number = number


class PWM:
    def __init__(self, pin, freq=5000, *, duty_u16=32768):
        if pin.number >= 34:  # inputs only
            raise OSError(-0x102, "ESP_ERR_INVALID_ARG")
        self.number = pin.number
        self.duty_u16(duty_u16)

    def duty_u16(self, duty):
        global has_moved, was_braked
        if not isinstance(duty, int):
            raise TypeError("can't convert float to int")
        if not 0 <= duty <= 65535:
            raise ValueError("duty_u16 must be from 0 to 65535")
        if duty and bench.consume_fault("drive"):
            raise OSError(-0x103, "ESP_ERR_INVALID_STATE")
        duties[self.number] = duty
        for side, pins in enumerate(wheel_pins):
            forward, backward = duties.get(pins[0], 0), duties.get(pins[1], 0)
            bench.wheels[side] = (forward - backward) / 65535
            has_moved |= forward != backward
            was_braked |= forward > 0 and backward > 0


class ADC:
    ATTN_0DB, ATTN_2_5DB, ATTN_6DB, ATTN_11DB = range(4)

    def __init__(self, pin, *, atten=3):
        if pin.number not in ADC1 and pin.number not in ADC2:
            raise ValueError("invalid pin")
        self.number = pin.number
        self.full_scale_mv = (950, 1250, 1750, 2450)[atten]

    def read_u16(self):
        if (self.number in ADC2 and network.is_started()) or bench.consume_fault("read"):
            raise OSError(116, "ESP_ERR_TIMEOUT")
        level = levels.get(self.number)
        if level is None:
            distance = bench.distances[sensor_pins.index(self.number)]
            level = 54000 - int(600 * min(distance, 80))
        raw = min(level * 2450 // self.full_scale_mv, 65535) >> 4  # 12 bits
        return raw << 4 | raw >> 8
