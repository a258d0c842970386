"""A record as one printable serial line: `KS1:`, the record and its CRC-32 in hex, a newline."""

from .fixed import const

PREFIX = b"KS1:"
CRC_SIZE = const(4)
_HEX_DIGITS = b"0123456789ABCDEF"


def line_size(record_size: int) -> int:
    """Return the length in bytes of the line for a record of `record_size` bytes."""
    return len(PREFIX) + 2 * (record_size + CRC_SIZE) + 1


def write_line(line: bytearray, record: "bytes | bytearray") -> None:
    """Encode `record` into `line`, which must be `line_size(len(record))` bytes long.

    Raises `IndexError` if `line` is shorter.
    """
    for offset in range(len(PREFIX)):
        line[offset] = PREFIX[offset]
    offset = len(PREFIX)
    crc_low = crc_high = 0xFFFF  # the CRC in halves, because it would overflow a small integer
    for index in range(len(record)):
        offset = _write_hex(line, offset, record[index])
        crc_low ^= record[index]
        for _ in range(8):
            carry = crc_low & 1
            crc_low = (crc_low >> 1 | (crc_high & 1) << 15) ^ carry * 0x8320
            crc_high = crc_high >> 1 ^ carry * 0xEDB8
    for index in range(CRC_SIZE):
        offset = _write_hex(line, offset, ~(crc_low if index < 2 else crc_high) >> 8 * (index & 1))
    line[offset] = 10


def _write_hex(line: bytearray, offset: int, byte: int) -> int:
    line[offset] = _HEX_DIGITS[byte >> 4 & 15]
    line[offset + 1] = _HEX_DIGITS[byte & 15]
    return offset + 2
