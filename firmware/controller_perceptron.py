"""The default controller: a single layer from the sensors and a bias to two wheels."""

from array import array

from .fixed import SENSOR_ONE, sigmoid


class Perceptron:
    weights: "array[int]"  # the left wheel's, then the right's; each ends with its bias
    left: int
    right: int

    def __init__(self, sensor_count: int) -> None:
        self.weights = array("h", [0] * (2 * (sensor_count + 1)))
        self.left = self.right = 0

    def drive(self, sensors: "array[int]") -> None:
        self.left = self._compute_wheel_speed(sensors, 0)
        self.right = self._compute_wheel_speed(sensors, len(sensors) + 1)

    def _compute_wheel_speed(self, sensors: "array[int]", offset: int) -> int:
        # Each term is within 2**25, so up to 30 sensors fit a small integer.
        weights = self.weights
        weighted_sum = weights[offset + len(sensors)] * SENSOR_ONE
        for index in range(len(sensors)):
            weighted_sum += weights[offset + index] * sensors[index]
        return sigmoid(weighted_sum)
