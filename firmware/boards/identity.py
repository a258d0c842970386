"""A robot's persistent id and boot count, which together keep genome ids unique.

Two files are written alternately, so that power loss during a write leaves one of them intact.
"""

import random

IDENTITY_FILES = ("ks_id0.txt", "ks_id1.txt")


def parse_identity(text: str) -> "tuple[int, int]":
    """Return the boot count and robot id. Raises `ValueError` if `text` lacks its final `.`."""
    boot_count, robot_id = text[: text.index(".")].split()
    return int(boot_count), int(robot_id, 16)


def format_identity(boot_count: int, robot_id: int) -> str:
    return "%d %06X." % (boot_count, robot_id)  # noqa: UP031 (the micro:bit has no f-strings)


def allocate_boot() -> "tuple[int, int]":
    """Return the robot's id and an unused boot number, after storing the new boot count."""
    latest, skipped_boots = (-1, 0), 0
    for name in IDENTITY_FILES:
        try:
            with open(name) as file:
                latest = max(latest, parse_identity(file.read()))
        except (OSError, ValueError):
            skipped_boots = 2  # the unreadable file may have held a higher count
    boot, robot_id = latest
    # A genome id holds 16 bits of the boot, so the robot takes a new id when they overflow.
    if boot < 0 or boot % 65536 + skipped_boots >= 65535:
        boot, robot_id = max(0, boot), random.getrandbits(24)
    boot += skipped_boots
    with open(IDENTITY_FILES[~boot & 1], "w") as file:
        file.write(format_identity(boot + 1, robot_id))
    return robot_id, boot % 65536
