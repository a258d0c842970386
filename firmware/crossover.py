"""Uniform crossover, for algorithms with two parents."""

from array import array

from . import packet, record
from .buffers import copy_bytes, read_int16
from .rng import Random


def cross_weights(
    weights: "array[int]", other_parent: bytearray, gene_count: int, random: Random
) -> None:
    """Replace `gene_count` uniformly chosen `weights` by those of the packet `other_parent`."""
    for gene in range(len(weights)):
        if random.below(len(weights) - gene) < gene_count:
            weights[gene] = read_int16(other_parent, packet.WEIGHTS + packet.WEIGHT_SIZE * gene)
            gene_count -= 1


def write_other_parent(child_record: bytearray, other_parent: bytearray) -> None:
    """Write the id of the packet `other_parent` to `child_record`. Call this after `descend`."""
    copy_bytes(
        child_record,
        record.NEWEST + record.OTHER_PARENT,
        other_parent,
        packet.ID,
        record.OTHER_PARENT_SIZE,
    )
    child_record[record.NEWEST + record.HAS_OTHER] = 1
