"""Random firmware whose numbers and indices lie on both sides of their limits."""

HEADER = """
from array import array
from kinswarm.firmware.medea import Robot

TABLE = array("h", [3, -5, 7, 32767, 0, -300, 8, 9])
SMALL = (0, 1, 7, 8)

class Generated(Robot):
    counter: int = 0
    buffer: bytearray

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.buffer = bytearray(8)

    def count(self) -> int:
        self.counter = (self.counter + 1) & 7
        return self.counter

    def either(self, first: int) -> int:
        if first:
            return 8
        return 0
"""
# Each needs one runtime check, by the smallest margin.
# `a` is 0 to 1024, `b` 0 to 8 and `c` 0 to 1024.
BOUNDARY_CASES = [
    "c = 0\nfor step in range(32): c += a << 15",
    "c = -1\nfor step in range(32): c -= a << 15",
    "c = 0\nfor step in range(4):\n    for inner in range(8): c += a << 15",
    "c = 0\nfor step in range(31):\n    c += a << 14\n    c += a << 15",
    "c = 0\nfor step in range(b * 4):\n    c += a << 15",
    "c = 0\nfor step in range(b + 1):\n    a = TABLE[c]\n    c += 1",
    "c = 0\nwhile TABLE[c] != 1 and c < b: c += 1",
    "for step in range(b + 1): c = TABLE[step]",
    "for step in range(b, 0, -1): c = TABLE[step]",
    "for step in range(0, -b - 2, -1): c = TABLE[step]",
    "c = 8\nif a: c = 0\nc = TABLE[c]",
    "if a: c = 8\nelse: c = 0\nc = TABLE[c]",
    "c = 8\nfor step in range(b): c = 0\nc = TABLE[c]",
    "for step in range(2):\n    c = 8\n    if a: break\n    c = 0\nc = TABLE[c & 8]",
    "c = TABLE[self.either(a)]",
    "c = TABLE[SMALL[a & 3]]",
    "self.buffer[0] = a >> 2",
    "self.buffer[self.count() & 7] = self.counter & 7",
    "c = (a - 1) // 2 + (a - 1) % 3",
    "c = (a - 1073741823 - 1) // (b - 1)",
]
NUMBERS = [*range(10), 15, 20, 30, 31, 32, 255, 256, 1024, 2**15, 2**20, 2**29, 2**30 - 1]
OPERATORS = [*"+++--***%&&|^<", "//", "<<", ">>", ">>", "==", "and", "or"]
VARIABLES = "abc"


def generate_firmware(rng, case_count):
    """Return source whose `drive` runs the case at index `sensors[0]` and stores it in `left`."""
    lines = []
    for case in range(case_count):
        generator = _CodeGenerator(rng, case)
        if case < len(BOUNDARY_CASES):
            body = [*BOUNDARY_CASES[case].split("\n"), "return c"]
        else:
            body = [*generator.generate_block(2), f"return {generator.generate_expression(2)}"]
        lines += [f'def case{case}(self, sensors: "array[int]", a: int, b: int) -> int:']
        lines += _indent_lines(["c = sensors[3]", *body])
    lines += ['def drive(self, sensors: "array[int]") -> None:']
    # An error ends a real run, so the state after one is reset here and not compared.
    lines += _indent_lines(
        ["self.counter = sensors[5] & 7", "for index in range(8): self.buffer[index] = index"]
    )
    for case in range(case_count):
        call = f"self.left = self.case{case}(sensors, sensors[1], sensors[2] % 9)"
        lines += _indent_lines([f"if sensors[0] == {case}:", *_indent_lines([call])])
    lines += _indent_lines(["self.right = sum(self.buffer) + self.counter"])
    return HEADER + "\n".join(_indent_lines(lines)) + "\n"


def _indent_lines(lines):
    return [f"    {line}" for line in lines]


class _CodeGenerator:
    def __init__(self, rng, case):
        self.rng, self.case, self.choose = rng, case, rng.choice

    def generate_number(self):
        return self.choose(["{}", "{}", "{}", "(-{})"]).format(self.choose(NUMBERS))

    def generate_expression(self, depth):
        if depth == 0 or self.rng.random() < 0.15:
            gene = f"self.controller.weights[{self.rng.randrange(26)}]"
            leaves = [
                self.generate_number(),
                self.generate_number(),
                gene,
                "sensors[4]",
                "self.counter",
                "self.count()",
            ]
            return self.choose([*VARIABLES, *VARIABLES, *leaves])
        first, second, third = (self.generate_expression(depth - 1) for _ in range(3))
        forms = [
            *(f"({first} {self.choose(OPERATORS)} {second})" for _ in range(4)),
            *(f"({first} {self.choose(OPERATORS)} {self.generate_number()})" for _ in range(4)),
            f"{self.choose(['min', 'max'])}({first}, {second})",
            f"{self.choose(['abs', '-', '~', 'bool'])}({first})",
            f"({first} if {second} else {third})",
            f"{self.choose(['TABLE', 'self.buffer', 'SMALL'])}[{self.generate_index(8, first)}]",
        ]
        if self.case % 4:  # a few levels of calls
            forms.append(f"self.case{self.case - 1}(sensors, {first}, {second})")
        return self.choose(forms)

    def generate_index(self, size, value):
        """Return an expression whose value is usually from 0 to `size` - 1."""
        edge = size + self.choose([-1, 0, 0, 0, 1])
        forms = [f"{value} % {edge}", f"{value} & {edge - 1}", f"max(0, min({value}, {edge - 1}))"]
        return self.choose([*forms, f"SMALL[{value} & 3]", self.choose(VARIABLES)])

    def generate_block(self, depth):
        return [
            line for _ in range(self.rng.randint(1, 3)) for line in self.generate_statement(depth)
        ]

    def generate_statement(self, depth):
        name, value = self.choose(VARIABLES), self.generate_expression(self.choose([0, 1, 1, 2]))
        target = f"self.buffer[{self.generate_index(8, self.generate_expression(0))}]"
        # A sum of about thirty of these overflows.
        large = self.choose(["sensors[4] << 15", "sensors[4] * 40000", "(sensors[4] - 512) << 17"])
        forms = [
            [f"{name} = {value}"],
            [f"{name} = {self.choose([self.generate_number(), self.generate_index(8, value)])}"],
            [f"{name} {self.choose(['+', '+', '-', '*', '|'])}= {value}"],
            [f"{name} {self.choose('+-')}= {self.choose([large, '1'])}"],
            [f"{target} = {self.generate_index(256, value)}"],
        ]
        if depth:
            body, second = (_indent_lines(self.generate_block(depth - 1)) for _ in range(2))
            range_arguments = self.choose(
                ["2", "8", "9", "33", "1, 8", "8, -1, -1", "7, -2, -3", "b % 9"]
            )
            exit_lines = [f"    if {value}: {self.choose(['break', 'continue', f'return {name}'])}"]
            forms += [
                [f"if {value}:", *body],
                [f"if {value}:", *body, "else:", *second],
                [f"for {name} in range({range_arguments}):", *body],
                [f"for step in range({range_arguments}):", *body],
                [f"for step in range({range_arguments}):", *body, *exit_lines, *second],
                [f"left{depth} = 3", f"while left{depth}:", f"    left{depth} -= 1", *body],
            ]
        return self.choose(forms)
