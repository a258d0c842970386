"""The family tree. The numbers of lines and pixels drawn are bounded for any tree size."""

from typing import Any, Literal

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PathCollection
from matplotlib.colors import ListedColormap, Normalize, to_rgba_array
from matplotlib.path import Path
from matplotlib.ticker import AutoLocator
from numpy.typing import NDArray

from kinswarm.hostsim.errors import KinswarmError
from kinswarm.tools.phylogeny import traversal
from kinswarm.tools.phylogeny.tree import Tree
from kinswarm.tools.report.colours import COLOURS
from kinswarm.tools.report.style import DEPTH_LABEL, label_axes
from kinswarm.tools.report.tree_layout import (
    compute_y_positions,
    find_clades,
    is_swarm,
    subsample_indices,
)

ColourMode = Literal["founder", "fitness"]

MAX_EDGES = 40_000
_MAX_COLUMNS = 400
_MAX_HIGHLIGHTED_TIPS, _MAX_DARK_TIPS = 200, 30
_RASTER_ROWS = 400
_FITNESS_LEVELS = 64
_OTHER_COLOUR = "#8a8a8a"


def draw_tree(axes: Axes, tree: Tree, colour: ColourMode = "founder") -> ScalarMappable | None:
    """Draw `tree` on the matplotlib `axes`, with edges coloured by `colour`.

    `colour` is "founder" or "fitness". Returns the scale for a colour bar if it is "fitness", and
    otherwise None. Raises KinswarmError for any other `colour`, or for "fitness" if the tree has no
    fitness values.
    """
    palette, colour_indices, scale = _assign_colours(tree, colour)
    y_positions = compute_y_positions(tree)
    max_depth = int(tree.depth.max())
    stride = 1 if len(tree.parent) <= MAX_EDGES else max_depth // _MAX_COLUMNS + 1
    # In a deep tree only some depths are shown, and a line leads to the ancestor at the one before.
    is_shown = ((max_depth - tree.depth) % stride == 0) | (tree.parent < 0)
    shown_parents = np.where(
        tree.parent < 0, -1, traversal.find_nearest_selected(tree.parent, is_shown)[tree.parent]
    )
    is_rectangular = not is_swarm(tree)
    uses_lengths = is_rectangular and tree.has_lengths() and len(tree.parent) <= MAX_EDGES
    x_positions = tree.compute_distances() if uses_lengths else tree.depth

    def draw_edges(genomes: NDArray[np.intp], colours: NDArray[np.float64], width: float) -> None:
        genomes = genomes[shown_parents[genomes] >= 0]
        for colour_index in np.unique(colour_indices[genomes]):
            children = genomes[colour_indices[genomes] == colour_index]
            x = [x_positions[shown_parents[children]], x_positions[children]]
            y = [y_positions[shown_parents[children]], y_positions[children]]
            x, y = ([x[0], *x], [*y, y[1]]) if is_rectangular else (x, y)
            lines = PathCollection(
                _build_paths(x, y), facecolors="none", edgecolors=[colours[colour_index]]
            )
            lines.set(linewidth=width, capstyle="round", rasterized=len(genomes) > MAX_EDGES / 4)
            axes.add_collection(lines, autolim=False)

    # Founders' colours are pale behind their survivors' lines. Fitness needs its full colours, so
    # there those lines are few and dark.
    shown_genomes = np.flatnonzero(is_shown)
    background_palette = palette * [1, 1, 1, 0.9 if scale else 0.45]
    if len(shown_genomes) <= MAX_EDGES:
        draw_edges(
            shown_genomes,
            background_palette,
            (0.5 if len(shown_genomes) > 2000 else 1.2) * (1.4 if scale else 0.8),
        )
    else:
        _draw_raster(axes, tree.depth, y_positions, background_palette, colour_indices)
    tips = np.flatnonzero(tree.get_survivors())
    tips = tips[np.argsort(y_positions[tips])][
        subsample_indices(len(tips), _MAX_DARK_TIPS if scale else _MAX_HIGHLIGHTED_TIPS)
    ]
    is_tip = np.zeros(len(y_positions), np.bool_)
    is_tip[tips] = True
    tip_ancestors = np.flatnonzero(
        traversal.mark_ancestors(tree.parent, tree.links[:0], is_tip) & is_shown
    )
    if scale:
        draw_edges(tip_ancestors, np.tile([0.1, 0.1, 0.1, 1], (len(palette), 1)), 0.9)
    else:
        draw_edges(tip_ancestors, palette, 0.7 if is_rectangular else 1.1)
    if not max_depth:  # no edges: mark the survivors, or the founders if there are none
        marked = tips if len(tips) else subsample_indices(len(y_positions), _MAX_HIGHLIGHTED_TIPS)
        colours = palette[colour_indices[marked]]
        axes.scatter(tree.depth[marked], y_positions[marked], 9, colours, clip_on=False)
    label_axes(axes, DEPTH_LABEL, max_depth, "Genomes, side by side")
    axes.set(ylim=(0, 1), yticks=[])
    if uses_lengths and x_positions.max() > 0:
        axes.set(xlabel="Branch length from the founder", xlim=(0, x_positions.max()))
        axes.xaxis.set_major_locator(AutoLocator())
    if is_rectangular:
        axes.set(xlim=axes.get_xlim()[1] * np.array([-0.01, 1.01]), ylabel="")
        axes.spines["left"].set_visible(False)
        _label_tips(axes, tree, x_positions, y_positions)
    return scale


