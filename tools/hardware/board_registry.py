"""The boards of a trial. The threads that flash them share one registry."""

import secrets
import threading
from itertools import count
from pathlib import Path

from kinswarm.tools.records.line_parser import format_robot_id
from kinswarm.tools.records.trial_directory import Trial, write_trial


class BoardRegistry:
    def __init__(self, directory: Path, trial: Trial) -> None:
        self._directory = directory
        self._trial = trial
        self._lock = threading.Lock()
        self._claimed_ids: set[str] = set()
        self._founder_indices = dict(trial.robots)

    def has_board(self, board_id: str | None) -> bool:
        return board_id in self._trial.robots or board_id in self._trial.gateways

    def claim_id(self, board_id: str | None) -> str:
        """Return `board_id`, or a new random id if it is None or another board has claimed it."""
        with self._lock:
            while board_id is None or board_id in self._claimed_ids:
                random_id = format_robot_id(secrets.randbits(24))
                board_id = None if self.has_board(random_id) else random_id
            self._claimed_ids.add(board_id)
            return board_id

    def assign_founder(self, robot_id: str) -> list[int]:
        """Return the founder's weights for `robot_id`, or an empty list for a random founder."""
        with self._lock:
            free_index = next(
                index for index in count() if index not in self._founder_indices.values()
            )
            index, founders = (
                self._founder_indices.setdefault(robot_id, free_index),
                self._trial.founders,
            )
            return founders[index % len(founders)].weights if founders else []

    def save_manifest(self, board_id: str | None = None, is_gateway: bool = False) -> None:
        """Write the manifest, adding `board_id`, whose bundle must be completely installed."""
        with self._lock:
            if board_id and not is_gateway:
                self._trial.robots[board_id] = self._founder_indices[board_id]
            elif board_id and board_id not in self._trial.gateways:
                self._trial.robots.pop(board_id, None)
                self._trial.gateways.append(board_id)
            write_trial(self._directory, self._trial)
