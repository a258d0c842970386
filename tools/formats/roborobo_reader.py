"""Reads Roborobo's logs. A genome is named ROBOT::BIRTH, and founders have BIRTH 0."""

import io
import re
from array import array
from pathlib import Path

import numpy as np
import pyarrow as pa

from kinswarm.tools.formats.rows import FileFormatError, RowReader, open_input_stream
from kinswarm.tools.phylogeny.arrow import to_arrow

_GENOME = r"(\d{1,6})::(\d{1,12})\b"
_GENOME_LINE = re.compile(rf"\s*\d+\s*,\s*{_GENOME}\s*,\s*(.*)")
_DESCENT = re.compile(rf"descendsFrom\s*,\s*{_GENOME}\s*", re.IGNORECASE)
_FITNESS = re.compile(r"\bfitnessValue,(-?\d+\.?\d*(?:[eE][-+]?\d+)?)")
_TRAILER = re.compile(r"\s*#\s*(Stopped|Elapsed):")  # from closeRoborobo in roborobo.cpp
_MAX_ROBOTS = 10**6  # a genome's id is its birth times this, plus its robot

CAUTION = (
    "Roborobo's template (TemplateEEController::logLineage) logs the first genome of a robot's "
    "list as the parent, not the selected one. Unless your controller logs otherwise, this is not "
    "the true family tree."
)


def read_roborobo_rows(path: Path) -> RowReader | None:
    """Return None if `path` has no line about a genome's descent, fitness or end."""
    entries = array("q")  # of each genome: its line, its id and its parent's
    founders: dict[int, int] = {}
    fitness: dict[int, float] = {}
    deactivated_ids = set()
    finished = False
    with io.TextIOWrapper(open_input_stream(path), "utf-8-sig", errors="replace") as lines:
        for line_number, line in enumerate(lines, 1):
            match = _GENOME_LINE.match(line)
            descent = match and _DESCENT.fullmatch(match[3])
            if not descent and "descendsfrom" in line.lower() and line.lstrip()[0] != "#":
                raise FileFormatError(
                    f"line {line_number} is not ITERATION,ROBOT::BIRTH,descendsFrom,ROBOT::BIRTH."
                )
            if not match:
                finished = finished or bool(_TRAILER.match(line))
                continue
            finished = False
            genome = oldest_id = _parse_id(match)
            if descent:
                entries.extend((line_number, genome, oldest_id := _parse_id(descent)))
            elif score := _FITNESS.search(match[3]):
                fitness[genome] = float(score[1])
            elif match[3].startswith("genome,n/a"):
                deactivated_ids.add(genome)
            if oldest_id < _MAX_ROBOTS:
                founders.setdefault(oldest_id, line_number)
    if not (entries or fitness or deactivated_ids):
        return None
    has_descent = bool(entries)
    # A robot that lost its genome logs later births too, which are not genomes.
    inactive_robots = {genome % _MAX_ROBOTS for genome in deactivated_ids}
    if not has_descent and (
        not founders
        or any(
            genome >= _MAX_ROBOTS and genome % _MAX_ROBOTS not in inactive_robots
            for genome in fitness
        )
    ):
        raise FileFormatError(
            "it names genomes born after iteration 0, but has no descendsFrom line. The "
            "controller must call logLineage."
        )
    for founder in sorted(founders.keys() - set(entries[1::3])):
        entries.extend((founders[founder], founder, -1))
    line_numbers, ids, parents = np.array(entries).reshape(-1, 3).T
    for row in np.flatnonzero((parents >= 0) & ~np.isin(parents, ids))[:1]:
        raise FileFormatError(
            f"line {line_numbers[row]} has the parent {_format_label(parents[row])}, whose own "
            "descent is missing. Is the start of the log truncated?"
        )

    births, robots = np.divmod(ids, _MAX_ROBOTS)
    newest = np.zeros(robots.max() + 1, np.int64)
    np.maximum.at(newest, robots, ids)
    scores = np.array([fitness.get(genome, np.nan) for genome in ids.tolist()])
    columns = {
        "id": to_arrow(ids, pa.int64()),
        "ancestor_id": to_arrow(parents, pa.int64(), parents >= 0),
        "label": pa.array(map(_format_label, ids.tolist()), pa.string()),
        "origin_time": to_arrow(births, pa.int64()),
        "robot": to_arrow(robots, pa.int32()),
        "fitness": to_arrow(scores, pa.float64(), ~np.isnan(scores)),
        "extant": to_arrow(
            (ids == newest[robots]) & ~np.isin(ids, list(deactivated_ids)), pa.bool_()
        ),
    }
    return RowReader.from_table(
        pa.table(columns),
        lambda row: f"line {line_numbers[row]} ({_format_label(ids[row])})",
        cautions=(CAUTION,) if has_descent else (),
        finished=finished,
        flag_rule="newest_per_robot",
    )


def _parse_id(match: re.Match[str]) -> int:
    return int(match[2]) * _MAX_ROBOTS + int(match[1])


def _format_label(genome: int) -> str:
    return f"{genome % _MAX_ROBOTS}::{genome // _MAX_ROBOTS}"