def _assign_colours(
    tree: Tree, colour: ColourMode
) -> tuple[NDArray[np.float64], NDArray[np.int8], ScalarMappable | None]:
    """Return an RGBA palette, each genome's index into it (-1 is grey), and the fitness scale."""
    if colour == "founder":
        return to_rgba_array([*COLOURS, _OTHER_COLOUR]), find_clades(tree).genome_families, None
    if colour != "fitness":
        raise KinswarmError(f"A tree is coloured by founder or by fitness, not by {colour!r}.")
    fitness = tree.get_completed_fitness()
    has_fitness = np.isfinite(fitness)
    if not has_fitness.any():
        raise KinswarmError("This lineage has no fitness. Colour its tree by founder.")
    low, high = float(fitness[has_fitness].min()), float(fitness[has_fitness].max())
    high = high if high > low else low + 1
    colour_indices = np.full(len(has_fitness), -1, np.int8)
    fractions = (fitness[has_fitness].astype(np.float64) - low) / (high - low)
    colour_indices[has_fitness] = (fractions * (_FITNESS_LEVELS - 1)).round()
    levels = colormaps["plasma"](np.linspace(0, 0.9, _FITNESS_LEVELS))  # omits pale yellow
    scale = ScalarMappable(Normalize(low, high), ListedColormap(levels))
    return np.vstack([levels, to_rgba_array(_OTHER_COLOUR)]), colour_indices, scale


def _build_paths(x: list[NDArray[Any]], y: list[NDArray[np.float32]]) -> list[Path]:
    """Batch the edges into paths: one per edge is slow, and a single one overflows the renderer."""
    points = np.column_stack([np.ravel(x, "F"), np.ravel(y, "F")])
    codes = np.tile([Path.MOVETO, *[Path.LINETO] * (len(x) - 1)], len(x[0]))
    starts = range(0, len(points), 3000)
    return [
        Path(points[offset : offset + 3000], codes[offset : offset + 3000]) for offset in starts
    ]


def _draw_raster(
    axes: Axes,
    depth: NDArray[np.int32],
    y_positions: NDArray[np.float32],
    palette: NDArray[np.float64],
    colour_indices: NDArray[np.int8],
) -> None:
    """Draw an image in which each cell has the mean colour of its genomes."""
    depth_count = int(depth.max()) + 1
    column_count, row_count = (
        min(depth_count, 2 * _MAX_COLUMNS),
        min(_RASTER_ROWS, int(np.bincount(depth).max())),
    )
    totals, counts = np.zeros((4, row_count * column_count)), np.zeros(row_count * column_count)
    for offset in range(0, len(depth), 1 << 20):
        chunk = slice(offset, offset + (1 << 20))
        cell = (y_positions[chunk] * row_count).astype(np.intp).clip(
            0, row_count - 1
        ) * column_count
        cell += depth[chunk].astype(np.intp) * column_count // depth_count
        counts += np.bincount(cell, minlength=len(counts))
        for channel, total in enumerate(totals):
            total += np.bincount(cell, palette[colour_indices[chunk], channel], len(total))
    image = (totals / counts.clip(1)).T.reshape(row_count, column_count, 4).clip(0, 1)
    extent = (-0.5, depth_count - 0.5, 0, 1)
    axes.imshow(image, origin="lower", extent=extent, aspect="auto", interpolation="nearest")


def _label_tips(
    axes: Axes, tree: Tree, x_positions: NDArray[Any], y_positions: NDArray[np.float32]
) -> None:
    leaves = np.flatnonzero(traversal.count_offspring(tree.parent) == 0)
    if tree.labels is not None and len(leaves) <= 40:
        for leaf in leaves:
            name = f" {(tree.labels[leaf].as_py() or '')[:40]}"
            axes.text(
                x_positions[leaf], y_positions[leaf], name, va="center", size=8, parse_math=False
            )
