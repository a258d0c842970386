"""Horizontal transfer: a mature robot that receives a fitter genome copies some of its genes.

A genome is mature after `maturation` scored steps, and robots compare the means of that many latest
scores. An immature genome neither sends nor receives. A genome that receives no fitter one for a
lifetime is followed by an unchanged child of the same `age`.
"""

from array import array

from .buffers import read_uint, write_uint
from .crossover import cross_weights, write_other_parent
from .medea import Robot
from .packet import FITNESS, FITNESS_SIZE, MAGIC, MAGIC_OFFSET, is_genome


class HorizontalTransfer(Robot):
    maturation: int = 50
    transfer_share: int = 500  # in thousandths
    age: int  # up to `maturation`
    maturation_ring: list[int]  # a ring buffer of the latest scores
    maturation_ring_index: int
    maturation_ring_sum: int

    def __init__(self, *arguments: int) -> None:
        super().__init__(*arguments)
        self.maturation_ring = [0] * self.maturation
        self.age = self.maturation_ring_index = self.maturation_ring_sum = 0

    def score(self, sensors: "array[int]") -> int:
        score = super().score(sensors)
        self.maturation_ring_sum += score - self.maturation_ring[self.maturation_ring_index]
        self.maturation_ring[self.maturation_ring_index] = score
        self.maturation_ring_index = (
            self.maturation_ring_index + 1
            if self.maturation_ring_index + 1 < self.maturation
            else 0
        )
        self.age = min(self.age + 1, self.maturation)
        return score

    def assess(self, sensors: "array[int]") -> bool:
        return super().assess(sensors) or self.genomes.size > 1

    def broadcast(self) -> bytearray:
        genome = super().broadcast()
        genome[MAGIC_OFFSET] = MAGIC if self.age == self.maturation else 0
        write_uint(genome, FITNESS, FITNESS_SIZE, self.maturation_ring_sum // self.maturation)
        return genome

    def receive(self, received_packet: "bytes | bytearray") -> None:
        """Store only fitter genomes. Forward invalid packets, so that they are counted."""
        if not is_genome(received_packet, len(self.genome), self.swarm) or (
            self.age == self.maturation
            and read_uint(received_packet, FITNESS, FITNESS_SIZE)
            > self.maturation_ring_sum // self.maturation
        ):
            super().receive(received_packet)

    def reproduce(self) -> None:
        genomes = self.genomes
        self.enlist()
        parent = genomes.packet(0)
        other_parent = parent
        crossover_count = 0
        if genomes.size > 1:
            genomes.size -= 1
            genomes.swap(0, genomes.size)
            donor = genomes.packet(self.select())
            weights = self.controller.weights
            crossover_count = max(1, (self.transfer_share * len(weights) + 500) // 1000)
            if 2 * crossover_count >= len(weights):  # the primary parent contributes most genes
                parent = donor
                crossover_count = len(weights) - crossover_count
            else:
                other_parent = donor
            self.inherit(parent)
            cross_weights(weights, other_parent, crossover_count, self.random)
            self.mutate(weights)
            self.age = 0
        self.descend(parent)
        if crossover_count:
            write_other_parent(self.record, other_parent)
