"""Reads many serial ports, which may appear and disappear. Bytes are logged before parsing."""

import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from queue import SimpleQueue

import serial

from kinswarm.hostsim.errors import KinswarmError
from kinswarm.tools.hardware.connection import open_port, restart_program
from kinswarm.tools.hardware.source_map import TracebackTranslator
from kinswarm.tools.records.line_parser import LineParser
from kinswarm.tools.records.trial_directory import RawLog

# A port's buffer holds a third of a second at full speed, and waking for each byte costs far more.
_READ_INTERVAL_SECONDS = 0.05
_SYNC_INTERVAL_SECONDS = 5
_MAX_CONSECUTIVE_READS = 32  # so that a port that never pauses can still be closed


class SerialReader:
    def __init__(
        self, directory: Path, find_ports: Callable[[], list[str]], should_restart: bool
    ) -> None:
        self.ports: dict[str, threading.Thread] = {}  # the open ports
        self.problems: dict[str, str] = {}  # by port, the reason that it is not open
        self._tracebacks: dict[str, TracebackTranslator] = {}  # by port
        self._directory = directory
        self._find_ports = find_ports
        self._ports_to_restart = set(find_ports() if should_restart else ())
        self._queue: SimpleQueue[tuple[str, list[bytes]] | OSError] = SimpleQueue()
        self._stop_event = threading.Event()

    def open_new_ports(self) -> None:
        self.ports = {port: thread for port, thread in self.ports.items() if thread.is_alive()}
        self.problems = {
            port: f"The program stopped: {tracebacks.failure}"
            for port, tracebacks in self._tracebacks.copy().items()
            if tracebacks.failure
        }
        for port in self._find_ports():
            if port in self.ports:
                continue
            try:
                arguments = (port, open_port(port, 0), port in self._ports_to_restart)
            except KinswarmError as error:
                self.problems[port] = str(error)
            else:
                self._ports_to_restart.discard(port)
                self.ports[port] = threading.Thread(
                    target=self._run_port_thread, args=arguments, daemon=True
                )
                self.ports[port].start()

    def take_packets(self) -> list[tuple[str, bytes]]:
        """Return the packets received since the last call, each with its port."""
        packets = []
        for _ in range(self._queue.qsize()):
            item = self._queue.get()
            if isinstance(item, OSError):
                raise item
            packets += [(item[0], data) for data in item[1]]
        return packets

    def close(self) -> None:
        self._stop_event.set()
        for thread in self.ports.values():
            thread.join()

    def _run_port_thread(self, name: str, port: serial.Serial, restart_first: bool) -> None:
        try:
            with (
                port,
                closing(RawLog(self._directory, name)) as log,
                suppress(serial.SerialException),  # it was unplugged
            ):
                if restart_first:
                    restart_program(port)
                self._copy_to_log(name, port, log)
        except OSError as error:
            self._queue.put(error)

    def _copy_to_log(self, name: str, port: serial.Serial, log: RawLog) -> None:
        scanner, sync_time, is_stopping = LineParser(), time.monotonic(), False
        tracebacks = self._tracebacks[name] = TracebackTranslator(self._directory)
        while not is_stopping:
            is_stopping = self._stop_event.wait(_READ_INTERVAL_SECONDS)
            for _ in range(_MAX_CONSECUTIVE_READS):
                if not (data := port.read(4096)):
                    break
                log.write(tracebacks.annotate(data))
                self._queue.put((name, scanner.feed(data)))
            if time.monotonic() > sync_time + _SYNC_INTERVAL_SECONDS:
                log.sync()
                sync_time = time.monotonic()
