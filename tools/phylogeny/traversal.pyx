"""Linear-time kernels over a tree in which parents precede their children.

`parent` holds each genome's first parent's row, or -1 for the artificial root. `links` has shape
(n, 2): a child's row and one of its other parents' rows, sorted by child. Unless stated otherwise,
every other array has one element for each genome.
"""

from libc.math cimport INFINITY, M_E, NAN, isnan, log
from libc.stdlib cimport qsort

import numpy as np

DETACHED = -2  # a `parent` value for a genome that is not joined to the artificial root

ctypedef fused number:
    int
    double


def count_offspring(const int[::1] parent):
    """Return the number of genomes whose first parent is each genome."""
    cdef int[::1] counts = np.zeros(len(parent), np.intc)
    cdef Py_ssize_t genome
    for genome in range(len(parent)):
        if parent[genome] >= 0:
            counts[parent[genome]] += 1
    return np.asarray(counts)


def compute_heights_and_diameter(const int[::1] parent, const int[::1] depth):
    """Return each genome's height and the tree's diameter, both in edges."""
    cdef int[::1] heights = np.zeros(len(parent), np.intc)
    cdef int root_height = 0, diameter = 0, height
    cdef int* parent_height
    cdef Py_ssize_t genome
    for genome in range(len(parent) - 1, -1, -1):
        if parent[genome] >= 0:
            parent_height = &heights[parent[genome]]
            height = heights[genome] + depth[genome] - depth[parent[genome]]
        elif parent[genome] == -1:
            parent_height, height = &root_height, heights[genome] + 1
        else:
            continue
        diameter = max(diameter, parent_height[0] + height)
        parent_height[0] = max(parent_height[0], height)
    return np.asarray(heights), diameter


def find_founders(const int[::1] parent):
    """Return the row of each genome's founder."""
    cdef int[::1] founder_rows = np.empty(len(parent), np.intc)
    cdef Py_ssize_t genome
    for genome in range(len(parent)):
        founder_rows[genome] = founder_rows[parent[genome]] if parent[genome] >= 0 else genome
    return np.asarray(founder_rows)


def aggregate_fitness(const int[::1] depth, const float[::1] fitness, int depth_count):
    """Return the mean and the maximum of `fitness` by depth, ignoring NaN; NaN if none is left."""
    cdef double[::1] total = np.zeros(depth_count), counts = np.zeros(depth_count)
    cdef double[::1] best = np.full(depth_count, -INFINITY)
    cdef Py_ssize_t genome, level
    for genome in range(len(depth)):
        if not isnan(fitness[genome]):
            level = depth[genome]
            total[level] += fitness[genome]
            counts[level] += 1
            best[level] = max(best[level], fitness[genome])
    for level in range(depth_count):
        total[level] = total[level] / counts[level] if counts[level] else NAN
        best[level] = best[level] if counts[level] else NAN
    return np.asarray(total), np.asarray(best)


def compute_selection_sums(
    const int[::1] depth, const float[::1] fitness, const int[::1] offspring, const double[::1] best
):
    """Return the sums for SF and SF_r, with shape (3, depth count).

    They cover the genomes that have their depth's maximum `offspring` and a known fitness: their
    count, the count whose fitness equals `best`, and the sum of squared differences from `best`.
    """
    cdef int[::1] max_offspring = np.zeros(len(best), np.intc)
    cdef double[:, ::1] sums = np.zeros((3, len(best)))
    cdef Py_ssize_t genome, level
    cdef double delta
    for genome in range(len(depth)):
        max_offspring[depth[genome]] = max(max_offspring[depth[genome]], offspring[genome])
    for genome in range(len(depth)):
        level = depth[genome]
        if offspring[genome] == max_offspring[level] and not isnan(fitness[genome]):
            delta = best[level] - fitness[genome]
            sums[0, level] += 1
            sums[1, level] += delta == 0
            sums[2, level] += delta * delta
    return np.asarray(sums)


