"""Resolves ids to rows, and sorts the rows topologically so that parents precede children."""

import warnings
from collections.abc import Callable
from typing import NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from kinswarm.tools.formats.id_parser import BLANK
from kinswarm.tools.formats.rows import FileFormatError
from kinswarm.tools.phylogeny import traversal

_Ids = NDArray[np.int64]
_Rows = NDArray[np.int32]


class FileRows(NamedTuple):
    """The ids and parent ids of a file, indexed by its rows."""

    ids: _Ids  # BLANK in an empty row
    parents: _Ids  # the first parent's id; negative for none
    links: _Ids  # (file row, id of another parent), in file order
    get_location: Callable[[int], str]
    missing_parent_remedy: str


class LinkedRows(NamedTuple):
    """Arrays indexed by genome, in an order that is independent of the file's row order."""

    rows: _Rows  # of the file
    parent: _Rows
    links: _Rows


def link_rows(file_rows: FileRows) -> LinkedRows:
    """Raise FileFormatError for a missing parent, a cycle or a conflicting duplicate id."""
    rows, get_ranks = _index_ids(file_rows)
    parent = _resolve_parents(file_rows, get_ranks, file_rows.parents, None)[rows]
    other_parents = _resolve_parents(
        file_rows, get_ranks, file_rows.links[:, 1], file_rows.links[:, 0]
    )
    children = get_ranks(file_rows.ids[file_rows.links[:, 0]])
    links = np.column_stack([children, other_parents])[rows[children] == file_rows.links[:, 0]]
    linked = LinkedRows(rows, parent, _sort_by_child(links))
    if (parent < np.arange(len(rows), dtype=np.int32)).all() and (other_parents < children).all():
        return linked

    levels = traversal.compute_levels(linked.parent, linked.links)
    if levels.min() < 0:
        _raise_cycle_error(file_rows, linked, levels < 0)
    order = traversal.argsort_keys(levels)
    new_rows = np.full(len(order) + 1, -1, np.int32)
    new_rows[order] = np.arange(len(order), dtype=np.int32)
    return LinkedRows(rows[order], new_rows[parent[order]], _sort_by_child(new_rows[linked.links]))


def _sort_by_child(links: _Rows) -> _Rows:
    return links[np.argsort(links[:, 0], kind="stable")]


def _index_ids(file_rows: FileRows) -> tuple[_Rows, Callable[[_Ids], _Rows]]:
    """Return the file row of each id in ascending order, and a lookup of ranks (-1 if absent)."""
    ids = file_rows.ids
    nonblank_rows = np.flatnonzero(ids != BLANK).astype(np.int32)
    if not len(nonblank_rows):
        raise FileFormatError("it holds no genomes.")
    max_id = int(ids.max())
    if max_id < 4 * len(ids):  # a direct lookup table is small, and faster than sorting
        table = np.full(max_id + 2, -1, np.int32)
        table[ids[nonblank_rows]] = nonblank_rows
        is_present = table >= 0
        rows = table[is_present]
        table[is_present] = np.arange(len(rows), dtype=np.int32)

        def get_ranks(query_ids: _Ids) -> _Rows:
            return table[np.clip(query_ids, -1, max_id + 1)]

    else:
        sorted_rows = nonblank_rows[np.argsort(ids[nonblank_rows])]
        starts = np.flatnonzero(np.diff(ids[sorted_rows], prepend=-1))
        rows = np.maximum.reduceat(sorted_rows, starts)
        sorted_ids = ids[rows]

        def get_ranks(query_ids: _Ids) -> _Rows:
            order = np.argsort(query_ids)  # searches in order stay in the cache
            ranks = np.empty(len(query_ids), np.int32)
            ranks[order] = np.searchsorted(sorted_ids[:-1], query_ids[order])
            ranks[sorted_ids[ranks] != query_ids] = -1
            return ranks

    if len(rows) < len(nonblank_rows):
        _check_duplicates(file_rows, nonblank_rows, rows[get_ranks(ids[nonblank_rows])])
    return rows, get_ranks


def _check_duplicates(file_rows: FileRows, rows: _Rows, retained_rows: _Rows) -> None:
    """Allow duplicate ids, as in concatenated snapshots, only if their parents are equal."""
    rows, retained_rows = rows[rows != retained_rows], retained_rows[rows != retained_rows]
    other_parents: dict[int, list[int]] = {}
    for row, parent in file_rows.links.tolist():
        other_parents.setdefault(row, []).append(parent)

    def get_parents(row: int) -> list[int]:
        return [int(file_rows.parents[row]), *other_parents.get(row, [])] * int(
            file_rows.parents[row] >= 0
        )

    for row, other in zip(rows.tolist(), retained_rows.tolist(), strict=True):
        if sorted(get_parents(row)) != sorted(get_parents(other)):
            raise FileFormatError(
                f"id {file_rows.ids[row]} is repeated with other parents: {get_parents(row)} in "
                f"{file_rows.get_location(row)}, and {get_parents(other)} in "
                f"{file_rows.get_location(other)}."
            )
    warnings.warn(
        f"Some ids are repeated, such as {file_rows.ids[rows[0]]} in "
        f"{file_rows.get_location(rows[0])}. Their parents agree, so the last row of each counts, "
        f"and {len(rows):,} are skipped.",
        stacklevel=2,
    )


def _resolve_parents(
    file_rows: FileRows, get_ranks: Callable[[_Ids], _Rows], parents: _Ids, rows: _Ids | None
) -> _Rows:
    ranks = get_ranks(parents)
    missing = np.flatnonzero((ranks < 0) & (parents >= 0))
    if len(missing):
        row = int(missing[0] if rows is None else rows[missing[0]])
        suffix = (
            f" {len(missing) - 1:,} more rows have a missing parent." if len(missing) > 1 else ""
        )
        raise FileFormatError(
            f"{file_rows.get_location(row)} gives id {file_rows.ids[row]} the parent "
            f"{parents[missing[0]]}, which is missing: no row has that id.{suffix} "
            f"{file_rows.missing_parent_remedy}"
        )
    return ranks


def _raise_cycle_error(
    file_rows: FileRows, linked: LinkedRows, is_unordered: NDArray[np.bool_]
) -> NoReturn:
    """Every unordered genome has an unordered child, so following children finds a cycle."""
    unordered = np.flatnonzero(is_unordered)
    child_by_parent = dict(zip(linked.parent[unordered].tolist(), unordered.tolist(), strict=True))
    child_by_parent |= {
        parent: child for child, parent in linked.links.tolist() if is_unordered[child]
    }
    visit_order: dict[int, int] = {}
    genome = int(unordered[0])
    while genome not in visit_order:
        visit_order[genome], genome = len(visit_order), child_by_parent[genome]
    cycle = linked.rows[list(visit_order)[visit_order[genome] :]]
    descriptions = [
        f"id {file_rows.ids[row]} in {file_rows.get_location(int(row))}" for row in cycle[:5]
    ]
    suffix = f", and {len(cycle) - 5:,} more" if len(cycle) > 5 else ""
    raise FileFormatError(
        "the ancestors form a cycle, so a genome descends from itself: "
        f"{', '.join(descriptions)}{suffix}."
    )
