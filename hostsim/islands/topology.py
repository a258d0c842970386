"""Migration topologies, as directed routes between islands."""

from collections.abc import Iterable, Iterator
from itertools import permutations
from math import isqrt

from kinswarm.hostsim.config.island_schema import Islands
from kinswarm.hostsim.errors import KinswarmError
from kinswarm.hostsim.islands.rng import Purpose, derive_stream_key, draw_uniform

Route = tuple[int, int]  # source and target island


def create_routes(islands: Islands, seed: int) -> list[Route]:
    """Return the sorted routes of `islands.topology`, without duplicates or self-loops."""
    if islands.edges and islands.topology != "graph":
        raise KinswarmError(
            f"islands.edges is for the topology graph, not {islands.topology}. "
            "Remove one of the two."
        )
    return sorted(
        {(source, target) for source, target in _generate_routes(islands, seed) if source != target}
    )


def _generate_routes(islands: Islands, seed: int) -> Iterable[Route]:
    island_count = islands.count
    ring = ((island, (island + 1) % island_count) for island in range(island_count))
    match islands.topology:
        case "ring":
            return ring
        case "two-way-ring":
            return _add_reverse_routes(ring)
        case "barabasi-albert":
            return _add_reverse_routes(
                _generate_barabasi_albert_edges(island_count, islands.attachments, seed)
            )
        case "lattice":
            return _add_reverse_routes(_generate_torus_edges(island_count))
        case "hypercube":
            # If `island_count` is not a power of two, the missing vertices are omitted.
            pairs = (
                (source, source ^ 1 << bit) for source in range(island_count) for bit in range(10)
            )
            return ((source, target) for source, target in pairs if target < island_count)
        case "complete":
            return ((source, target) for source, target in permutations(range(island_count), 2))
        case "none":
            return ()
        case "graph":
            return _check_edges(islands.edges, island_count)


def _add_reverse_routes(pairs: Iterable[Route]) -> Iterator[Route]:
    for source, target in pairs:
        yield from ((source, target), (target, source))


def _generate_torus_edges(island_count: int) -> Iterator[Route]:
    """Yield the edges of the most nearly square torus with `island_count` vertices."""
    row_count = max(side for side in range(1, isqrt(island_count) + 1) if island_count % side == 0)
    column_count = island_count // row_count
    for island in range(island_count):
        yield island, island - island % column_count + (island + 1) % column_count
        yield island, (island + column_count) % island_count


def _generate_barabasi_albert_edges(
    island_count: int, attachments: int, seed: int
) -> Iterator[Route]:
    """Attach each island to `attachments` earlier ones, chosen in proportion to their degree."""
    key, draw_index = derive_stream_key(seed, Purpose.TOPOLOGY), 0
    endpoints: list[int] = []
    for island in range(1, island_count):
        neighbours = set(range(island)) if island <= attachments else set()
        while len(neighbours) < min(island, attachments):
            neighbours.add(endpoints[int(draw_uniform(key, draw_index) * len(endpoints))])
            draw_index += 1
        for neighbour in sorted(neighbours):
            endpoints += (island, neighbour)
            yield island, neighbour


def _check_edges(edges: tuple[tuple[int, ...], ...], island_count: int) -> Iterator[Route]:
    if not edges:
        raise KinswarmError("The topology graph needs islands.edges, such as [[0, 1], [1, 0]].")
    for source, target in edges:
        if max(source, target) >= island_count:
            raise KinswarmError(
                f"islands.edges has [{source}, {target}], but with islands.count = {island_count} "
                f"the islands are numbered 0 to {island_count - 1}."
            )
        yield source, target
