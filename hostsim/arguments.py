"""Type checks for the arguments of public calls, and bounded text for error messages."""

import reprlib
from collections.abc import Mapping
from types import UnionType

from kinswarm.hostsim.errors import KinswarmError

MAX_TEXT_LENGTH = 120

_BOUNDED_REPR = reprlib.Repr(maxlevel=2, maxlist=5, maxtuple=5, maxstring=80, maxother=80)


def truncate_text(text: object, max_length: int = MAX_TEXT_LENGTH) -> str:
    """Return `str(text)`, with its middle replaced by an ellipsis if it exceeds `max_length`."""
    full_text, half_length = str(text), (max_length - 1) // 2
    if len(full_text) <= max_length:
        return full_text
    return f"{full_text[:half_length]}…{full_text[-half_length:]}"


def format_value(value: object) -> str:
    """Return a one-line `repr` of `value` of at most `MAX_TEXT_LENGTH` characters."""
    return truncate_text(" ".join(_BOUNDED_REPR.repr(value).splitlines()))


def check_type(name: str, value: object, expected_type: type | UnionType, description: str) -> None:
    """Raise `KinswarmError` unless the argument `name` is an instance of `expected_type`."""
    if not isinstance(value, expected_type):
        raise KinswarmError(
            f"{name} must be {description}, not the {type(value).__name__} {format_value(value)}."
        )


def check_settings(settings: object) -> None:
    check_type("settings", settings, Mapping | None, 'a mapping, such as {"radio.loss": 0.5}')


def check_progress(progress: object) -> None:
    if not (callable(progress) or progress is None or progress is False):
        raise KinswarmError(
            "progress must be a function of the completed count and the total count, not "
            f"{format_value(progress)}."
        )
