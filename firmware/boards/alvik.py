"""The Arduino Alvik, through Arduino's own library."""

from array import array

from arduino_alvik import ArduinoAlvik

from ..fixed import SENSOR_ONE, WHEEL_ONE


class Body:
    def __init__(self, settings: "dict[str, int]") -> None:
        self.sensor_range = settings["sensor_range"]
        self.alvik = ArduinoAlvik()
        try:
            self.alvik.begin()  # blocks while the power switch is off
        except BaseException:  # Ctrl-C too, which would leave the library's thread running
            self.stop()
            raise

    def read(self, sensors: "array[int]") -> None:
        if not self.alvik.is_on():  # the library would keep returning stale distances
            raise OSError("the Alvik is switched off")
        for index, distance in enumerate(self.alvik.get_distance("mm")):
            distance_mm = self.sensor_range if distance is None else round(distance)
            distance_mm = max(0, min(distance_mm, self.sensor_range))
            sensors[index] = SENSOR_ONE - distance_mm * SENSOR_ONE // self.sensor_range

    def drive(self, left: int, right: int) -> None:
        self.alvik.set_wheels_speed(left * 100 / WHEEL_ONE, right * 100 / WHEEL_ONE, "%")

    def stop(self) -> None:
        self.alvik.stop()
