"""Truncation selection: any one of the `kept` best genomes."""

from kinswarm.firmware.medea import Robot


class Truncation(Robot):
    kept: int = 2

    def select(self) -> int:
        genomes = self.genomes
        chosen_rank = self.random.below(min(self.kept, genomes.size))
        for rank in range(chosen_rank + 1):  # a partial selection sort
            for entry in range(rank + 1, genomes.size):
                if genomes.fitness(entry) > genomes.fitness(rank):
                    genomes.swap(rank, entry)
        return chosen_rank
