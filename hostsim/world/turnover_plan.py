"""The schedule of starts, joins and deaths, in the form that turnover.pxd reads."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kinswarm.hostsim.config.schema import Experiment

_NEVER = 2**63 - 1


class TurnoverPlan(NamedTuple):
    """`parameters` has the fields of TurnoverParameters. Each array has one element per robot."""

    parameters: dict[str, Any]
    start_steps: NDArray[np.int64]
    death_steps: NDArray[np.int64]
    is_present: NDArray[np.uint8]


def plan_turnover(experiment: Experiment, key: int) -> TurnoverPlan:
    """Draw the schedule from the random stream `key`."""
    turnover, robot_count = experiment.turnover, experiment.swarm.robots
    lifetime, generations = experiment.evolution.lifetime, experiment.evolution.generations
    # A bit generator's raw stream is the same in every NumPy; its distributions are not.
    order, delays, event_fractions = (
        np.random.PCG64(key).random_raw((3, robot_count)) >> 11
    ) / 2**53
    shuffled = np.argsort(order, kind="stable")
    dying, joining = shuffled[: turnover.deaths], shuffled[robot_count - turnover.joins :]

    def draw_event_steps(
        robot_indices: NDArray[np.intp], interval: tuple[float, ...]
    ) -> NDArray[np.int64]:
        first, last = (interval[0], interval[-1]) if interval else (0, generations)
        return np.asarray(
            (first + event_fractions[robot_indices] * (last - first)) * lifetime, np.int64
        )

    start_steps = (delays * turnover.stagger * lifetime).astype(np.int64)
    start_steps[joining] = draw_event_steps(joining, turnover.joins_between)
    death_steps = np.full(robot_count, _NEVER)
    death_steps[dying] = draw_event_steps(dying, turnover.deaths_between)
    is_present = np.ones(robot_count, np.uint8)
    is_present[joining] = 0
    parameters = {
        "reboot_probability": turnover.reboot_chance,
        "reboot_steps": turnover.reboot_steps,
        "lifetime": lifetime,
        "generations": generations,
        "remove_dead": turnover.remove_dead,
    }
    return TurnoverPlan(parameters, start_steps, death_steps, is_present)
