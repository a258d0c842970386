"""One emulated board: a MicroPython process, and a serial port that persists across resets."""

import json
import os
import random
import selectors
import signal
import socket
import subprocess
import termios
import time
import tty
from contextlib import suppress
from pathlib import Path
from typing import Any

from kinswarm.hostsim.engines.micropython import find_micropython
from kinswarm.tools.emulator import hardware
from kinswarm.tools.hardware.source_map import TracebackTranslator

_MAX_CLOCK_DRIFT = 0.005
_HEAP_SIZE = "4M"
_OUTPUT_TIMEOUT_SECONDS = 0.5  # then, as on a board, what the host has not read is dropped


class Board:
    """Only the thread that runs `selector` may call it."""

    def __init__(
        self, directory: Path, port: Path, setup: dict[str, Any], selector: selectors.BaseSelector
    ) -> None:
        self.port = port
        self.files = directory / "files"
        self.files.mkdir(parents=True, exist_ok=True)
        self.console = directory / "console.log"  # all of its output, plugged in or not
        self._console = self.console.open("ab", buffering=0)
        self._tracebacks = TracebackTranslator(directory)
        self.body, self._process_body = _create_socket_pair()
        self.radio, self._process_radio = _create_socket_pair()
        self._selector = selector
        self._setup = setup | {
            "files": str(self.files.resolve()),
            "body": self._process_body.fileno(),
            "radio": self._process_radio.fileno(),
            "rate": setup["rate"] * random.uniform(1 - _MAX_CLOCK_DRIFT, 1 + _MAX_CLOCK_DRIFT),
        }
        self._process: subprocess.Popen[bytes] | None = None
        self._terminal = -1
        self._port_descriptors: tuple[int, int] | None = None
        self._output_tail = b""
        self._pending_output, self._last_send_time = bytearray(), 0.0

    def plug(self, port: Path | None = None) -> None:
        self.unplug()
        self.port = port or self.port
        # Holding both ends keeps the port alive while no program has it open.
        self._port_descriptors = master, slave = os.openpty()
        tty.setraw(slave)
        os.set_blocking(master, False)
        self._selector.register(master, selectors.EVENT_READ, self._serve_port)
        self.port.unlink(missing_ok=True)
        self.port.symlink_to(os.ttyname(slave))

    def unplug(self) -> None:
        if self._port_descriptors:
            self.port.unlink(missing_ok=True)
            self._selector.unregister(self._port_descriptors[0])
            for end in self._port_descriptors:
                os.close(end)
            self._port_descriptors = None

    def power_on(self) -> None:
        self.power_off()
        self._emit_output(b"\0")
        self._start_process(["boot.py", "main.py"])

    def power_off(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()
            while self._emit_output(self._read_terminal()):
                pass
            self._selector.unregister(self._terminal)
            os.close(self._terminal)
            self._process = None
            with suppress(BlockingIOError):
                self._process_body.send(hardware.encode_frame(bytes(8)))  # the wheels stop

    def close(self) -> None:
        self.power_off()
        self.unplug()
        for resource in (
            self.body,
            self._process_body,
            self.radio,
            self._process_radio,
            self._console,
        ):
            resource.close()

    def _start_process(self, programs: list[str]) -> None:
        self._terminal, slave = os.openpty()
        # As on a board: no echo and no line editing, but Ctrl-C interrupts.
        tty.setraw(slave)
        modes = termios.tcgetattr(slave)
        modes[tty.LFLAG] |= termios.ISIG | termios.NOFLSH
        modes[tty.CC][termios.VQUIT] = modes[tty.CC][termios.VSUSP] = b"\0"
        termios.tcsetattr(slave, termios.TCSANOW, modes)
        first_tick = 2**30 - random.randrange(1, 20_000)  # so that the tick counter always wraps
        setup = self._setup | {
            "programs": programs,
            "first_tick": first_tick,
            "terminal": os.ttyname(slave),
        }
        options = ["-X", f"heapsize={_HEAP_SIZE}", "-i"]
        self._process = subprocess.Popen(
            [find_micropython(), *options, hardware.__file__],
            pass_fds=(self._process_body.fileno(), self._process_radio.fileno()),
            stdin=slave,
            stdout=slave,
            stderr=slave,
            start_new_session=True,
            env={"MICROPYPATH": ".frozen", "BOARD": json.dumps(setup)},
        )
        os.close(slave)
        os.set_blocking(self._terminal, False)
        self._selector.register(self._terminal, selectors.EVENT_READ, self._forward_output)

    def _serve_port(self) -> None:
        self._flush_output()
        with suppress(OSError):
            received = os.read(self._port_descriptors[0], 1024) if self._port_descriptors else b""
            if self._process:
                os.write(self._terminal, received)

    def _flush_output(self) -> None:
        if not self._port_descriptors:
            self._pending_output.clear()
            return
        with suppress(BlockingIOError):
            if sent_count := os.write(self._port_descriptors[0], self._pending_output):
                del self._pending_output[:sent_count]
                self._last_send_time = time.monotonic()
        events = selectors.EVENT_READ | (selectors.EVENT_WRITE if self._pending_output else 0)
        self._selector.modify(self._port_descriptors[0], events, self._serve_port)

    def _forward_output(self) -> None:
        if (
            not self._process
            or (output := self._read_terminal()) is None
            or self._emit_output(output)
        ):
            return
        # The unix port exits where a board would reset, and exits on a Ctrl-C between programs.
        status, was_raw = self._process.wait(), self._output_tail.endswith(b"OK\r\n")
        self.power_off()
        if status == -signal.SIGINT:
            self._start_process([])
        elif status < 0:
            self.power_on()
        else:
            self._emit_output(b"MPY: soft reboot\r\n")
            self._start_process(["boot.py"] if was_raw else ["boot.py", "main.py"])
            os.write(self._terminal, b"\x01" if was_raw else b"")

    def _read_terminal(self) -> bytes | None:
        """Return the output, None if there is none yet, or b'' once the process has exited."""
        try:
            return os.read(self._terminal, 4096)
        except BlockingIOError:
            return None
        except OSError:
            return b""

    def _emit_output(self, output: bytes | None) -> bool:
        if not output:
            return False
        output = output.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
        self._output_tail = (self._output_tail + output)[-8:]
        self._console.write(self._tracebacks.annotate(output))
        if (
            not self._pending_output
            or time.monotonic() > self._last_send_time + _OUTPUT_TIMEOUT_SECONDS
        ):
            self._pending_output, self._last_send_time = bytearray(), time.monotonic()
        self._pending_output += output
        self._flush_output()
        return True


def _create_socket_pair() -> tuple[socket.socket, socket.socket]:
    ends = socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)
    for end in ends:
        end.setblocking(False)
    return ends
