"""A CTRNN as the controller."""

from array import array

from .ctrnn import OUTPUT_ONE, Ctrnn
from .fixed import WHEEL_ONE
from .medea import Robot


class CtrnnController(Ctrnn):
    left: int
    right: int

    def __init__(self, input_count: int, hidden_count: int) -> None:
        super().__init__(input_count, hidden_count, 2)
        self.left = self.right = 0

    def drive(self, sensors: "array[int]") -> None:
        self.step(sensors)
        self.left = self.outputs[0] * (2 * WHEEL_ONE // OUTPUT_ONE) - WHEEL_ONE
        self.right = self.outputs[1] * (2 * WHEEL_ONE // OUTPUT_ONE) - WHEEL_ONE


class CtrnnRobot(Robot):
    hidden: int = 4
    controller: CtrnnController

    def make_controller(self, input_count: int) -> CtrnnController:
        return CtrnnController(input_count, self.hidden)

    def express(self) -> None:
        super().express()
        self.controller.reset()
