"""Parses Newick text into arrays, without recursion. Nodes are numbered in preorder."""

from cpython.conversion cimport PyOS_string_to_double
from libc.math cimport NAN, isfinite, isnan
from libc.stdint cimport int64_t
from libc.string cimport memchr

import re

import numpy as np

cdef object WRAPPED_NUMBER = re.compile(rb"[-+.\deE]+(?:(?:\r\n?|\n)[-+.\deE]+)+")
cdef object LINE_COMMENT = re.compile(rb"(?://|#)[^\r\n]*")
cdef object FREE_TEXT = re.compile(rb"""[^'"]\S*\s.*|end""", re.DOTALL | re.IGNORECASE)
cdef str TEXT_OUTSIDE_TREE = "this text is outside a tree. Remove it, or enclose it in [ and ]."


class ParseError(Exception):
    """A syntax error. Its arguments are the byte offset in the text and the reason."""


cdef inline bint is_label_end(unsigned char character) noexcept:
    return character in b"()[],:;\n\r"


cdef inline const unsigned char* skip_line_break(const unsigned char* cursor) noexcept:
    if cursor[0] == c'\r':
        cursor += 1
    return cursor + 1 if cursor[0] == c'\n' else cursor


cdef class NewickParser:
    """Accumulates the trees that `parse_forest` and `parse_tree` read from `source`.

    `parent`, `lengths` (NaN if missing) and `label_indices` (-1 if unlabelled) are indexed by node.
    A row of `annotation_spans` holds a node, and the start and end offsets of the text between
    "[&" and "]". `source` ends with a NUL, as all bytes do, so `text[size]` may be read.
    """

    cdef bytes source
    cdef const unsigned char* text
    cdef Py_ssize_t offset, size
    cdef int node  # the current node, or -1 between trees
    cdef bint has_clades, has_nested_comments
    cdef readonly int node_count, label_count, annotation_count
    cdef readonly int[::1] parent, label_indices
    cdef readonly int[:, ::1] annotation_spans
    cdef readonly double[::1] lengths
    cdef readonly unsigned char[::1] labels
    cdef readonly int64_t[::1] label_starts

    def __init__(self, bytes source):
        self.source, self.text, self.size = source, source, len(source)
        cdef Py_ssize_t offset, max_nodes = 1, max_comments = 1
        cdef unsigned char character
        for offset in range(self.size):
            character = self.text[offset]
            max_nodes += (character == c'(') | (character == c',') | (character == c';')
            max_comments += character == c'['
        self.parent = np.empty(max_nodes, np.intc)
        self.label_indices = np.empty(max_nodes, np.intc)
        self.lengths = np.empty(max_nodes)
        self.annotation_spans = np.empty((max_comments, 3), np.intc)
        self.labels = np.empty(self.size + 1, np.uint8)
        self.label_starts = np.zeros(max_nodes + 1, np.int64)
        self.node = -1
        self.has_clades, self.has_nested_comments = b"(" in source, True

    def parse_forest(self, Py_ssize_t start, Py_ssize_t max_trees=-1):
        """Parse `max_trees` trees, or all, from the offset `start`, and return the end offset."""
        cdef int root, tree_count = 0
        self.move_to(start)
        while tree_count != max_trees and self.skip_blanks() < self.size:
            if self.has_clades and (comment := LINE_COMMENT.match(self.source, self.offset)):
                self.offset = comment.end()
                continue
            start, root = self.offset, self.node_count
            is_terminated = self.parse_nodes()
            tree_count += self.node_count > root
            if self.has_clades and self.node_count == root + 1:
                # A tree of one node is valid, but free text must not become one.
                label = re.split(rb"[:;[]", self.source[start : self.offset])[0].strip()
                if not is_terminated or FREE_TEXT.fullmatch(label):
                    raise ParseError(start, TEXT_OUTSIDE_TREE)
        return self.offset

    def parse_tree(self, Py_ssize_t start):
        """Parse one tree at the offset `start`, and return the offset after its ';'."""
        self.move_to(start)
        self.parse_nodes()
        return self.offset

    def find_comment_end(self, Py_ssize_t start):
        """Return the offset after the comment whose '[' is at the offset `start`."""
        if not 0 <= start < self.size:
            raise IndexError(f"start is {start}, and the text has {self.size} bytes")
        return self.find_closing_bracket(start) + 1

    cdef int move_to(self, Py_ssize_t start) except -1:
        """The arrays have capacity for one pass over the text, so `start` may not decrease."""
        if not self.offset <= start <= self.size:
            raise IndexError(f"start is {start}, outside {self.offset} to {self.size}")
        self.offset = start

    cdef bint parse_nodes(self) except -1:
        """Parse up to the next ';' or the end of the text, and return whether it was a ';'."""
        cdef unsigned char character
        cdef bint is_new = False  # nothing of the current node has been read
        while self.skip_blanks() < self.size:
            character = self.text[self.offset]
            if self.node < 0 and character != c';':
                self.open_node(-1)
                is_new = True
            if character == c':':
                self.parse_length()
            elif character in b"(),;]":
                self.parse_punctuation(character, is_new)
                if character == c';':
                    return True
            else:
                self.parse_label()
            is_new = character in b"(,"
        if self.node >= 0 and self.parent[self.node] >= 0:
            raise ParseError(self.offset, "the text ends inside a bracket. Is the file truncated?")
        self.node = -1
        return False

    cdef inline Py_ssize_t skip_blanks(self) except -1:
        """Advance past whitespace and comments, and return the new offset."""
        while self.offset < self.size:
            if self.text[self.offset] == c'[':
                self.parse_comment()
            elif self.text[self.offset] <= c' ':
                self.offset += 1
            else:
                break
        return self.offset

    cdef int parse_punctuation(self, unsigned char character, bint is_new) except -1:
        cdef int parent = self.parent[self.node] if self.node >= 0 else -1
        if character == c'(' and is_new:
            self.open_node(self.node)
        elif character == c',' and parent >= 0:
            self.open_node(parent)
        elif character == c')' and parent >= 0 or character == c';' and parent < 0:
            self.node = parent
        else:
            raise ParseError(
                self.offset,
                f"{chr(character)!r} is unexpected. Do the brackets match, and is all text "
                "outside the trees enclosed in [ and ]?",
            )
        self.offset += 1

    cdef inline void open_node(self, int parent) noexcept:
        self.node = self.node_count
        self.node_count += 1
        self.parent[self.node] = parent
        self.label_indices[self.node] = -1
        self.lengths[self.node] = NAN

    cdef int parse_comment(self) except -1:
        cdef Py_ssize_t end = self.find_closing_bracket(self.offset)
        if self.node >= 0 and self.text[self.offset + 1] == c'&':
            self.annotation_spans[self.annotation_count, 0] = self.node
            self.annotation_spans[self.annotation_count, 1] = self.offset + 2
            self.annotation_spans[self.annotation_count, 2] = end
            self.annotation_count += 1
        self.offset = end + 1

    cdef Py_ssize_t find_closing_bracket(self, Py_ssize_t start) except -1:
        """Comments nest. If the brackets do not balance, each comment ends at its first ']'."""
        cdef const unsigned char* opening = self.text + start
        cdef const unsigned char* closing = <unsigned char*>memchr(opening, c']', self.size - start)
        cdef Py_ssize_t offset, depth = 0
        if closing == NULL:
            raise ParseError(start, "this comment is unterminated.")
        if self.has_nested_comments and memchr(opening + 1, c'[', closing - opening):
            for offset in range(start, self.size):
                depth += (self.text[offset] == c'[') - (self.text[offset] == c']')
                if depth == 0:
                    return offset
            self.has_nested_comments = False
        return closing - self.text

    cdef int parse_length(self) except -1:
        cdef Py_ssize_t colon = self.offset
        cdef double length = NAN
        cdef char* end
        if not isnan(self.lengths[self.node]):
            raise ParseError(colon, "this node has a second length.")
        self.offset += 1
        end = <char*>self.text + self.skip_blanks()
        try:
            length = PyOS_string_to_double(<char*>self.text + self.offset, &end, NULL)
        except ValueError:
            pass  # `length` is still NaN
        if end[0] in b"\r\neE+-." and (wrapped := WRAPPED_NUMBER.match(self.source, self.offset)):
            end = <char*>self.text + <Py_ssize_t>wrapped.end()
            try:
                length = float(b"".join(wrapped[0].split()))
            except ValueError:
                length = NAN
        if not isfinite(length):
            raise ParseError(colon, "no length follows ':'. A label with ':' in it needs quotes.")
        self.lengths[self.node] = length
        self.offset = <const unsigned char*>end - self.text

    cdef int parse_label(self) except -1:
        cdef unsigned char* output = &self.labels[0] + self.label_starts[self.label_count]
        if self.label_indices[self.node] >= 0 or not isnan(self.lengths[self.node]):
            raise ParseError(self.offset, "this text is unexpected. Is a comma or a quote missing?")
        if self.text[self.offset] in b"'\"":
            output = self.copy_quoted_label(output)
        else:
            output = self.copy_unquoted_label(output)
        self.label_indices[self.node] = self.label_count
        self.label_count += 1
        self.label_starts[self.label_count] = output - &self.labels[0]

    cdef unsigned char* copy_quoted_label(self, unsigned char* output) except NULL:
        cdef Py_ssize_t start = self.offset
        cdef unsigned char quote = self.text[start]
        while True:
            self.offset += 1
            if self.offset >= self.size:
                raise ParseError(start, "this quote is unterminated.")
            if self.text[self.offset] == quote:
                self.offset += 1
                if self.text[self.offset] != quote:
                    return output
            output[0] = self.text[self.offset]
            output += 1

    cdef inline unsigned char* copy_unquoted_label(self, unsigned char* output) noexcept:
        """A label continues on the next line if that line starts with a character of a label."""
        cdef const unsigned char* cursor = self.text + self.offset
        cdef const unsigned char* end = self.text + self.size
        while True:
            while cursor < end and not is_label_end(cursor[0]):
                output[0] = cursor[0]
                output += 1
                cursor += 1
            cursor = skip_line_break(cursor)
            if cursor[0] <= c' ' or cursor[0] in b"'\"" or is_label_end(cursor[0]):
                break
        self.offset = cursor - self.text
        while (output - 1)[0] <= c' ':
            output -= 1
        return output
