"""Distances between trees that share no labels.

Each tree becomes a profile, a curve on a fixed grid, and a distance is the area between two curves.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from kinswarm.tools.comparison.spectrum import count_eigenvalues_below
from kinswarm.tools.phylogeny import traversal
from kinswarm.tools.phylogeny.tree import Tree

Profile = NDArray[np.float64]

# Midpoints of quarter octaves. None is an integer, since trees have many integer eigenvalues.
_OCTAVE_STEP = 0.25
SPECTRUM_BOUNDS = 2 ** (np.arange(-20, 12, _OCTAVE_STEP) + _OCTAVE_STEP / 2)
_RELATIVE_DEPTHS = np.linspace(0, 1, 200)


def compute_spectrum_profile(tree: Tree) -> Profile:
    """Return the fraction of the nonzero Laplacian eigenvalues below each of `SPECTRUM_BOUNDS`."""
    return (
        (count_eigenvalues_below(tree.parent, SPECTRUM_BOUNDS) - 1)
        / len(tree.parent)
        * _OCTAVE_STEP
    )


def compute_offspring_profile(tree: Tree) -> Profile:
    """Return the fraction of the non-surviving genomes with more than 0, 1, 2, ... offspring."""
    counts = np.bincount(tree.count_offspring()[~tree.get_survivors()], minlength=1)
    return np.asarray((counts.sum() - counts.cumsum()) / max(int(counts.sum()), 1))


def compute_lineages_profile(tree: Tree) -> Profile:
    """Return log2 of the number of lineages that lead to survivors, by relative depth."""
    has_surviving_descendant = traversal.mark_ancestors(
        tree.parent, tree.links[:0], tree.get_survivors()
    )
    widths = np.log2(np.bincount(tree.depth[has_surviving_descendant], minlength=1).clip(1))
    heights = np.interp(_RELATIVE_DEPTHS * (len(widths) - 1), np.arange(len(widths)), widths)
    return np.asarray(heights / len(heights))


PROFILE_FUNCTIONS: dict[str, Callable[[Tree], Profile]] = {
    "spectrum": compute_spectrum_profile,
    "offspring": compute_offspring_profile,
    "lineages": compute_lineages_profile,
}


def compute_distance_matrix(profiles: Sequence[Profile]) -> NDArray[np.float64]:
    """Return the pairwise L1 distances of `profiles`, which are zero-padded to equal length."""
    curves = np.zeros((len(profiles), max(map(len, profiles))))
    for curve, profile in zip(curves, profiles, strict=True):
        curve[: len(profile)] = profile
    return np.array([np.abs(curves - curve).sum(axis=1) for curve in curves])
