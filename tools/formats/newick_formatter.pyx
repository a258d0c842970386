"""Formats a tree as Newick text.

A depth-first traversal of a large tree misses the cache at each node. So each node's text is
formatted in row order, and then copied to the offset that the clade sizes determine.
"""

from libc.math cimport floor, isnan
from libc.stdint cimport int64_t
from libc.string cimport memcpy, strchr

import numpy as np

from kinswarm.tools.phylogeny.arrow import get_string_buffers

ROOT = b"kinswarm.root"  # the label of the artificial root that joins several founders
# A label with one of these needs quotes. Unquoted, an underscore would stand for a space.
NEWICK_PUNCTUATION = b"()[]{}':;,_=\"\\"
NEXUS_PUNCTUATION = NEWICK_PUNCTUATION + b"/*`+-<>"

cdef enum:
    MAX_NODE_BYTES = 96  # for an id or the quotes of a label, a length and an annotation


cdef inline char* write_integer(char* text, int64_t number) noexcept:
    cdef int digit_count = 1, index
    cdef int64_t quotient = number
    while quotient >= 10:
        quotient //= 10
        digit_count += 1
    for index in range(digit_count - 1, -1, -1):
        text[index] = c'0' + number % 10
        number //= 10
    return text + digit_count


cdef inline char* write_bytes(char* text, bytes content):
    memcpy(text, <char*>content, len(content))
    return text + len(content)


cdef inline char* write_length(char* text, double length):
    if isnan(length):
        return text
    text[0] = c':'
    if 0 <= length < 1e15 and length == floor(length):
        return write_integer(text + 1, <int64_t>length)
    return write_bytes(text + 1, repr(length).encode())


cdef inline char* write_label(
    char* text, const unsigned char* label, Py_ssize_t size, const char* punctuation
) noexcept:
    cdef Py_ssize_t index
    for index in range(size):
        if label[index] <= c' ' or strchr(punctuation, label[index]):
            break
    else:
        memcpy(text, label, size)
        return text + size
    text[0] = c"'"
    for index in range(size):
        text[1] = text[2] = label[index]
        text += 2 if label[index] == c"'" else 1
    text[1] = c"'"
    return text + 2


cdef inline char* write_annotation(char* text, int orphan_depth, int extant_mark):
    """Biopython reads one comment on a node, so both keys share it. 0 omits a key."""
    text = write_bytes(text, b"[&")
    if orphan_depth:
        text = write_integer(write_bytes(text, b"orphan_depth="), orphan_depth)
    if orphan_depth and extant_mark:
        text = write_bytes(text, b",")
    if extant_mark:
        text = write_bytes(text, b"extant=true" if extant_mark > 0 else b"extant=false")
    return write_bytes(text, b"]")


def format_taxon_labels(labels):
    """Return the string array `labels` as NEXUS tokens, each on its own line."""
    cdef const int64_t[::1] offsets
    cdef const unsigned char[::1] data
    offsets, data = get_string_buffers(labels)
    cdef Py_ssize_t row, count = len(labels)
    output = np.empty(2 * (offsets[count] - offsets[0]) + 4 * count + 1, np.uint8)
    cdef unsigned char[::1] output_view = output
    cdef char* text = <char*>&output_view[0]
    cdef bytes punctuation = NEXUS_PUNCTUATION
    for row in range(count):
        text = write_label(
            text, &data[0] + offsets[row], offsets[row + 1] - offsets[row], punctuation
        )
        text = write_bytes(text, b"\n")
    return output[: text - <char*>&output_view[0]].data


