"""Linear rank selection: of n genomes, the worst has weight 1 and the best has weight n."""

from .medea import Robot


class RankSelection(Robot):
    def select(self) -> int:
        """Return the fitter entry of a uniformly drawn pair, which needs no sorting.

        If an entry may pair with itself, the k-th worst wins exactly k pairs.
        """
        genomes = self.genomes
        first_entry = self.random.below(genomes.size)
        second_entry = self.random.below(genomes.size + 1)
        if second_entry < genomes.size and genomes.fitness(second_entry) > genomes.fitness(
            first_entry
        ):
            return second_entry
        return first_entry
