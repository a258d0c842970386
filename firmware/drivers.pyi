"""The interfaces of a controller and of a board's drivers. The main loop catches any `Exception`
from a driver's methods."""

from array import array
from typing import Protocol

class Controller(Protocol):
    weights: array[int]  # of type "h", in Q10: the genome
    left: int
    right: int

    def drive(self, sensors: array[int]) -> None:
        """Set `left` and `right`, from -16384 to 16384."""

class Body(Protocol):
    def read(self, sensors: array[int]) -> None:
        """Fill each sensor with 0 (nothing in range) to 1024 (contact), in the settings' order."""

    def drive(self, left: int, right: int) -> None:
        """Set the wheels, from -16384 to 16384 (full speed forward)."""

    def stop(self) -> None:
        """Stop the wheels permanently, and any thread that the driver started."""

class Radio(Protocol):
    rssi: int  # of the last packet received, in dBm

    def send(self, packet: bytearray) -> None:
        """Broadcast up to 250 bytes."""

    def receive(self) -> bytes | bytearray | None:
        """Return the next packet, valid until the next call, or None without blocking."""
