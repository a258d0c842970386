"""Parses the ids in a table's cells: 7, 7.0, "7", [7], ['7', '9'] and [none]."""

from libc.stdint cimport INT64_MAX, int64_t

from array import array

import numpy as np

cdef enum:
    _NONE = -1
    _BLANK = -2
    _INVALID = -3

NONE, BLANK, INVALID = _NONE, _BLANK, _INVALID
cdef set NULL_WORDS = {b"none", b"null", b"nan", b"na", b"-1", b"-1.0"}

ctypedef const unsigned char* Text


cdef inline bint is_padding(unsigned char character) noexcept:
    return character <= c' ' or character == c'"' or character == c"'"


cdef inline bint is_separator(unsigned char character) noexcept:
    return is_padding(character) or character == c',' or character == c';'


cdef inline bint is_digit(unsigned char character) noexcept:
    return c'0' <= character <= c'9'


cdef inline int64_t parse_id(Text start, Text end):
    cdef int64_t number = 0
    cdef Text digit = start
    while digit < end and digit < start + 18 and is_digit(digit[0]):
        number = 10 * number + digit[0] - c'0'
        digit += 1
    return number if digit == end else parse_irregular_id(start[: end - start].lower())


cdef int64_t parse_irregular_id(bytes token):
    """Parse a `token` that is not 1 to 18 plain digits.

    pandas writes 7.0 and R writes 1e+05, which are valid. 1.000 may mean one thousand and 1.2E+11
    has lost digits, so both are invalid.
    """
    if token in NULL_WORDS:
        return _NONE
    digits, has_exponent, exponent = token.removesuffix(b".0").partition(b"e+")
    if not digits.isdigit() or len(digits) > 30:
        return _INVALID
    if has_exponent and not (exponent.isdigit() and len(exponent) <= 2):
        return _INVALID
    number = int(digits + b"0" * int(exponent or 0))
    return number if number <= INT64_MAX else _INVALID


def parse_ids(const int64_t[::1] offsets, const unsigned char[::1] text):
    """Parse the cells of the Arrow string array with the buffers `offsets` and `text`.

    Return each cell's first id (or NONE, BLANK or INVALID), and an array of shape (n, 2) with a
    cell index and an id for each further id.
    """
    cdef int64_t[::1] first_ids = np.empty(len(offsets) - 1, np.int64)
    other_ids = array("q")
    cdef Py_ssize_t cell
    cdef Text cursor, end, token_start
    cdef int64_t number
    for cell in range(len(first_ids)):
        cursor, end = &text[0] + offsets[cell], &text[0] + offsets[cell + 1]
        while cursor < end and is_padding(cursor[0]):
            cursor += 1
        while cursor < end and is_padding((end - 1)[0]):
            end -= 1
        if cursor == end:
            first_ids[cell] = _BLANK
            continue
        if not (cursor[0] == c'[' and (end - 1)[0] == c']'):
            first_ids[cell] = parse_id(cursor, end)
            continue
        cursor, end, first_ids[cell] = cursor + 1, end - 1, _NONE
        while cursor < end and first_ids[cell] != _INVALID:
            token_start = cursor
            while cursor < end and not is_separator(cursor[0]):
                cursor += 1
            number = parse_id(token_start, cursor) if cursor > token_start else _NONE
            if first_ids[cell] == _NONE or number == _INVALID:
                first_ids[cell] = number
            elif number != _NONE:
                other_ids.extend((cell, number))
            cursor += 1
    return np.asarray(first_ids), np.array(other_ids, np.int64).reshape(-1, 2)
