"""Fixed-point scales and functions. Qn means that 1.0 is stored as 2**n."""

from array import array


def const(value: int) -> int:
    """Return `value`. MicroPython and the packer inline `NAME = const(...)`; CPython calls this."""
    return value


SENSOR_ONE = const(1024)  # Q10: 0 is nothing in range, 1.0 is contact
WEIGHT_ONE = const(1024)  # Q10
WEIGHT_LIMIT = const(32767)
WHEEL_ONE = const(16384)  # Q14: full speed forward
FITNESS_ONE = const(32768)  # Q15
SIGMA_ONE = const(4096)  # Q12
PRESSURE_ONE = const(1000)  # thousandths, so that 0.6 of 5 entries is exactly 3

# fmt: off
# 2 / (1 + exp(-4.924273 x)) - 1 in Q14, for x = 0, 1/32, 2/32, ...
_SIGMOID_HALF = array("h", (
    0, 1258, 2502, 3716, 4889, 6009, 7069, 8060, 8979, 9823, 10594, 11291, 11919, 12480, 12979,
    13420, 13810, 14152, 14452, 14713, 14941, 15139, 15311, 15459, 15588, 15699, 15795, 15878,
    15949, 16010, 16063, 16109, 16148, 16181, 16210, 16235, 16256, 16274, 16290, 16303, 16315,
    16324, 16333, 16340, 16346, 16352, 16356, 16360, 16364, 16367, 16369, 16371, 16373, 16375,
    16376, 16377, 16378, 16379, 16380, 16380, 16381, 16381, 16382, 16382, 16382, 16383, 16383,
    16383, 16383, 16383, 16383, 16383, 16383, 16384, 16384,
))
# fmt: on
_SIGMOID_CENTRE = len(_SIGMOID_HALF) - 2
_SIGMOID_TABLE = array(
    "h", [-_SIGMOID_HALF[index] for index in range(_SIGMOID_CENTRE, 0, -1)] + list(_SIGMOID_HALF)
)


def _compute_rounded_root(square: int) -> int:
    root = 0
    for bit in range(14, -1, -1):
        candidate = root | 1 << bit
        if candidate * (candidate - 1) < square:
            root = candidate
    return root


# sqrt(x) in Q14. The curvature is highest near 0, so the samples are 1 apart up to x = 32 (in
# Q15), then 16 apart up to 1024, then 256 apart.
_SQRT_TABLE = array(
    "h", [_compute_rounded_root(max(i, (i - 30) << 4, (i - 90) << 8) << 13) for i in range(220)]
)


def interpolate(table: "array[int]", x: int, bits: int) -> int:
    """Interpolate `table` linearly at `x`. Its samples are 2**`bits` apart."""
    index = x >> bits
    increment = (table[index + 1] - table[index]) * (x & ((1 << bits) - 1))
    return table[index] + ((increment + (1 << (bits - 1))) >> bits)


def sigmoid(x: int) -> int:
    """Return the wheels' sigmoid of the Q20 `x`, in Q14 from -1 to 1, with error under 0.0007."""
    return interpolate(
        _SIGMOID_TABLE, max(0, min(x + (_SIGMOID_CENTRE << 15), _SIGMOID_CENTRE << 16)), 15
    )


def sqrt(x: int) -> int:
    """Return the square root of the Q15 `x`, from 0 to 1, in Q14, with error under 0.0004."""
    return interpolate(_SQRT_TABLE, min(x << 8, (x << 4) + (30 << 8), x + (90 << 8)), 8)
