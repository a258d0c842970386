"""Branch lengths from birth times."""

import warnings
from dataclasses import replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from kinswarm.hostsim.errors import KinswarmError
from kinswarm.tools.phylogeny.arrow import to_numpy
from kinswarm.tools.phylogeny.lazy_lineage import LazyLineage
from kinswarm.tools.phylogeny.tree import Tree

_BIRTH_COLUMNS = ["origin_time", "birth", "update_born"]  # in order of precedence
_MAX_TIME = 1e99  # every difference stays within the branch lengths that the importer accepts
_REMEDY = "Export without --branch-lengths time."


def set_time_lengths(source: LazyLineage) -> LazyLineage:
    """Set each branch length to the genome's birth time minus its first parent's.

    Of several founders, each has the time since the earliest one. A single founder has no length.
    """
    tree, births = source.tree, _read_birth_times(source)
    if (is_unknown := ~(np.abs(births) <= _MAX_TIME)).any():
        raise KinswarmError(
            f"Genome {tree.get_ids(is_unknown.argmax())} has no finite birth time "
            f"({is_unknown.sum():,} of {len(births):,} genomes have none). {_REMEDY}"
        )
    _check_birth_order(tree, births)
    lengths = births - births[tree.parent]
    is_founder = tree.parent < 0
    lengths[is_founder] = births[is_founder] - births.min() if is_founder.sum() > 1 else np.nan
    return replace(source, tree=replace(tree, lengths=lengths))


def check_common_clock(source: LazyLineage) -> None:
    """Reject robots' logs whose births are not comparable: each robot counts from its own boot."""
    if source.provenance.engine != "robots":
        return
    table = _read_columns(source, ["robot", "boot"])
    boots = np.unique([to_numpy(column, -1) for column in table.columns], axis=1)
    if len(rebooted := boots[0, 1:][np.diff(boots[0]) == 0]):
        raise KinswarmError(
            f"Birth times are not comparable: robot {rebooted[0]} rebooted, which reset its step "
            f"count. {_REMEDY}"
        )
    _check_birth_order(source.tree, _read_birth_times(source))
    warnings.warn(
        "Each robot counts steps from its own boot, so the branch lengths assume that all robots "
        "started together.",
        stacklevel=3,
    )


def _read_columns(source: LazyLineage, names: list[str]) -> pa.Table:
    """Return those of the traits `names` that `source` has."""
    return pa.Table.from_batches(
        batch.select([name for name in names if name in batch.schema.names])
        for batch in source.read_traits()
    )


def _read_birth_times(source: LazyLineage) -> NDArray[np.float64]:
    table = _read_columns(source, _BIRTH_COLUMNS)
    if not table.num_columns:
        raise KinswarmError(
            f"The source has no birth times: it has no column {' or '.join(_BIRTH_COLUMNS)}. "
            f"{_REMEDY}"
        )
    try:
        return to_numpy(table[0].cast(pa.float64(), safe=False), np.nan)
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:
        raise KinswarmError(
            f"The column {table.column_names[0]} must hold numbers, not {table[0].type}. {_REMEDY}"
        ) from None


def _check_birth_order(tree: Tree, births: NDArray[np.float64]) -> None:
    for row in np.flatnonzero((tree.parent >= 0) & (births < births[tree.parent]))[:1]:
        parent = tree.parent[row]
        raise KinswarmError(
            f"Birth times are not comparable: genome {tree.get_ids(row)} is born at "
            f"{births[row]:.15g}, before its parent {tree.get_ids(parent)} at "
            f"{births[parent]:.15g}. {_REMEDY}"
        )
