"""A board's REPL and files, through mpremote or microfs."""

import ast
import base64
import errno
import hashlib
import struct
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import microfs
import serial
from mpremote import transport_serial
from mpremote.transport import TransportError, TransportExecError

from kinswarm.hostsim.config.boards import MICROBIT, BoardSpec
from kinswarm.hostsim.errors import KinswarmError
from kinswarm.tools.hardware.ports import BAUD_RATE

_MAX_ATTEMPTS = 4
_RESPONSE_TIMEOUT_SECONDS = 2
_FILE_TIMEOUT_SECONDS = 15  # enough to transfer a micro:bit's whole file system

# One command for each file. mpremote's own file calls take several, and read a byte at a time.
_WRITE_PROGRAM = """
with open({!r}, "wb") as f:
    f.write({!r})
"""
_COMPARE_PROGRAM = """
import hashlib
h = hashlib.sha256()
with open({!r}, "rb") as f:
    while b := f.read(768):
        h.update(b)
print(h.digest() == {!r})
"""
_PRINT_BASE64_PROGRAM = """
import binascii
with open({!r}, "rb") as f:
    while b := f.read(768):
        sys.stdout.write(binascii.b2a_base64(b)[:-1])
"""

# pyserial lets termios's own errors through, when a board vanishes as its port opens.
_PORT_ERRORS: tuple[type[Exception], ...] = (OSError,)
if sys.platform != "win32":
    import termios

    _PORT_ERRORS += (termios.error,)

# mpremote prints what it read when it fails, which would mix with our standard output.
transport_serial.print = lambda *_: None


class Connection(ABC):
    def __init__(self, port: serial.Serial) -> None:
        """The libraries' timeouts restart at each byte, so this adds a total response timeout."""
        self.serial = port
        self.timeout_seconds: float = _RESPONSE_TIMEOUT_SECONDS
        self._request_time = time.monotonic()
        self._read, self._write = port.read, port.write
        vars(port).update(read=self._read_before_timeout, write=self._write_request)

    def _write_request(self, data: bytes) -> int | None:
        self._request_time = time.monotonic()
        return self._write(data)

    def _read_before_timeout(self, size: int = 1) -> bytes:
        if time.monotonic() > self._request_time + self.timeout_seconds:
            raise TransportError("the response timed out")
        return self._read(size)

    @abstractmethod
    def enter_raw_repl(self, is_last_attempt: bool) -> None: ...

    @abstractmethod
    def evaluate(self, expression: str) -> Any:
        """Return the value of `expression` on the board, where `os` and `sys` are imported."""

    @abstractmethod
    def read(self, name: str) -> bytes: ...

    @abstractmethod
    def write(self, name: str, content: bytes) -> bool:
        """Write the file `name`, and return whether it then reads back as `content`."""

    def has_content(self, name: str, content: bytes) -> bool:
        return self.read(name) == content

    def list_files(self) -> list[str]:
        return list(self.evaluate("os.listdir()"))

    def remove(self, name: str) -> None:
        self.evaluate(f"os.remove({name!r})")

    def rename(self, name: str, new_name: str) -> None:
        self.evaluate(f"os.rename({name!r}, {new_name!r})")

    def exit_raw_repl(self) -> None:
        self.serial.write(b"\r\x02")
        self.serial.read_until(b">>> ")

    def close(self) -> None:
        self.serial.close()


def restart_program(port: serial.Serial) -> None:
    """Stop the program and reset, from outside the raw REPL: only then does main.py run."""
    for control_characters in (b"\r\x03", b"\r\x03", b"\r\x02"):
        port.write(control_characters)
        time.sleep(0.2)
    port.write(b"\x04")


