"""A robot that can be without a genome. It is then stationary, and only receives.

At the end of each generation it selects one of the genomes that it received, if there is any. Until
then `record` remains that of its last genome.
"""

from array import array

from .medea import Robot
from .packet import MAGIC, MAGIC_OFFSET


class Deactivatable(Robot):
    is_stopped: bool
    genomeless_step_count: int  # steps of this generation without a genome

    def __init__(self, *arguments: int) -> None:
        super().__init__(*arguments)
        self.is_stopped = False
        self.genomeless_step_count = 0

    def stop(self) -> None:
        """Deactivate the robot and clear `genomes`. Call this after `retire`."""
        self.is_stopped = True
        self.left = self.right = self.genome[MAGIC_OFFSET] = 0
        self.genomes.clear(self.random.below(0x10000000))

    def can_select_own_genome(self) -> bool:
        return not self.is_stopped

    def drive(self, sensors: "array[int]") -> None:
        if not self.is_stopped:
            super().drive(sensors)

    def assess(self, sensors: "array[int]") -> bool:
        if not self.is_stopped:
            return super().assess(sensors)
        self.genomeless_step_count += 1
        return self.life.count + self.genomeless_step_count >= self.lifetime

    def retire(self) -> None:
        if not self.is_stopped:
            super().retire()

    def reproduce(self) -> None:
        self._advance_birth_clock(self.genomeless_step_count)
        self.genomeless_step_count = 0
        if self.can_select_own_genome() or self.genomes.size > 1:
            super().reproduce()
            self.is_stopped = False
            self.genome[MAGIC_OFFSET] = MAGIC
        else:
            self._advance_birth_clock(self.life.count)
            self.life.clear()
            self.stop()

    def enlist(self) -> None:
        if self.can_select_own_genome():
            super().enlist()
        else:
            self.genomes.size -= 1
            self.genomes.swap(0, self.genomes.size)

    def _advance_birth_clock(self, step_count: int) -> None:
        self.clock = (self.clock - 0x3FFFFFFF - 1 + step_count) & 0x3FFFFFFF
