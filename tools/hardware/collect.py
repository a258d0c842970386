"""Tracks the status of a trial's robots while their records arrive."""

import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from kinswarm.tools.hardware.journal_download import JournalDownload
from kinswarm.tools.hardware.serial_reader import SerialReader
from kinswarm.tools.records.line_parser import format_robot_id, format_swarm_id, read_swarm_id
from kinswarm.tools.records.log_sources import read_record_indexes
from kinswarm.tools.records.record_index import RecordIndex, is_record
from kinswarm.tools.records.trial_directory import Trial

_POLL_INTERVAL_SECONDS = 0.25


@dataclass(frozen=True)
class RobotStatus:
    """One robot's status, computed from the records received so far."""

    robot: str
    swarm: str
    generation: int | None  # since its last boot; the founder is 1
    fitness: float | None  # of the last genome that ended its life
    lost: int  # genomes known to have no record; only a lower bound unless `is_finished`
    is_finished: bool
    port: str | None  # on which its last record arrived
    silent_seconds: float | None


@dataclass(frozen=True)
class Collection:
    """The status of a trial, as `collect` reports and returns it."""

    robots: list[RobotStatus]
    genomes: int
    ports: list[str]  # the open ports
    problems: dict[str, str]  # by port or robot
    journals: list[JournalDownload]
    other_swarms: dict[str, int]  # genome counts of other trials in the logs, by swarm id


class Collector:
    def __init__(self, directory: Path, trial: Trial | None) -> None:
        self._trial = trial
        self._indexes = read_record_indexes([directory])
        self._last_contacts: dict[tuple[int, int], tuple[str, float]] = {}

    def listen(
        self, reader: SerialReader, seconds: float | None, on_status: Callable[[Collection], object]
    ) -> Collection:
        """Read for `seconds`, or if that is None until every flashed robot has finished."""
        start_time = time.monotonic()
        with closing(reader):
            while True:
                reader.open_new_ports()
                time.sleep(_POLL_INTERVAL_SECONDS)
                on_status(status := self._consume_packets(reader))
                has_timed_out = seconds is not None and time.monotonic() >= start_time + seconds
                if has_timed_out or (seconds is None and self._have_all_finished(status)):
                    break
        return self._consume_packets(reader)

    def get_status(
        self, ports: list[str], problems: dict[str, str], downloads: list[JournalDownload]
    ) -> Collection:
        trial_indexes, other_swarms = {}, {}
        for swarm, index in sorted(self._indexes.items()):
            if self._trial is None or format_swarm_id(swarm) == self._trial.swarm:
                trial_indexes[swarm] = index
            else:
                other_swarms[format_swarm_id(swarm)] = len(index.summaries)
        robots = {
            (swarm, robot)
            for swarm in trial_indexes
            for robot in trial_indexes[swarm].list_robots()
        }
        if self._trial:
            robots |= {(int(self._trial.swarm, 16), int(name, 16)) for name in self._trial.robots}
        rows = [self._get_robot_status(swarm, robot) for swarm, robot in sorted(robots)]
        genomes = sum(len(index.summaries) for index in trial_indexes.values())
        id_conflicts = {
            f"Robot {format_robot_id(genome.robot)}": "Two boards have this id. Switch one off."
            for index in trial_indexes.values()
            for genome in index.conflicts
        }
        return Collection(rows, genomes, ports, problems | id_conflicts, downloads, other_swarms)

    def _consume_packets(self, reader: SerialReader) -> Collection:
        now = time.monotonic()
        for port, data in reader.take_packets():
            if is_record(data):
                swarm = read_swarm_id(data)
                self._last_contacts[swarm, self._indexes[swarm].add_record(data).robot] = (
                    port,
                    now,
                )
        return self.get_status(list(reader.ports), reader.problems, [])

    def _have_all_finished(self, status: Collection) -> bool:
        if not (self._trial and self._trial.robots):
            return False
        return all(row.is_finished for row in status.robots)

    def _get_robot_status(self, swarm: int, robot: int) -> RobotStatus:
        index = self._indexes.get(swarm) or RecordIndex()
        newest = index.get_newest_genome(robot)
        is_finished = index.has_finished(robot)
        last_retired = newest and newest._replace(counter=newest.counter - (not is_finished))
        port, contact_time = self._last_contacts.get((swarm, robot), (None, None))
        return RobotStatus(
            robot=format_robot_id(robot),
            swarm=format_swarm_id(swarm),
            generation=newest.counter + 1 if newest else None,
            fitness=index.get_fitness(last_retired) if last_retired else None,
            lost=index.count_missing(robot),
            is_finished=is_finished,
            port=port,
            silent_seconds=None if contact_time is None else time.monotonic() - contact_time,
        )
