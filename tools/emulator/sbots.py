"""Two emulated s-bots in the simulator's world, running one trial after another.

Each step waits for both boards, so a trial is identical to the simulator's.
"""

import struct
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kinswarm.firmware.controller_sbot import SENSOR_COUNT
from kinswarm.hostsim.config.assembly_schema import Assembly
from kinswarm.hostsim.config.boards import SBOT_STEP_MS
from kinswarm.hostsim.config.keys import flatten_settings
from kinswarm.hostsim.config.loader import parse_experiment
from kinswarm.hostsim.errors import KinswarmError
from kinswarm.hostsim.islands.config import load_islands
from kinswarm.hostsim.islands.plan import plan_archipelago
from kinswarm.hostsim.self_assembly.build import TRIALS_PER_BLOCK
from kinswarm.hostsim.self_assembly.evaluate import create_trial_stepper
from kinswarm.hostsim.self_assembly.trial_sample import TrialSample
from kinswarm.tools.emulator.arena import receive_frames, send_frame
from kinswarm.tools.emulator.board import Board
from kinswarm.tools.emulator.fleet import Fleet
from kinswarm.tools.emulator.hardware import (
    SBOT_COMMAND,
    TRIAL_START_MARKER,
    encode_frame,
    get_payload,
)


class TrialOutcome(NamedTuple):
    trial: int
    steps: int
    gripped: bool
    collisions: int
    score: float

    def __str__(self) -> str:
        result = "gripped after" if self.gripped else "no grip in"
        return (
            f"Trial {self.trial}: {result} {self.steps} steps, {self.collisions} collisions, "
            f"score {self.score:.3g}."
        )


class SbotFleet(Fleet):
    """Two emulated s-bots. `outcomes` lists the finished trials, and `on_trial_end` gets each.

    The first 40 are those of `evaluate(champion, trials=40, seed=seed)`, and then they repeat.
    """

    is_sbot = True

    def __init__(self, assembly: Assembly, seed: int, directory: Path, speed: float) -> None:
        boards = {"swarm.robots": 2, "robot.sensor_angles": [0] * SENSOR_COUNT}
        experiment = parse_experiment(boards, {"board.step_ms": SBOT_STEP_MS}).experiment
        super().__init__(experiment, directory, 0, speed)
        self._sample = TrialSample(assembly, TRIALS_PER_BLOCK, seed)
        self.outcomes: list[TrialOutcome] = []

    def _record_outcome(self, outcome: TrialOutcome) -> None:
        self.outcomes.append(outcome)
        self.on_trial_end(outcome)

    def _open_arena(self, robots: Sequence[Board], gateways: Sequence[Board]) -> _SbotWorld:
        return _SbotWorld(self._sample, robots, self._record_outcome)


def create_sbot_fleet(
    directory: Path, seed: int | None, settings: Mapping[str, Any], gateways: int, speed: float
) -> SbotFleet:
    if gateways or any(not key.startswith("assembly.") for key in flatten_settings(settings)):
        raise KinswarmError("A fleet of s-bots has no gateway, and only the assembly.* settings.")
    (island_plan,) = plan_archipelago(
        load_islands(settings, {"seed": seed or 0, "islands.count": 1})
    ).islands
    return SbotFleet(island_plan.settings.assembly, island_plan.seed, directory, speed)


class _SbotWorld:
    def __init__(
        self,
        sample: TrialSample,
        boards: Sequence[Board],
        on_outcome: Callable[[TrialOutcome], None],
    ) -> None:
        self._sample, self._boards, self._record_outcome = sample, boards, on_outcome
        self._trial = 0
        self._world = create_trial_stepper(sample, 0)
        self._is_ready = [False, False]
        self._is_running = False
        self._commands: dict[int, tuple[int, ...]] = {}  # by side, for the step under way

    def step(self) -> None:
        for side, board in enumerate(self._boards):
            for content in map(get_payload, receive_frames(board.body)):
                if len(content) == struct.calcsize(SBOT_COMMAND):
                    self._commands[side] = struct.unpack(SBOT_COMMAND, content)
                else:  # its program has started, if that is empty, or else it has lost power
                    self._is_ready[side], self._is_running = not content, False
        if self._is_running and len(self._commands) == 2:
            self._apply_commands()
        elif not self._is_running and all(self._is_ready):
            self._world, self._is_running = create_trial_stepper(self._sample, 0), True
            self._send_sensors(TRIAL_START_MARKER)

    def _apply_commands(self) -> None:
        world, trial = self._world, self._trial % TRIALS_PER_BLOCK
        commands = np.zeros((3, 2, TRIALS_PER_BLOCK), np.intc)
        commands[:, :, trial] = np.transpose([self._commands[0], self._commands[1]])
        world.act(commands)
        view = world.view()
        if world.is_live and view["is_live"][trial]:
            self._send_sensors(0)
            return
        gripped, collisions = bool(view["grasp"][:, trial].any()), int(view["collisions"][trial])
        score = float(view["scores"][trial])
        self._record_outcome(TrialOutcome(self._trial, world.steps, gripped, collisions, score))
        self._trial, self._is_running = self._trial + 1, False

    def _send_sensors(self, marker: int) -> None:
        sensors = self._world.sense().reshape(SENSOR_COUNT, 2, TRIALS_PER_BLOCK)[
            :, :, self._trial % TRIALS_PER_BLOCK
        ]
        self._commands.clear()
        for board, readings in zip(self._boards, sensors.T, strict=True):
            send_frame(board.body, encode_frame(readings.astype("<i2").tobytes(), marker))
