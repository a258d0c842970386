"""Selection that ignores fitness."""

from .medea import Robot


class UniformSelection(Robot):
    def select(self) -> int:
        return self.random.below(self.genomes.size)
