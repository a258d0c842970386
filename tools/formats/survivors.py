"""Determines the survivors of an imported tree, from its columns or else from its shape."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
lazy import pyarrow.compute as pc

from kinswarm.tools.phylogeny.arrow import to_numpy, to_string_array
from kinswarm.tools.phylogeny.tree import Survivors, Tree

NULL_WORDS = ["", "none", "null", "na", "n/a", "nan", "#n/a"]
TRUE_WORDS = ["true", "yes", "1", "1.0"]
FALSE_WORDS = ["false", "no", "0", "0.0"]

# These are read as text, because some files use the names for a trait such as a count.
AMBIGUOUS_FLAG_COLUMNS = ["is_alive", "alive"]
FLAG_COLUMNS = ["extant", "is_extant", *AMBIGUOUS_FLAG_COLUMNS]
COUNT_COLUMNS = ["num_units", "num_orgs", "num_cpus"]  # of living organisms
END_TIME_COLUMNS = ["destruction_time", "update_deactivated", "update_dead"]
SURVIVOR_COLUMNS = [*FLAG_COLUMNS, *COUNT_COLUMNS, *END_TIME_COLUMNS]  # in order of precedence


def parse_survivor_column(name: str, column: pa.ChunkedArray) -> NDArray[Any] | None:
    """Return the values of `column`, or None if it does not state the survivors.

    That is so if a column of flags or counts is entirely empty, or if `name` is ambiguous and a
    value is not a boolean. An empty end time is a value: the genome has not been destroyed.
    """
    if name in AMBIGUOUS_FLAG_COLUMNS:
        words = pc.ascii_lower(pc.ascii_trim_whitespace(column))
        is_true, is_false, is_null = (
            to_numpy(pc.is_in(words, to_string_array(spellings)), False)
            for spellings in (TRUE_WORDS, FALSE_WORDS, NULL_WORDS)
        )
        is_null |= to_numpy(pc.is_null(words), False)
        return is_true if (is_true | is_false | is_null).all() and not is_null.all() else None
    if name in FLAG_COLUMNS:
        return to_numpy(column, False) if column.null_count < len(column) else None
    values = to_numpy(column, np.nan)
    return None if name in COUNT_COLUMNS and np.isnan(values).all() else values


def set_recorded_survivors(tree: Tree, name: str, values: NDArray[Any], flag_rule: str) -> Tree:
    """Set the survivors from `values`, the column `name` of `SURVIVOR_COLUMNS` in tree order.

    `flag_rule` is the survivor rule that a column of flags stands for.
    """
    if name in FLAG_COLUMNS:
        extant, rule = values, flag_rule
    elif name in COUNT_COLUMNS:
        extant, rule = values > 0, "living_count"
    else:
        extant, rule = ~np.isfinite(values), "not_destroyed"
        if not extant.any() and ((values >= 0) | (values == -1)).all():
            extant = values == -1  # among non-negative times, -1 is a sentinel
        if not extant.any():
            extant, rule = values == values.max(), "latest_destruction"
    return replace(tree, extant=extant, survivor_rule=rule)


def choose_default_rule(tree: Tree, has_artificial_root: bool) -> Survivors:
    """Return the rule for a file that does not state its survivors.

    `has_artificial_root` is whether the file joins the founders under `kinswarm.root`.
    """
    is_branch = tree.parent >= 0
    is_branch[tree.orphans] = False
    lengths = np.ones(0) if tree.lengths is None else tree.lengths[is_branch]
    if has_artificial_root and (lengths == 1).all():
        return "deepest"
    # Several founders and a constant number of genomes per depth indicate generations.
    widths = np.bincount(tree.depth, minlength=1)
    has_generations = len(widths) > 2 and widths[0] > 1 and widths.min() == widths.max()
    return "deepest" if has_generations and (np.isnan(lengths) | (lengths == 1)).all() else "leaves"
