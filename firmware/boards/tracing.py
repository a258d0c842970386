"""Records the main loop's calls to a robot, for `replay`. See docs/formats.md."""

import struct

from .. import packet
from ..buffers import write_uint
from .console import print_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from array import array
    from collections.abc import Callable

    from ..medea import Robot
    from .journal import Journal
    from .main_loop import MainLoop

STARTED, STEPPED, RECEIVED, RETIRED, REPRODUCED = range(5)
STEP_OUTPUTS = "<hhB"  # the wheels, and whether the life is over
TRACE_REVISION = 1


def enable_tracing(
    loop: "MainLoop", journals: "list[Journal]", settings: "dict[str, object]"
) -> None:
    """Trace the calls of `loop`. The second of `journals`, if any, stores the trace."""
    store_line = journals[1].append if journals else len
    proxy = TracingProxy(loop.robot, lambda line: loop.call_guarded(store_line, line), settings)
    loop.robot = proxy  # type: ignore[assignment]


class TracingProxy:
    """Forwards each call of the main loop to `robot` exactly once, and emits a trace event.

    It wraps the robot instead of subclassing it, so calls between the firmware's own methods are
    not traced, and no attribute name can collide with the firmware's.
    """

    def __init__(
        self,
        robot: "Robot",
        store_line: "Callable[[bytearray], object]",
        settings: "dict[str, object]",
    ) -> None:
        """`robot` has been started, and has not yet run a step."""
        self.robot = robot
        self.store_line = store_line
        self.header = robot.record[: packet.FOUNDER + 1]
        self.header[packet.KIND] = packet.TRACE_KIND
        self.event_count = 0
        start = [settings[key] for key in ("robot", "seed", "weights", "is_stacked")]
        self.emit_event(STARTED, bytes(repr(start + [TRACE_REVISION]), "utf-8"))  # noqa: RUF005

    def __getattr__(self, name: str) -> object:
        return getattr(self.robot, name)

    def emit_event(self, kind: int, content: "bytes | bytearray") -> None:
        self.header[-1] = kind
        write_uint(self.header, packet.COUNTER, packet.COUNTER_SIZE, self.event_count)
        self.event_count += 1
        self.store_line(print_line(self.header + content))

    def drive(self, sensors: "array[int]") -> None:
        self.sensor_bytes = bytes(sensors)
        self.robot.drive(sensors)

    def assess(self, sensors: "array[int]") -> bool:
        left, right = self.robot.left, self.robot.right  # `assess` may change them
        is_due = bool(self.robot.assess(sensors))
        self.step_outputs = struct.pack(STEP_OUTPUTS, left, right, is_due)
        return is_due

    def broadcast(self) -> bytearray:
        """The loop calls it after `drive` and `assess`, so it completes the step's event."""
        genome = self.robot.broadcast()
        self.emit_event(STEPPED, self.step_outputs + self.sensor_bytes + genome)
        return genome

    def receive(self, received_packet: "bytes | bytearray") -> None:
        self.emit_event(RECEIVED, received_packet)
        self.robot.receive(received_packet)

    def retire(self) -> None:
        self.robot.retire()
        self.emit_event(RETIRED, self.robot.record)

    def reproduce(self) -> None:
        self.robot.reproduce()
        self.emit_event(REPRODUCED, self.robot.record)
