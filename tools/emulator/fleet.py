"""Runs the boards and the arena in real time, on one thread."""

import selectors
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Protocol, Self

from kinswarm.hostsim.config.boards import DRIVER_MODULES, SBOT_DRIVER
from kinswarm.hostsim.config.schema import Experiment
from kinswarm.hostsim.errors import KinswarmError
from kinswarm.tools.emulator.arena import Arena
from kinswarm.tools.emulator.board import Board
from kinswarm.tools.hardware.driver_config import check_hardware_support
from kinswarm.tools.hardware.packer import FILE_PREFIX
from kinswarm.tools.storage.atomic import FilePath, to_user_path
from kinswarm.tools.storage.directory_types import DirectoryType, check_output_directory
from kinswarm.tools.storage.lock import lock_directory

MAX_BOARDS = 100
MAX_SPEED = 100


class World(Protocol):
    def step(self) -> None: ...


class Fleet:
    """Emulated robots and gateways, from `kinswarm.fleet`, which run inside a `with` block.

    The methods identify a `board` by the path of its first port, as listed in `robots` and
    `gateways`, and raise `KinswarmError` for any other path.
    """

    is_sbot = False

    def __init__(
        self, experiment: Experiment, directory: Path, gateways: int, speed: float
    ) -> None:
        if not 0 <= gateways <= MAX_BOARDS - experiment.swarm.robots:
            raise KinswarmError(
                f"A fleet has up to {MAX_BOARDS} boards, not {experiment.swarm.robots:,} robots "
                f"and {gateways} gateways. Lower swarm.robots, or use `run` for a larger swarm."
            )
        check_hardware_support(experiment)
        if experiment.turnover.is_on:
            raise KinswarmError(
                "A fleet's boards keep their own time, and you switch them yourself, so it takes "
                "no [turnover] settings."
            )
        if not 0.01 <= speed <= MAX_SPEED:
            raise KinswarmError(f"speed must be from 0.01 to {MAX_SPEED}, not {speed}.")
        check_output_directory(directory, DirectoryType.FLEET, resume=True)
        self.robots = [
            directory / "ports" / f"robot-{index:02}" for index in range(experiment.swarm.robots)
        ]
        self.gateways = [directory / "ports" / f"gateway-{index}" for index in range(gateways)]
        self._experiment, self._directory, self._speed = experiment, directory, speed
        self.on_trial_end: Callable[[object], object] = id  # called with each s-bot trial's outcome
        self._boards: dict[Path, Board] = {}
        self._lock = threading.Lock()
        self._stop_event = threading.Event()
        self._error: Exception | None = None

    def __enter__(self) -> Self:
        setup: dict[str, Any] = {
            "drivers": [FILE_PREFIX + name for name in DRIVER_MODULES],
            "sensors": len(self._experiment.robot.sensor_angles),
            "rate": self._speed,
            "sbot_driver": FILE_PREFIX + SBOT_DRIVER,
            "is_sbot": self.is_sbot,
        }
        with ExitStack() as stack:
            self._lock_directory(stack)
            selector = stack.enter_context(selectors.DefaultSelector())
            for port in self.robots + self.gateways:
                board = Board(self._directory / "boards" / port.name, port, setup, selector)
                self._boards[port] = board
                stack.callback(board.close)
            boards = list(self._boards.values())
            arena = self._open_arena(boards[: len(self.robots)], boards[len(self.robots) :])
            for board in boards:
                board.plug()
                board.power_on()
            thread = threading.Thread(
                target=self._run_event_loop, args=(selector, arena), daemon=True
            )
            thread.start()
            stack.callback(thread.join)
            stack.callback(self._stop_event.set)
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()
        if self._error:
            raise self._error

    def wait(self, seconds: float | None = None) -> None:
        """Block for `seconds`, or if that is None until the fleet stops."""
        self._stop_event.wait(seconds)

    def unplug(self, board: FilePath) -> None:
        """Remove the port of `board`. The board keeps running."""
        self._apply_to_board(board, Board.unplug)

    def plug(self, board: FilePath, port: FilePath | None = None) -> None:
        """Restore the port of `board`, at the path `port` if that is given."""
        self._apply_to_board(
            board, lambda target: target.plug(to_user_path(port) if port else None)
        )

    def power_off(self, board: FilePath) -> None:
        """Switch `board` off."""
        self._apply_to_board(board, Board.power_off)

    def reboot(self, board: FilePath) -> None:
        """Switch `board` off and on again."""
        self._apply_to_board(board, Board.power_on)

    def files(self, board: FilePath) -> Path:
        """Return the directory that is the file system of `board`."""
        return self._get_board(board).files

    def console(self, board: FilePath) -> Path:
        """Return the log of everything that `board` has printed, even while it was unplugged."""
        return self._get_board(board).console

    def _open_arena(self, robots: Sequence[Board], gateways: Sequence[Board]) -> World:
        return Arena(self._experiment, robots, gateways)

    def _get_board(self, board: FilePath) -> Board:
        if (port := to_user_path(board)) not in self._boards:
            raise KinswarmError(f"{board} is not a board of this fleet.")
        return self._boards[port]

    def _apply_to_board(self, board: FilePath, action: Callable[[Board], None]) -> None:
        with self._lock:
            action(self._get_board(board))

    def _lock_directory(self, stack: ExitStack) -> None:
        busy_message = f"A fleet is already running in {self._directory}."
        stack.enter_context(lock_directory(self._directory / "ports", busy_message))
        # A fleet that was killed leaves symlinks to terminals that may since have been reused.
        for link in (self._directory / "ports").iterdir():
            if link.is_symlink():
                link.unlink()

    def _run_event_loop(self, selector: selectors.BaseSelector, arena: World) -> None:
        period = self._experiment.board.step_ms / 1000 / self._speed
        next_step_time = time.monotonic()
        try:
            while not self._stop_event.is_set():
                events = selector.select(min(max(0, next_step_time - time.monotonic()), 0.1))
                with self._lock:
                    for key, _ in events:
                        key.data()
                    if (now := time.monotonic()) >= next_step_time:
                        arena.step()
                        next_step_time = max(next_step_time + period, now)
        except Exception as error:
            self._error = error
            self._stop_event.set()
