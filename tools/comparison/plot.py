"""The figure of a comparison: classical scaling plots and distance matrices."""

from itertools import cycle
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from kinswarm.tools.report.colours import COLOURS
lazy from kinswarm.tools.comparison.compare import Comparison

_MAX_LABELS = 16
_LEGEND_WIDTH = 130  # in characters


def plot_comparison(comparison: Comparison) -> Figure:
    figure = Figure(figsize=(4 * len(comparison.distances), 7.6), layout="constrained")
    maps, matrices = figure.subplots(2, len(comparison.distances), squeeze=False)
    groups = np.array(comparison.groups or [""] * len(comparison.runs))
    members = {group: np.flatnonzero(groups == group) for group in dict.fromkeys(groups.tolist())}
    names = [run if len(run) <= 20 else f"…{run[-19:]}" for run in comparison.runs]
    for (distance_name, distances), map_axes, matrix_axes in zip(
        comparison.distances.items(), maps, matrices, strict=True
    ):
        test = comparison.tests.get(distance_name)
        test_label = f"\np = {test.p_value:.2g}, R² = {test.r_squared:.2f}" if test else ""
        map_axes.set_title(distance_name.capitalize() + test_label, fontsize="medium")
        _draw_map(map_axes, distances, members, names)
        _draw_matrix(matrix_axes, distances, members, names)
        figure.colorbar(
            matrix_axes.images[0], ax=matrix_axes, location="bottom", label="Distance", shrink=0.7
        )
    if comparison.groups and len(members) <= _MAX_LABELS:
        handles = maps[0].collections
        labels = [fill(group, _LEGEND_WIDTH) for group in members]
        column_count = max(1, _LEGEND_WIDTH // (max(map(len, labels)) + 8))
        legend = figure.legend(
            handles, labels, loc="outside upper center", ncols=column_count, frameon=False
        )
        for text in legend.get_texts():
            text.set_parse_math(False)
    return figure


def compute_principal_coordinates(distances: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the 2D positions, of shape (runs, 2), that classical scaling fits to `distances`."""
    squares = distances**2
    centred = squares - squares.mean(0) - squares.mean(1)[:, None] + squares.mean()
    values, vectors = np.linalg.eigh(-centred / 2)
    return np.asarray(vectors[:, ::-1][:, :2] * np.sqrt(values[::-1][:2].clip(0)))


def _draw_map(
    axes: Axes,
    distances: NDArray[np.float64],
    members: dict[str, NDArray[np.intp]],
    names: list[str],
) -> None:
    positions = compute_principal_coordinates(distances)
    for runs, colour, marker in zip(members.values(), cycle(COLOURS), cycle("os^Dv")):
        x, y = positions[runs].T
        size = 90 if len(runs) == 1 < len(members) < len(names) else 26  # one run among groups
        axes.scatter(x, y, s=size, color=colour, marker=marker, alpha=0.8, linewidths=0)
    if len(names) <= _MAX_LABELS:
        for name, position in zip(names, positions, strict=True):
            label_style: dict[str, Any] = {
                "xytext": (4, 3),
                "textcoords": "offset points",
                "fontsize": 7,
            }
            axes.annotate(name, position, parse_math=False, **label_style)
    axes.set(xlabel="First principal coordinate", ylabel="Second")
    axes.set_aspect("equal", "datalim")
    axes.locator_params(nbins=5)
    axes.spines[["top", "right"]].set_visible(False)


def _draw_matrix(
    axes: Axes,
    distances: NDArray[np.float64],
    members: dict[str, NDArray[np.intp]],
    names: list[str],
) -> None:
    order = np.concatenate(list(members.values()))
    axes.imshow(distances[np.ix_(order, order)], cmap="magma", interpolation="nearest", vmin=0)
    axes.set(xticks=[], yticks=[], xlabel="Runs")
    if len(names) <= _MAX_LABELS:
        axes.set_yticks(
            range(len(order)), [names[index] for index in order], size=7, parse_math=False
        )
    start = -0.5
    for runs, colour in zip(members.values(), cycle(COLOURS)):
        span = [start, start := start + len(runs)]
        bar_style: dict[str, Any] = {
            "color": colour,
            "linewidth": 5,
            "solid_capstyle": "butt",
            "clip_on": False,
        }
        axes.plot(span, [1.025, 1.025], transform=axes.get_xaxis_transform(), **bar_style)
