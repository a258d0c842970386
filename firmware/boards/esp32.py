"""Any ESP32 with a two-input H-bridge for each wheel, and analog proximity sensors."""

from array import array

from machine import ADC, PWM, Pin

from ..fixed import SENSOR_ONE, WHEEL_ONE


class Wheel:
    def __init__(self, pins: "tuple[int, ...]") -> None:
        # Without a duty, a PWM starts at half power.
        self.forward, self.backward = [PWM(Pin(pin), freq=1000, duty_u16=0) for pin in pins]

    def set_speed(self, speed: int) -> None:
        # Set the inactive input first, so that the two are never high together.
        (self.forward if speed < 0 else self.backward).duty_u16(0)
        (self.backward if speed < 0 else self.forward).duty_u16(abs(speed) * 65535 // WHEEL_ONE)


def open_sensor(pin: int) -> ADC:
    """Open `pin` and read it once, because an ADC2 pin fails only when read with the radio on."""
    try:
        sensor = ADC(Pin(pin), atten=ADC.ATTN_11DB)
        sensor.read_u16()
    except (OSError, ValueError):
        raise ValueError(f"esp32.sensor_pins: cannot read pin {pin}. Use ADC1 pins.")  # noqa: B904
    return sensor


class Body:
    def __init__(self, settings: "dict[str, tuple[int, ...]]") -> None:
        self.left = Wheel(settings["left_pins"])
        self.right = Wheel(settings["right_pins"])
        self.adcs = [open_sensor(pin) for pin in settings["sensor_pins"]]
        self.clear_levels = settings["sensor_clear"]
        self.contact_levels = settings["sensor_contact"]

    def read(self, sensors: "array[int]") -> None:
        for index in range(len(self.adcs)):
            level = self.adcs[index].read_u16() - self.clear_levels[index]
            proximity = (
                level * SENSOR_ONE // (self.contact_levels[index] - self.clear_levels[index])
            )
            sensors[index] = max(0, min(proximity, SENSOR_ONE))

    def drive(self, left: int, right: int) -> None:
        self.left.set_speed(left)
        self.right.set_speed(right)

    def stop(self) -> None:
        self.drive(0, 0)  # the PWMs stay on, to hold the bridge's inputs low
