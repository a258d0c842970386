"""Finds the values in a study's journal that version 0.1.0 measured wrongly, or not at all.

`sweep` never reuses the results of other code. `plot` reads the journal of any version.
"""

from collections.abc import Mapping
from typing import Any

from kinswarm.tools.studies.worker import RunResult

_SELECTION_MEASURES = ("sf", "sf_r")
_SHAPE_MEASURES = ("mean_degree", "max_degree", "radius", "founders_left")


def is_outdated(result: RunResult, settings: Mapping[str, Any], name: str) -> bool:
    """Return whether the curve or measure `name` of a swarm's `result` must be recomputed.

    `settings` are the settings of the result's condition, by dotted key.
    """
    if "extinction_step" in result.measures or name in _SHAPE_MEASURES:
        return False
    if name == "active_robots" or _has_unequal_lives(result, settings):
        return True
    # SF counted a generation in which all genomes had the same fitness as perfect selection.
    fitness = zip(result.curves["mean_fitness"], result.curves["best_fitness"], strict=True)
    return name in _SELECTION_MEASURES and any(
        mean is not None and mean == best for mean, best in fitness
    )


def _has_unequal_lives(result: RunResult, settings: Mapping[str, Any]) -> bool:
    """Return whether lifetimes may have been truncated, or founders may have started late."""
    keys = ("stagger", "deaths", "joins", "reboot_chance")
    if any(settings.get(f"turnover.{key}") for key in keys) or settings.get("evolution.energy"):
        return True
    if settings.get("evolution.algorithm") == "original":  # it skips complete lifetimes only
        return False
    genome_count: int = settings["swarm.robots"] * settings["evolution.generations"]
    return result.measures["genomes"] != genome_count
