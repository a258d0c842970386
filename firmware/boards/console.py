"""Prints records on the serial port."""

from ..line import line_size, write_line


def print_line(record: "bytes | bytearray") -> bytearray:
    line = bytearray(line_size(len(record)))
    write_line(line, record)
    print(str(line, "utf-8"), end="")
    return line
