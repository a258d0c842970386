"""A user's firmware in which `fault` selects a bug, so that one build serves all the tests."""

from array import array

from kinswarm.firmware.buffers import read_uint
from kinswarm.firmware.fixed import sqrt
from kinswarm.firmware.medea import Robot


class Faulty(Robot):
    fault: int = 0
    gain: int = 1
    is_affected: bool = False

    def express(self) -> None:
        super().express()
        self.is_affected = read_uint(self.genome, 7, 3) == 7 and self.clock == 80

    def drive(self, sensors: "array[int]") -> None:  # 1
        super().drive(sensors)
        if self.is_affected and self.fault == 1:
            self.left = 20000

    def score(self, sensors: "array[int]") -> int:  # 2
        fault = self.fault * self.is_affected
        if fault == 2:
            return -1
        if fault == 3:
            return sensors[len(sensors)]  # 3
        if fault == 4:
            return 1 // (fault - 4)  # 4
        if fault == 5:
            return sqrt(70000)  # 5
        assert fault != 6, "no six"  # 6
        while fault == 7:  # 7
            pass
        return (abs(self.left) * self.gain) & 0x7FFF  # 8

    def select(self) -> int:  # 9
        return self.genomes.size if self.is_affected and self.fault == 9 else super().select()