def format_nodes(tree, bint has_root, const signed char[::1] extant_marks, const char* punctuation):
    """Return the concatenated label, length and annotation of each node, and their sizes."""
    cdef const int[::1] parent = tree.parent, depth = tree.depth
    cdef const int64_t[::1] ids = tree.ids, offsets = None
    cdef const double[::1] lengths = tree.lengths
    cdef const unsigned char[::1] labels = None
    cdef Py_ssize_t count = len(parent), capacity = count * MAX_NODE_BYTES, genome
    if tree.labels is not None:
        offsets, labels = get_string_buffers(tree.labels)
        capacity += 2 * (offsets[count] - offsets[0])
    is_orphan = np.zeros(count, np.uint8)
    is_orphan[tree.orphans] = True
    cdef const unsigned char[::1] orphans = is_orphan
    cdef unsigned char[::1] texts = np.empty(capacity + 1, np.uint8)  # unused pages stay unmapped
    cdef int64_t[::1] sizes = np.empty(count, np.int64)
    cdef char* text = <char*>&texts[0]
    cdef char* start
    cdef int extant_mark
    # In a tree with lengths, a founder's missing length counts as 0, so it must stay missing.
    cdef bint has_unit_founders = has_root and not tree.has_lengths()
    for genome in range(count):
        start = text
        if labels is not None:
            text = write_label(
                text,
                &labels[0] + offsets[genome],
                offsets[genome + 1] - offsets[genome],
                punctuation,
            )
        else:
            text = write_integer(text, genome if ids is None else ids[genome])
        if lengths is not None and not isnan(lengths[genome]):
            text = write_length(text, lengths[genome])
        elif parent[genome] < 0:
            text = write_length(text, 1) if has_unit_founders else text
        elif lengths is None:
            text = write_length(text, depth[genome] if orphans[genome] else 1)
        extant_mark = 0 if extant_marks is None else extant_marks[genome]
        if orphans[genome] and lengths is None and not extant_mark:
            text = write_bytes(text, b"[&orphan]")  # its length is its depth
        elif orphans[genome] or extant_mark:
            text = write_annotation(text, depth[genome] if orphans[genome] else 0, extant_mark)
        sizes[genome] = text - start
    return texts, sizes


def write_clades(tree, write, bint has_root, extant_marks, bytes punctuation):
    """Pass the Newick text of `tree` to `write`, under the node ROOT if `has_root`.

    By genome, `extant_marks` is 1 for [&extant=true], -1 for [&extant=false] and 0 for neither.
    """
    cdef const int[::1] parent = tree.parent
    cdef const unsigned char[::1] texts
    cdef const int64_t[::1] sizes
    texts, sizes = format_nodes(tree, has_root, extant_marks, punctuation)

    # A clade is "(" or ",", then any children's clades and ")", then its own text.
    # These arrays are indexed by genome + 1. Index 0 is the artificial root.
    cdef int64_t[::1] children_sizes = np.zeros(len(parent) + 1, np.int64)
    cdef Py_ssize_t genome, read_offset = 0, start, end, children_size
    for genome in range(len(parent) - 1, -1, -1):
        children_size = children_sizes[genome + 1]
        children_sizes[parent[genome] + 1] += (
            1 + children_size + (children_size > 0) + sizes[genome]
        )

    # Once a clade is written, its entry is its next child's offset, complemented for the first.
    cdef int64_t[::1] next_offsets = children_sizes
    result = np.empty(children_sizes[0], np.uint8)
    cdef unsigned char[::1] output = result
    next_offsets[0] = ~0
    for genome in range(len(parent)):
        start, children_size = next_offsets[parent[genome] + 1], children_sizes[genome + 1]
        if start < 0:
            start = ~start
            output[start] = c'('
        else:
            output[start] = c','
        end = start + 1 + children_size
        if children_size:
            output[end] = c')'
            end += 1
        memcpy(&output[0] + end, &texts[read_offset], sizes[genome])
        read_offset += sizes[genome]
        next_offsets[parent[genome] + 1] = end + sizes[genome]
        next_offsets[genome + 1] = ~(start + 1)
    write(result[0 if has_root else 1 :].data)
    write((b")" * bool(len(parent)) + ROOT if has_root else b"") + b";\n")
