"""Foraging and phototaxis: tasks in which the last sensor is the world's reward."""

from array import array

from .fixed import FITNESS_ONE, SENSOR_ONE
from .medea import Robot


class RewardFitness(Robot):
    def score(self, sensors: "array[int]") -> int:
        """Return the last sensor in Q15: the collected item's value, or the light intensity."""
        return sensors[len(sensors) - 1] * (FITNESS_ONE // SENSOR_ONE)
