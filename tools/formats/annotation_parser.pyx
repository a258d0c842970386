"""Splits node annotations into keys and values: [&key=value,key={1,2}] and [&&NHX:key=value]."""

from libc.stdint cimport int64_t
from libc.string cimport memchr, memcmp, memcpy

import numpy as np

ctypedef const unsigned char* Text

cdef struct Span:
    Text start
    Text end

cdef enum:
    KEY_CACHE_SIZE = 64


cdef inline Span strip_span(Text start, Text end) noexcept:
    """Remove surrounding whitespace, and then one pair of quotes."""
    while start < end and start[0] <= c' ':
        start += 1
    while start < end and (end - 1)[0] <= c' ':
        end -= 1
    if end - start >= 2 and start[0] in b"'\"" and (end - 1)[0] == start[0]:
        return Span(start + 1, end - 1)
    return Span(start, end)


cdef inline Text find_separator(Text cursor, Text end, unsigned char separator) noexcept:
    """Return the first `separator` outside braces, brackets and quotes, or `end`."""
    cdef int depth = 0
    cdef Text closing
    while cursor < end:
        if cursor[0] == separator and depth <= 0:
            break
        if cursor[0] in b"{[":
            depth += 1
        elif cursor[0] in b"}]":
            depth -= 1
        elif cursor[0] in b"'\"" and (cursor - 1)[0] in b"&={,: ":  # not an apostrophe in a word
            closing = <Text>memchr(cursor + 1, cursor[0], end - cursor - 1)
            if closing != NULL:
                cursor = closing
        cursor += 1
    return cursor


cdef inline Text find_key_end(Span entry) noexcept:
    """Return the first '=', or else the last space, as in MrBayes's [&B name 0.5], or the end."""
    cdef Text cursor = <Text>memchr(entry.start, c'=', entry.end - entry.start)
    if cursor != NULL:
        return cursor
    cursor = entry.end
    while cursor > entry.start and (cursor - 1)[0] != c' ':
        cursor -= 1
    return cursor - 1 if cursor > entry.start else entry.end


cdef class KeyTable:
    """Numbers the keys. Most nodes repeat the same keys in order, so each position caches one."""

    cdef dict indices
    cdef Span[KEY_CACHE_SIZE] cached_keys
    cdef int[KEY_CACHE_SIZE] cached_indices

    def __init__(self):
        self.indices = {}

    cdef inline int get_index(self, Span key, int position) except -1:
        cdef int slot = position % KEY_CACHE_SIZE
        cdef Span cached = self.cached_keys[slot]
        cdef Py_ssize_t size = key.end - key.start
        if cached.end - cached.start != size or memcmp(cached.start, key.start, size):
            self.cached_keys[slot] = key
            self.cached_indices[slot] = self.indices.setdefault(key.start[:size], len(self.indices))
        return self.cached_indices[slot]


def split_annotations(bytes source, const int[:, ::1] spans):
    """Return the distinct keys, each entry's key index, and each entry's span.

    `spans` and the returned spans have rows of (node, start offset, end offset) in `source`. The
    span of an entry is that of its value, with a start of -1 for a key without a value.
    """
    cdef Text text = source, cursor, end, entry_end, key_end
    cdef Py_ssize_t row, count = 0, max_entries = 0
    cdef unsigned char separator
    cdef int position
    cdef Span entry, key, value
    cdef KeyTable keys = KeyTable()
    for row in range(len(spans)):  # an entry and its separator take at least two bytes
        max_entries += (spans[row, 2] - spans[row, 1] + 1) // 2
    cdef int[::1] key_indices = np.empty(max_entries, np.intc)
    cdef int[:, ::1] value_spans = np.empty((max_entries, 3), np.intc)
    for row in range(len(spans)):
        cursor, end, separator, position = text + spans[row, 1], text + spans[row, 2], c',', 0
        if end - cursor >= 4 and memcmp(cursor, b"&NHX", 4) == 0:
            cursor, separator = cursor + 4, c':'
        while cursor < end:
            entry_end = find_separator(cursor, end, separator)
            entry = Span(cursor, entry_end)
            while entry.start < entry.end and entry.start[0] <= c' ':
                entry.start += 1
            cursor, key_end = entry_end + 1, find_key_end(entry)
            key = strip_span(entry.start, key_end)
            if key.start == key.end:
                continue
            key_indices[count] = keys.get_index(key, position)
            value_spans[count, 0] = spans[row, 0]
            if key_end == entry_end:
                value_spans[count, 1] = value_spans[count, 2] = -1
            else:
                value = strip_span(key_end + 1, entry_end)
                value_spans[count, 1], value_spans[count, 2] = value.start - text, value.end - text
            count += 1
            position += 1
    return list(keys.indices), np.asarray(key_indices)[:count], np.asarray(value_spans)[:count]


def gather_values(bytes source, const int[:, ::1] spans):
    """Return the offsets and the bytes of a string array. A key without a value is "true"."""
    cdef Py_ssize_t row
    cdef Text text = source, flag = b"true"
    cdef int64_t[::1] offsets = np.zeros(len(spans) + 1, np.int64)
    for row in range(len(spans)):
        offsets[row + 1] = offsets[row] + (4 if spans[row, 1] < 0 else spans[row, 2] - spans[row, 1])
    cdef unsigned char[::1] data = np.empty(offsets[len(spans)] + 1, np.uint8)
    for row in range(len(spans)):
        memcpy(
            &data[offsets[row]],
            flag if spans[row, 1] < 0 else text + spans[row, 1],
            offsets[row + 1] - offsets[row],
        )
    return np.asarray(offsets), np.asarray(data)
