"""The Laplacian spectrum of a tree, by counting its eigenvalues instead of finding them.

Gaussian elimination of L - xI from the leaves up fills in nothing, and by Sylvester's law of inertia
it leaves one negative pivot for each eigenvalue under x. A pivot of 0 makes its parent's infinite,
which still gives the correct count.
"""

from libc.stdint cimport int64_t

import numpy as np

cdef enum:
    LANES = 4  # bounds in one pass


def count_eigenvalues_below(const int[::1] parent, bounds):
    """Return the number of eigenvalues below each of `bounds`, as int64.

    `parent` has each genome's parent index, which is less than its own, or -1 for a founder. The
    founders' artificial root counts as a node.
    """
    cdef Py_ssize_t count = len(parent), first, genome, lane
    cdef const double[::1] padded = np.append(bounds, np.ones(LANES))
    cdef int64_t[::1] counts = np.zeros(len(padded), np.int64)
    cdef double[:, ::1] child_terms = np.zeros((count + 1, LANES))  # by genome + 1
    cdef double[LANES] pivot, bound
    cdef int64_t[LANES] negative_count
    for first in range(0, len(bounds), LANES):
        for lane in range(LANES):
            bound[lane], negative_count[lane] = padded[first + lane], 0
        for genome in range(count - 1, -1, -1):
            for lane in range(LANES):
                pivot[lane] = child_terms[genome + 1, lane] + 1 - bound[lane]
                negative_count[lane] += pivot[lane] < 0
                child_terms[genome + 1, lane] = 0
            for lane in range(LANES):
                child_terms[parent[genome] + 1, lane] += 1 - 1 / pivot[lane]
        for lane in range(LANES):
            counts[first + lane] = negative_count[lane] + (child_terms[0, lane] < bound[lane])
            child_terms[0, lane] = 0
    return np.asarray(counts)[: len(bounds)]