class _MpremoteConnection(Connection):
    def __init__(self, port: str) -> None:
        self._transport = transport_serial.SerialTransport(
            port, BAUD_RATE, timeout=_RESPONSE_TIMEOUT_SECONDS
        )
        self._transport.is_pty = (
            True  # so it waits for each response, and does not poll every 10 ms
        )
        super().__init__(self._transport.serial)
        self.serial.write_timeout = _RESPONSE_TIMEOUT_SECONDS

    def enter_raw_repl(self, is_last_attempt: bool) -> None:
        # A soft reset stops the program's threads and timers, but a boot.py may never return.
        if is_last_attempt:
            self.serial.write(b"\r\x03\x02")
            time.sleep(0.5)  # the earlier attempts' prompts arrive, and mpremote discards them
        self._transport.enter_raw_repl(
            not is_last_attempt, timeout_overall=_RESPONSE_TIMEOUT_SECONDS
        )
        self._transport.exec("import os, sys")

    def evaluate(self, expression: str) -> Any:
        return self._transport.eval(expression)

    def read(self, name: str) -> bytes:
        size = 4 * -(-self._transport.fs_stat(name).st_size // 3)
        self._transport.exec_raw_no_follow(_PRINT_BASE64_PROGRAM.format(name))
        text = bytearray()
        while len(text) < size and (chunk := self._read(size - len(text))):
            text += chunk
        self._request_time = time.monotonic()  # a journal may take minutes
        self._transport.follow(_RESPONSE_TIMEOUT_SECONDS)
        return base64.b64decode(text)

    def write(self, name: str, content: bytes) -> bool:
        return self._run_and_compare(_WRITE_PROGRAM.format(name, content), name, content)

    def has_content(self, name: str, content: bytes) -> bool:
        return self._run_and_compare("", name, content)

    def _run_and_compare(self, program: str, name: str, content: bytes) -> bool:
        compare = _COMPARE_PROGRAM.format(name, hashlib.sha256(content).digest())
        return bool(self._transport.exec(program + compare).strip() == b"True")

    def close(self) -> None:
        self._transport.close()


class _MicrofsConnection(Connection):
    """microfs writes slowly enough for the micro:bit's small serial buffer."""

    def __init__(self, port: str) -> None:
        super().__init__(open_port(port, _RESPONSE_TIMEOUT_SECONDS))

    def enter_raw_repl(self, is_last_attempt: bool) -> None:
        microfs.raw_on(self.serial)
        self.serial.timeout = _FILE_TIMEOUT_SECONDS

    def evaluate(self, expression: str) -> Any:
        return self._evaluate_lines("import os, sys", f"print(repr({expression}))")[0]

    def read(self, name: str) -> bytes:
        # microfs.get joins its chunks incorrectly if one contains a quote.
        print_chunks = "while b:\n print(b)\n b = f.read(64)"
        return b"".join(
            self._evaluate_lines(f"f = open({name!r}, 'rb')", "b = f.read(64)", print_chunks)
        )

    def write(self, name: str, content: bytes) -> bool:
        with TemporaryDirectory() as directory:
            Path(directory, name).write_bytes(content)
            microfs.put(str(Path(directory, name)), name, self.serial)
        return self.has_content(name, content)

    def _evaluate_lines(self, *commands: str) -> list[Any]:
        output, error = microfs.execute(list(commands), self.serial)
        if error:
            raise OSError(microfs.clean_error(error))
        return [ast.literal_eval(line) for line in output.decode().splitlines()]


def open_port(port: str, timeout: float) -> serial.Serial:
    try:
        return serial.Serial(
            port,
            BAUD_RATE,
            timeout=timeout,
            write_timeout=_RESPONSE_TIMEOUT_SECONDS,
            exclusive=True,
        )
    except _PORT_ERRORS as error:
        raise KinswarmError(_describe_open_error(error)) from None


def _describe_open_error(error: Exception) -> str:
    reasons = {
        errno.ENOENT: "There is no such port.",
        errno.EACCES: "Permission denied. Join the port's group (often dialout), and log in again.",
        **dict.fromkeys((errno.EAGAIN, errno.EBUSY), "Another program has this port open."),
    }
    return reasons.get(getattr(error, "errno", 0), f"It does not open as a serial port: {error}")


@contextmanager
def connect_board(port: str, model: BoardSpec | None) -> Iterator[Connection]:
    """Interrupt the program on `port`. Any board or transport error becomes a `KinswarmError`."""
    try:
        with closing(_open_connection(port, model)) as board:
            _interrupt_program(board, model)
            yield board
    except TransportExecError as error:
        raise KinswarmError(_describe_board_error(error.error_output.splitlines()[-1])) from None
    except OSError as error:
        if error.filename:  # one of the host's own files
            raise
        raise KinswarmError(_describe_board_error(str(error))) from None
    except (
        TransportError,
        ValueError,
        SyntaxError,
        IndexError,
        struct.error,
        *_PORT_ERRORS,
    ) as error:
        raise KinswarmError(f"The board stopped answering ({error}). Try again.") from None


def _describe_board_error(message: str) -> str:
    if message.endswith(("ENOSPC", "OSError: 28")):
        return "The board has no free space. Remove some of its files, and try again."
    return f"{message}. Check the board and its cable, and try again."


def _open_connection(port: str, model: BoardSpec | None) -> Connection:
    if model and model.chip is MICROBIT:
        return _MicrofsConnection(port)
    try:
        return _MpremoteConnection(port)
    except TransportError:
        open_port(port, 0).close()  # mpremote drops the reason, and this call raises it
        raise


def _interrupt_program(board: Connection, model: BoardSpec | None) -> None:
    """One Ctrl-C can be lost, and opening the port may have reset the board."""
    for attempt in range(1, _MAX_ATTEMPTS + 1):
        try:
            board.enter_raw_repl(attempt == _MAX_ATTEMPTS)
        except serial.SerialTimeoutException:
            break
        except serial.SerialException:
            raise
        except TransportError, OSError:
            continue
        board.timeout_seconds = _FILE_TIMEOUT_SECONDS
        return
    remedy = f" If it has none, {model.install_instructions}." if model else ""
    raise KinswarmError(f"MicroPython does not answer.{remedy}")
