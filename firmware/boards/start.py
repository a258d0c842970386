"""The entry point of a robot's `main.py`, which passes in the firmware and driver classes."""

import os
from array import array

from .identity import allocate_boot
from .main_loop import MainLoop

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from ..drivers import Body, Radio
    from .journal import Journal

    Settings = dict[str, Any]


def run_robot(
    settings: "Settings",
    create_robot: "Callable[..., Any]",
    create_body: "Callable[[Settings], Body]",
    create_radio: "Callable[[Settings], Radio]",
    journals: "list[Journal]",
    enable_tracing: "Callable[[MainLoop, list[Journal], Settings], None] | None" = None,
) -> None:
    """Run one trial. The first of `journals`, if any, stores records, and the second the trace."""
    # Plugging in a robot to read its journal must not start it again.
    if settings["end"] in os.listdir():
        print("This trial is over.")
        return
    robot = create_robot(*settings["robot"])
    radio = create_radio(settings)
    store_line = journals[0].append if journals else len
    loop = MainLoop(robot, create_body(settings), radio, store_line, settings)
    try:
        robot.start(bytes(settings["seed"]), *allocate_boot())
        if settings["weights"]:
            robot.adopt(array("h", settings["weights"]))
        if enable_tracing:
            enable_tracing(loop, journals, settings)
        loop.run_generations(settings["generations"])
    finally:
        loop.call_guarded(loop.body.stop)
        for journal in journals:
            loop.call_guarded(journal.flush)
    open(settings["end"], "w").close()
    loop.repeat_last_record()
