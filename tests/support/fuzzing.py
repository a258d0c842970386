"""Shared support for the fuzz tests. KINSWARM_FUZZ=100 multiplies each example count by 100."""

import os
import re
import tempfile
import warnings
from contextlib import contextmanager
from pathlib import Path

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from support.paths import TESTS_DIRECTORY

from kinswarm import KinswarmError

DATA_DIRECTORY = TESTS_DIRECTORY / "data"
FUZZ_SCALE = int(os.environ.get("KINSWARM_FUZZ", "1"))
MAX_MESSAGE_LENGTH = 3000  # the error for an unknown key lists all valid keys
_PYTHON_INTERNALS = re.compile(r"Traceback \(|object at 0x|object has no attribute|NoneType")


def limit_examples(count):
    # The health checks use wall time, and would fail on a busy machine.
    return settings(max_examples=count * FUZZ_SCALE, suppress_health_check=list(HealthCheck))


@contextmanager
def allow_kinswarm_error(*subjects):
    """Allow a UserWarning, or a KinswarmError with a bounded message for the user.

    The message must name one of `subjects`, if any: the files, keys or values under test.
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        try:
            yield
        except KinswarmError as error:
            message = str(error)
            assert len(message) <= MAX_MESSAGE_LENGTH, f"{len(message)} characters: {message[:300]}"
            assert not _PYTHON_INTERNALS.search(message), f"exposes Python internals: {message}"
            is_named = not subjects or any(str(subject) in message for subject in subjects)
            assert is_named, f"names none of {subjects}: {message}"
            assert len(message.split()) > 3, f"states no cause: {message}"


@contextmanager
def create_temporary_directory():
    """Yield a directory for one example. A fixture's directory is shared by all examples."""
    with tempfile.TemporaryDirectory() as name:
        yield Path(name)


@st.composite
def corrupted_bytes(draw, content, tokens=()):
    """Generate `content` with bits flipped, bytes or `tokens` spliced in, or bytes removed."""
    rng, data = draw(st.randoms(use_true_random=True)), bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 4])):
        offset = rng.randrange(len(data) + 1)
        token = rng.choice([*tokens, *tokens, b"\0", b"\xff", rng.randbytes(2)])
        match rng.choice(["flip", "flip", "replace", "replace", "insert", "remove", "cut"]):
            case "flip" if offset < len(data):
                data[offset] ^= 1 << rng.randrange(8)
            case "replace":
                data[offset : offset + len(token)] = token
            case "insert":
                data[offset:offset] = token
            case "remove":
                del data[offset : offset + rng.randint(1, 12)]
            case _:
                del data[offset:]
    return bytes(data)


EDGE_CASE_NUMBERS = [0, 1, -1, 2, 255, 2**24, 2**31, 2**63, 10**400, 0.5, -0.0, 1e-320, 1e39, 1e308]
EDGE_CASE_STRINGS = [
    "",
    " ",
    "none",
    "auto",
    "nan",
    "1",
    "é",
    "\0",
    "a\nb",
    "~",
    "/",
    "x" * 300,
    "a.py:f",
]
SCALARS = st.sampled_from([*EDGE_CASE_NUMBERS, *EDGE_CASE_STRINGS, True, False, None])


def edge_case_values(scalars=SCALARS):
    collections = st.lists(scalars, max_size=4) | st.dictionaries(
        st.sampled_from(EDGE_CASE_STRINGS), scalars
    )
    return st.one_of(scalars, scalars, collections, st.lists(collections, max_size=2))