def sum_subtrees(const int[::1] parent, const int[::1] values):
    """Return the sum of `values` over each genome and its descendants."""
    cdef int[::1] sums = np.array(values)
    cdef Py_ssize_t genome
    for genome in range(len(parent) - 1, -1, -1):
        if parent[genome] >= 0:
            sums[parent[genome]] += sums[genome]
    return np.asarray(sums)


def accumulate_down(const int[::1] parent, number[::1] values, const unsigned char[::1] stops=None):
    """Add to each of `values`, in place, those of its ancestors below the nearest in `stops`."""
    cdef Py_ssize_t genome
    for genome in range(len(parent)):
        if parent[genome] >= 0 and (stops is None or not stops[parent[genome]]):
            values[genome] += values[parent[genome]]


def mark_ancestors(const int[::1] parent, const int[:, ::1] links, selected):
    """Return the mask `selected`, extended to all ancestors through all parents."""
    result = np.array(selected, np.bool_)
    cdef unsigned char[::1] marks = result.view(np.uint8)
    cdef Py_ssize_t genome, link = len(links) - 1
    for genome in range(len(parent) - 1, -1, -1):
        if marks[genome] and parent[genome] >= 0:
            marks[parent[genome]] = True
        while link >= 0 and links[link, 0] == genome:
            marks[links[link, 1]] |= marks[genome]
            link -= 1
    return result


def find_nearest_selected(const int[::1] parent, const unsigned char[::1] selected):
    """Return each genome's row if it is `selected`, else its nearest selected ancestor's, or -1."""
    cdef int[::1] nearest = np.empty(len(parent), np.intc)
    cdef Py_ssize_t genome
    for genome in range(len(parent)):
        if selected[genome]:
            nearest[genome] = genome
        else:
            nearest[genome] = nearest[parent[genome]] if parent[genome] >= 0 else -1
    return np.asarray(nearest)


def find_clade_roots(const int[::1] parent, int min_size):
    """Partition the tree bottom-up into clades of `min_size` or more; return their roots' mask."""
    cdef int[::1] sizes = np.ones(len(parent), np.intc)
    cdef Py_ssize_t genome
    for genome in range(len(parent) - 1, -1, -1):
        if sizes[genome] < min_size and parent[genome] >= 0:
            sizes[parent[genome]] += sizes[genome]
    return np.asarray(sizes) >= min_size


def compute_preorder(const int[::1] parent, const int[::1] order):
    """Return each genome's index in a depth-first traversal that visits siblings in `order`."""
    cdef int[::1] sizes = sum_subtrees(parent, np.ones(len(parent), np.intc))
    cdef int[::1] next_offsets = np.zeros(len(parent) + 1, np.intc)  # by parent + 1
    cdef int[::1] indices = np.empty(len(parent), np.intc)
    cdef Py_ssize_t index, genome
    for index in range(len(order)):
        genome = order[index]
        indices[genome] = next_offsets[parent[genome] + 1]
        next_offsets[parent[genome] + 1] += sizes[genome]
    for genome in range(len(parent)):
        if parent[genome] >= 0:
            indices[genome] += indices[parent[genome]] + 1
    return np.asarray(indices)


def argsort_keys(const int[::1] keys):
    """Return the stable argsort of `keys`, which are non-negative and small (counting sort)."""
    counts = np.bincount(keys)
    cdef int[::1] next_index = (counts.cumsum() - counts).astype(np.intc)
    cdef int[::1] order = np.empty(len(keys), np.intc)
    cdef Py_ssize_t index
    for index in range(len(keys)):
        order[next_index[keys[index]]] = index
        next_index[keys[index]] += 1
    return np.asarray(order)


