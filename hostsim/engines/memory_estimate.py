"""Estimates the memory that one robot needs on each engine."""

from array import array
from typing import NamedTuple

from kinswarm.firmware.medea import Robot

_MAX_DEPTH = 5


class MemoryEstimate(NamedTuple):
    robot: int  # bytes, without its genome list
    entry: int  # bytes for each entry of that list


def estimate_robot_memory(prototype: Robot, engine: str) -> MemoryEstimate:
    """Estimate the memory on `engine` from `prototype`, whose genome list has one entry."""
    packet_size, item_count = len(prototype.genome), _count_items(prototype)
    if engine == "compiled":
        return MemoryEstimate(
            max(1500, 4 * item_count), packet_size + 8
        )  # an entry also has a sender and a slot
    return MemoryEstimate(max(8000, 16 * item_count), 2 * packet_size + 160)


def _count_items(value: object, depth: int = 0) -> int:
    """Count array and list items. The depth is limited, since objects may form cycles."""
    if isinstance(value, bytearray | array):
        return len(value)
    parts = value if isinstance(value, list) else getattr(value, "__dict__", {}).values()
    return 1 + sum(_count_items(part, depth + 1) for part in parts if depth < _MAX_DEPTH)
