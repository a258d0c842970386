"""Selects serial ports: those that the user names, or else boards found by USB id."""

import fnmatch
import glob
import os
from collections.abc import Iterable, Sequence

from serial.tools.list_ports import comports

from kinswarm.hostsim.config.boards import SERIAL_BRIDGE_USB_IDS, BoardSpec, UsbId
from kinswarm.tools.storage.atomic import FilePath, to_user_path

BAUD_RATE = 115_200

Ports = FilePath | Sequence[FilePath]


def get_port_patterns(ports: Ports) -> list[str]:
    paths = [ports] if isinstance(ports, str | os.PathLike) else ports
    return [str(to_user_path(port)) for port in paths]


def find_ports(patterns: Sequence[str], models: Iterable[BoardSpec]) -> list[str]:
    """A name without wildcards is kept even if it is absent, so that it can be reported."""
    if not patterns:
        return _find_ports_by_usb_id([usb_id for model in models for usb_id in model.usb_ids])
    ports_by_device: dict[str, str] = {}
    for pattern in patterns:
        for port in _expand_pattern(pattern) if glob.has_magic(pattern) else [pattern]:
            ports_by_device.setdefault(os.path.realpath(port), port)
    return list(ports_by_device.values())


def describe_missing_ports(patterns: Sequence[str]) -> str:
    if patterns:
        return f"No port matches {', '.join(patterns)}."
    if bridges := _find_ports_by_usb_id(SERIAL_BRIDGE_USB_IDS):
        return (
            f"No board was found by its USB id. These may be boards or other devices, so name "
            f"the boards with --port: {', '.join(bridges)}."
        )
    return "No board was found by its USB id. Plug one in with a data cable, or give --port."


def _find_ports_by_usb_id(usb_ids: Sequence[UsbId]) -> list[str]:
    return sorted(port.device for port in comports() if (port.vid, port.pid) in usb_ids)


def _expand_pattern(pattern: str) -> list[str]:
    if os.name == "nt":
        return sorted(fnmatch.filter([port.device for port in comports()], pattern))
    return sorted(glob.glob(pattern))  # noqa: PTH207 (Path.glob takes no absolute pattern)
