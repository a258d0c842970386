"""Lazy annotations, and syntax that CPython 3.15 accepts but a board's MicroPython does not."""

import subprocess

import pytest
from support.swarms import SMALL, build_experiment

import kinswarm
from kinswarm.hostsim.firmware_loader.syntax import find_unsupported_syntax
from kinswarm.hostsim.resolve import resolve_experiment
from kinswarm.tools.hardware.bundle import build_robot_bundle

HEADER = "from kinswarm.firmware.medea import Robot\nclass Mine(Robot):\n    kept: int = 2\n"
TYPE_CHECKING_FIRMWARE = """
from kinswarm.firmware.medea import Robot
from kinswarm.firmware.fitness import Mean
if TYPE_CHECKING:
    from array import array
    from numpy.typing import ArrayLike
    from kinswarm.firmware.fitness import Mean as Average
def read_first(sensors: ArrayLike) -> int:
    return sensors[0]
class Mine(Robot):
    average: Average
    def __init__(self, *arguments: int) -> None:
        super().__init__(*arguments)
        self.average = Mean()
    def score(self, sensors: array[int]) -> int:
        return read_first(sensors)
"""


@pytest.mark.parametrize(
    "line",
    [
        "    count: Int = 2",
        "    def select(self) -> Int: return 0",
        "def double(values: list[Int]) -> int: return 0",
        "LIMIT: Int = 2",
    ],
)
def test_undefined_annotation_is_reported_with_line(line):
    with pytest.raises(kinswarm.FirmwareError, match=r"^firmware\.py, line 4: .*'Int'"):
        build_experiment({"firmware.source": HEADER + line})


@pytest.mark.parametrize("line", ["TYPE_CHECKING = False", "from typing import TYPE_CHECKING"])
def test_type_checking_imports_work_on_every_engine_and_board(line, micropython):
    settings = {"firmware.source": line + TYPE_CHECKING_FIRMWARE}
    result = kinswarm.check(kinswarm.load_experiment("alvik", settings))
    assert (result.problems, result.untried) == ([], [])
    assert any("compiled, python, micropython" in message for message in result.passed)


@pytest.mark.parametrize(
    ("statement", "line_number", "construct"),
    [
        ("lazy import struct", 4, "`lazy`"),
        ("lazy from kinswarm.firmware.fixed import sqrt", 4, "`lazy`"),
        ("try: pass\nexcept KeyError, ValueError: pass", 5, "`except A, B:`"),
        ("try: pass\nexcept (KeyError), ValueError: pass", 5, "`except A, B:`"),
        ("try: pass\nexcept* KeyError: pass", 4, "`except*`"),
        ("def identity[T](value: T) -> T: return value", 4, "type parameters"),
        ("class Generic[T](Mine): pass", 4, "type parameters"),
        ("type Count = int", 4, "`type` statements"),
        ("NAME = t'{1}'", 4, "t-strings"),
        ("TABLE = [*row for row in ((1,), (2,))]", 4, "unpacking in a comprehension"),
        ("TABLE = {**row for row in ({},)}", 4, "unpacking in a comprehension"),
        ("TABLE = [*range(3), 4]", 4, "`*` in a list"),
        ("TABLE = {**{}}", 4, "`**` in a dict"),
        ("match 1:\n    case 1: pass", 4, "`match`"),
        ("def identity(value, /): return value", 4, "positional-only"),
        ("def read(a):\n    with (a as b, a as c): pass", 5, "parentheses around `with`"),
    ],
)
def test_unsupported_syntax_is_reported_and_not_packed(
    statement, line_number, construct, micropython
):
    source = f"{HEADER}{statement}\n"
    parse_command = [micropython, "-c", f"compile({source!r}, 'firmware.py', 'exec')"]
    process = subprocess.run(parse_command, capture_output=True, text=True)
    assert "SyntaxError" in process.stdout + process.stderr
    loaded = kinswarm.load_experiment("alvik", {"firmware.source": source})
    (problem,) = kinswarm.check(loaded).problems
    assert problem.startswith(f"firmware.py, line {line_number}: ") and construct in problem
    with pytest.raises(kinswarm.FirmwareError) as error:
        build_robot_bundle(resolve_experiment(loaded), 1)
    assert str(error.value) == problem
    with pytest.raises(kinswarm.FirmwareError, match=f"line {line_number}: a board's"):
        kinswarm.simulate(settings=SMALL | {"firmware.source": source}, engine="micropython")


def test_portable_forms_are_accepted():
    source = (
        "try: a, *b = f(*c, **d)\nexcept (A, B): pass\nwith (a) as b, (c): pass\nwith (a): pass"
    )
    assert find_unsupported_syntax(source) == []
