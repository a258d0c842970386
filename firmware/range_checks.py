"""The layer that wraps a user's firmware in the simulator, and asserts the range of its results.

A failure is attributed to the user's method of the same name.
"""

from array import array

from .fixed import FITNESS_ONE, WHEEL_ONE
from .medea import Robot


class RangeChecks(Robot):
    def drive(self, sensors: "array[int]") -> None:
        super().drive(sensors)
        assert abs(self.left) <= WHEEL_ONE, self.left
        assert abs(self.right) <= WHEEL_ONE, self.right

    def score(self, sensors: "array[int]") -> int:
        score = super().score(sensors)
        assert 0 <= score <= FITNESS_ONE, score
        return score

    def select(self) -> int:
        entry = super().select()
        assert 0 <= entry < self.genomes.size, entry
        return entry
