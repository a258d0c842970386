"""A controller with one hidden layer."""

from array import array

from .fixed import SENSOR_ONE, sigmoid
from .medea import Robot


class MlpController:
    # By neuron: its input weights, its bias and its two output weights. Then the wheel biases.
    weights: "array[int]"
    left: int
    right: int

    def __init__(self, input_count: int, hidden_count: int) -> None:
        self.weights = array("h", [0] * (hidden_count * (input_count + 3) + 2))
        self.left = self.right = 0

    def drive(self, sensors: "array[int]") -> None:
        # Each term is within 2**25, so up to 30 sensors and 30 neurons fit a small integer.
        weights = self.weights
        input_count = len(sensors)
        left = weights[-2] * SENSOR_ONE
        right = weights[-1] * SENSOR_ONE
        for neuron in range(len(weights) // (input_count + 3)):
            offset = neuron * (input_count + 3)
            weighted_sum = weights[offset + input_count] * SENSOR_ONE
            for index in range(input_count):
                weighted_sum += weights[offset + index] * sensors[index]
            activation = sigmoid(weighted_sum) >> 4
            left += weights[offset + input_count + 1] * activation
            right += weights[offset + input_count + 2] * activation
        self.left = sigmoid(left)
        self.right = sigmoid(right)


class MlpRobot(Robot):
    hidden: int = 4

    def make_controller(self, input_count: int) -> MlpController:
        return MlpController(input_count, self.hidden)
