"""Flashes boards in parallel, with a trial's bundle or with a champion."""

import secrets
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field
from pathlib import Path

from kinswarm.hostsim.config.boards import BoardSpec, get_board_spec
from kinswarm.hostsim.config.schema import Experiment
from kinswarm.hostsim.errors import KinswarmError
from kinswarm.tools.hardware import install
from kinswarm.tools.hardware.board_registry import BoardRegistry
from kinswarm.tools.hardware.bundle import (
    Bundle,
    build_gateway_bundle,
    build_robot_bundle,
    has_end_marker,
)
from kinswarm.tools.hardware.connection import Connection, connect_board
from kinswarm.tools.hardware.journal_download import find_journals
from kinswarm.tools.hardware.source_map import TracebackTranslator, save_source_map
from kinswarm.tools.records.trial_directory import RawLog, Trial, format_current_time
from kinswarm.tools.storage.log_files import BACKUPS_DIRECTORY


@dataclass
class Flashed:
    """The result of flashing one board."""

    port: str
    is_gateway: bool
    robot: str | None = None  # its persistent id
    is_running: bool = False
    has_finished: bool = False  # it had finished this trial, and so was not changed
    backup: Path | None = None  # the backup of its replaced files
    journals: int = 0  # the count of journals that `collect` has not downloaded
    error: str | None = None
    journal_swarms: list[str] = field(default_factory=list)  # the swarm ids of those journals


class _ParallelFlasher(ABC):
    def __init__(self, directory: Path, model: BoardSpec, start: bool) -> None:
        self._directory = directory
        self._model = model
        self._start = start
        self._cancelled = threading.Event()

    def flash(
        self, robots: Sequence[str], gateways: Sequence[str], on_result: Callable[[Flashed], object]
    ) -> list[Flashed]:
        results = [Flashed(port, port in gateways) for port in (*gateways, *robots)]
        with ThreadPoolExecutor(len(results)) as pool:
            pending_futures = {pool.submit(self._flash_port, result) for result in results}
            try:
                for future in as_completed(list(pending_futures)):
                    pending_futures.remove(future)
                    on_result(future.result())
            finally:
                self._cancelled.set()
                for future in pending_futures:  # after Ctrl-C too, the backups must be reported
                    on_result(future.result())
        return results

    def _flash_port(self, result: Flashed) -> Flashed:
        try:
            with connect_board(result.port, self._model) as board:
                self._flash_board(board, result)
        except (KinswarmError, OSError) as error:
            result.error = str(error)
        return result

    @abstractmethod
    def _flash_board(self, board: Connection, result: Flashed) -> None: ...

    def _inspect_board(self, board: Connection, result: Flashed) -> list[str]:
        """Check the chip, record the board's journals in `result`, and return its file names."""
        install.check_chip(board, self._model.chip)
        file_names = board.list_files()
        journals = find_journals(file_names)
        result.journals, result.journal_swarms = len(journals), sorted(set(journals.values()))
        return file_names

    def _install_bundle(
        self, board: Connection, file_names: list[str], bundle: Bundle, result: Flashed
    ) -> None:
        backup_name = f"{format_current_time()}-{secrets.token_hex(2)}"
        backup_directory = (
            self._directory
            / BACKUPS_DIRECTORY
            / (result.robot or Path(result.port).name)
            / backup_name
        )
        replaced_names = install.back_up_replaced_files(board, file_names, bundle, backup_directory)
        result.backup = backup_directory if replaced_names else None
        save_source_map(bundle.source_map, self._directory, Path(result.port))
        install.install_bundle(
            board, self._model.chip, file_names, bundle, replaced_names, self._raise_if_cancelled
        )

    def _release_board(self, board: Connection, result: Flashed) -> None:
        board.exit_raw_repl()
        if self._start:
            self._raise_if_cancelled()
            log, tracebacks = (
                RawLog(self._directory, result.port),
                TracebackTranslator(self._directory),
            )
            result.is_running = install.start_program(board, log, tracebacks)

    def _raise_if_cancelled(self) -> None:
        if self._cancelled.is_set():
            raise KinswarmError("Flashing was interrupted. Flash it again.")


class ChampionFlasher(_ParallelFlasher):
    """Installs the same bundle on every board. A champion has no lineage, and so no trial."""

    def __init__(self, directory: Path, model: BoardSpec, bundle: Bundle, start: bool) -> None:
        super().__init__(directory, model, start)
        self._bundle = bundle

    def _flash_board(self, board: Connection, result: Flashed) -> None:
        file_names = self._inspect_board(board, result)
        result.robot = install.read_id(board, file_names)
        self._install_bundle(board, file_names, self._bundle, result)
        self._release_board(board, result)


class TrialFlasher(_ParallelFlasher):
    def __init__(self, directory: Path, trial: Trial, experiment: Experiment, start: bool) -> None:
        super().__init__(directory, get_board_spec(experiment.board.model), start)
        self._trial = trial
        self._experiment = experiment
        self._registry = BoardRegistry(directory, trial)
        self._registry.save_manifest()

    def _flash_board(self, board: Connection, result: Flashed) -> None:
        file_names = self._inspect_board(board, result)
        result.robot = self._assign_id(board, file_names)
        result.is_gateway |= result.robot in self._trial.gateways
        swarm = int(self._trial.swarm, 16)
        if has_end_marker(file_names, swarm) and not result.is_gateway:
            result.has_finished = True
            return board.exit_raw_repl()
        if result.is_gateway:
            bundle = build_gateway_bundle(self._experiment, swarm)
        else:
            bundle = build_robot_bundle(
                self._experiment, swarm, self._registry.assign_founder(result.robot)
            )
        self._install_bundle(board, file_names, bundle, result)
        self._registry.save_manifest(result.robot, result.is_gateway)
        self._release_board(board, result)

    def _assign_id(self, board: Connection, file_names: list[str]) -> str:
        stored_id = install.read_id(board, file_names)
        if self._registry.has_board(stored_id) and not self._has_trial_files(board, file_names):
            stored_id = None  # it is a copy of a board that was flashed in an earlier batch
        claimed_id = self._registry.claim_id(stored_id)
        if claimed_id != stored_id:
            install.write_id(board, claimed_id)
        return claimed_id

    def _has_trial_files(self, board: Connection, file_names: list[str]) -> bool:
        swarm = self._trial.swarm
        if any(swarm in name for name in file_names):
            return True
        return install.MAIN in file_names and b"%d" % int(swarm, 16) in board.read(install.MAIN)