def compute_levels(const int[::1] parent, const int[:, ::1] links):
    """Return the longest path from a founder to each genome, through any parent.

    The rows may be in any order. If there is a cycle, return -1 for its genomes and their
    ancestors, and 0 for the others.
    """
    cdef Py_ssize_t count = len(parent), head = 0, tail = 0, index, link
    children, other_parents = np.asarray(links).T
    cdef int[::1] starts = np.zeros(count + 1, np.intc)
    cdef int[::1] pending_children = count_offspring(parent)
    if len(links):
        np.cumsum(np.bincount(children, minlength=count), out=np.asarray(starts)[1:])
        np.add.at(np.asarray(pending_children), other_parents, 1)
    cdef int[::1] queue = np.empty(count, np.intc)  # children precede their parents
    cdef int genome, parent_row
    for index in range(count):
        if not pending_children[index]:
            queue[tail] = index
            tail += 1
    while head < tail:
        genome = queue[head]
        head += 1
        for link in range(starts[genome] - 1, starts[genome + 1]):
            parent_row = parent[genome] if link < starts[genome] else links[link, 1]
            if parent_row >= 0:
                pending_children[parent_row] -= 1
                if not pending_children[parent_row]:
                    queue[tail] = parent_row
                    tail += 1
    if tail < count:
        return -(np.asarray(pending_children) > 0).astype(np.intc)
    cdef int[::1] level = pending_children  # reused: every count is now 0
    for index in range(count - 1, -1, -1):
        genome = queue[index]
        for link in range(starts[genome] - 1, starts[genome + 1]):
            parent_row = parent[genome] if link < starts[genome] else links[link, 1]
            if parent_row >= 0:
                level[genome] = max(level[genome], level[parent_row] + 1)
    return np.asarray(level)


cdef int compare_doubles(const void* first, const void* second) noexcept nogil:
    cdef double a = (<const double*>first)[0], b = (<const double*>second)[0]
    return (a > b) - (a < b)


def compute_colless_like(const int[::1] parent):
    """Return the sum over all parents of the mean deviation of clade weights from their median.

    A genome weighs ln(child count + e), and a clade weighs the sum of its genomes.
    """
    cdef int[::1] child_counts = count_offspring(parent)
    cdef int[::1] child_offsets = np.cumsum(child_counts, dtype=np.intc)  # filled from the end
    cdef double[::1] weights = np.empty(len(parent) + 1)
    cdef double total = 0, weight, deviation
    cdef double* siblings
    cdef Py_ssize_t genome, child, count
    for genome in range(len(parent) - 1, -1, -1):
        count, siblings = child_counts[genome], &weights[child_offsets[genome]]
        weight, deviation = log(count + M_E) if count else 1, 0
        if count > 1:
            qsort(siblings, count, sizeof(double), compare_doubles)
            for child in range(count // 2):
                deviation += siblings[count - 1 - child] - siblings[child]
            total += deviation / count
        for child in range(count):
            weight += siblings[child]
        if parent[genome] >= 0:
            child_offsets[parent[genome]] -= 1
            weights[child_offsets[parent[genome]]] = weight
    return total


def update_variance(
    const int[::1] depth,
    const float[:, :] weights,
    double[::1] count,
    double[:, ::1] mean,
    double[::1] squares,
):
    """Apply Welford's update to `count`, `mean` (depth, gene) and `squares`, by depth.

    `weights` has shape (gene, genome). A genome with a NaN weight is skipped.
    """
    cdef Py_ssize_t genome, gene, level
    cdef double total, delta, inverse_count
    for genome in range(len(depth)):
        total = 0
        for gene in range(len(weights)):
            total += weights[gene, genome]
        if isnan(total):
            continue
        level, total = depth[genome], 0
        count[level] += 1
        inverse_count = 1 / count[level]
        for gene in range(len(weights)):
            delta = weights[gene, genome] - mean[level, gene]
            mean[level, gene] += delta * inverse_count
            total += delta * delta
        squares[level] += total * (1 - inverse_count)
