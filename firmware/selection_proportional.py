"""Fitness-proportional selection."""

from .medea import Robot


class ProportionalSelection(Robot):
    def select(self) -> int:
        """Use rejection sampling, because the sum of fitnesses could overflow a small integer."""
        genomes = self.genomes
        max_fitness = 0
        for entry in range(genomes.size):
            max_fitness = max(max_fitness, genomes.fitness(entry))
        while True:
            entry = self.random.below(genomes.size)
            if max_fitness == 0 or self.random.below(max_fitness) < genomes.fitness(entry):
                return entry
