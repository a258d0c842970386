from collections import Counter
from functools import cache

from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support.swarms import build_packet

from kinswarm.firmware.genome_list import GenomeList, compute_rank

create_packet = cache(build_packet)


def list_packets(genomes):
    return [bytes(genomes.packet(entry)) for entry in range(1, genomes.size)]


@given(
    receptions=st.lists(st.tuples(st.integers(0, 25), st.integers(0, 3)), max_size=120),
    capacity=st.integers(1, 12),
    key=st.integers(0, 2**28 - 1),
)
def test_list_keeps_latest_packet_of_lowest_ranked_senders(receptions, capacity, key):
    genomes = GenomeList(capacity, 80)
    for _ in range(2):  # no state may remain from the previous life
        genomes.swap(0, genomes.size - 1)
        genomes.clear(key)
        genomes.store(0, create_packet(99, 7))
        for sender, fitness in receptions:
            genomes.add(create_packet(sender, fitness))

        latest = dict(receptions)
        retained = sorted(latest, key=lambda sender: compute_rank(sender, key))[: capacity - 1]
        assert list_packets(genomes) == [
            create_packet(sender, latest[sender]) for sender in sorted(retained)
        ]
        assert genomes.overflow == len(latest) - len(retained)
        assert genomes.packet(0) == create_packet(99, 7)


def test_eviction_is_unbiased_across_senders():
    senders = [*range(16), 4096, 8192, 2**23, 2**24 - 1]
    retained = Counter()
    for draw in range(6000):
        key = draw * 0x9E3779B1 % 2**28
        retained.update(sorted(senders, key=lambda sender: compute_rank(sender, key))[:4])
    assert stats.chisquare([retained[sender] for sender in senders]).pvalue > 1e-3
