"""The figures of an islands run. Each island has the same colour in all of them."""

from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from kinswarm.hostsim.errors import KinswarmError
from kinswarm.tools.islands.results import IslandResults, to_columns
from kinswarm.tools.report.style import FULL_WIDTH, GENERATION_LABEL, create_figure, label_axes
from kinswarm.tools.report.tree_layout import subsample_indices

_MAX_LEGEND_ENTRIES, _MAX_LINE_POINTS, _MAX_MARKERS = 20, 1000, 3000
_TEXT_COLOUR = "#1d2329"


def plot_fitness(results: IslandResults) -> Figure:
    _require_history(results)
    history = to_columns(results.history)
    figure, axes = create_figure(FULL_WIDTH, 4)
    order = np.argsort(history["island"], kind="stable")
    islands, starts = np.unique(history["island"][order], return_index=True)
    points = np.column_stack([history["generation"], history["best"]])[order]
    lines = [
        line[subsample_indices(len(line), _MAX_LINE_POINTS)]
        for line in np.split(points, starts[1:])
    ]
    axes.add_collection(
        LineCollection(lines, colors=_choose_colours(results)[islands], linewidths=1)
    )
    axes.autoscale()
    _label_axes(axes, history["generation"], "Best fitness on the island's sample")
    _add_legend(figure, results, "Island")
    return figure


def plot_post_evaluation(results: IslandResults) -> Figure:
    _require_history(results)
    evaluations = to_columns(results.post_evaluations)
    if not results.has_best or not len(evaluations["id"]):
        raise KinswarmError("This run has no post-evaluation yet.")
    figure, axes = create_figure(FULL_WIDTH, 4)
    indices = subsample_indices(len(evaluations["id"]), _MAX_MARKERS)
    colours = _choose_colours(results)[evaluations["island"][indices]]
    axes.scatter(
        evaluations["fitness"][indices],
        evaluations["post_fitness"][indices],
        14,
        colours,
        linewidths=0,
    )
    champion = results.best
    axes.scatter(
        champion.fitness,
        champion.post_fitness,
        160,
        "none",
        edgecolors=_TEXT_COLOUR,
        label="Champion",
    )
    axes.axline((champion.fitness,) * 2, slope=1, color="#999999", linewidth=0.8, zorder=0)
    axes.set(xlabel="Fitness on the island's sample", ylabel="Fitness on fresh trials")
    axes.legend(frameon=False, loc="upper left")
    _add_legend(figure, results, "Island")
    return figure


def plot_takeover(results: IslandResults) -> Figure:
    _require_history(results)
    takeover, island_count = to_columns(results.takeover), results.count
    generations, columns = np.unique(takeover["generation"], return_inverse=True)
    # Each island is a band of pixels, divided by the origins of its population.
    height = max(1, 600 // island_count)
    gap = height // 12  # above and below it
    image = np.ones((island_count, height + 2 * gap, len(generations), 4))
    ends = np.cumsum(takeover["share"])
    ends -= np.rint(ends - takeover["share"] / 2 - 0.5)  # the shares of one census add up to 1
    bottoms, tops = (
        gap + np.rint(edge * height).astype(int) for edge in (ends - takeover["share"], ends)
    )
    colours = _choose_colours(results)[takeover["origin"]]
    for row, (island, column) in enumerate(zip(takeover["island"], columns, strict=True)):
        image[island, bottoms[row] : tops[row], column] = colours[row]
    pixel_generations = np.linspace(0, generations[-1], _MAX_LINE_POINTS)
    image = image[:, :, (np.searchsorted(generations, pixel_generations, "right") - 1).clip(0)]

    figure, axes = create_figure(FULL_WIDTH, min(2 + 0.3 * island_count, 7))
    extent = (0, max(generations[-1], 1), island_count - 0.5, -0.5)
    pixels = image.reshape(-1, _MAX_LINE_POINTS, 4)
    axes.imshow(pixels, extent=extent, aspect="auto", interpolation="nearest")
    _label_axes(axes, generations, "Island")
    axes.yaxis.set_major_locator(MaxNLocator(_MAX_LEGEND_ENTRIES, integer=True, min_n_ticks=1))
    if island_count <= _MAX_LEGEND_ENTRIES:
        migrations = to_columns(results.migrations)
        if len(migrations["id"]) <= _MAX_MARKERS:
            axes.scatter(
                migrations["generation"],
                migrations["island"],
                9,
                _TEXT_COLOUR,
                marker="v",
                linewidths=0,
            )
    _add_legend(figure, results, "Founder's\nisland")
    return figure


def plot_diversity(results: IslandResults) -> Figure:
    _require_history(results)
    diversity = to_columns(results.diversity)
    figure = Figure(figsize=(FULL_WIDTH, 3.5), layout="constrained")
    panels = {
        "Founders with living descendants": {
            "founders": "In the archipelago",
            "founders_per_island": "On the mean island",
        },
        "A gene's standard deviation": {"within": "Within islands", "between": "Between islands"},
    }
    for axes, (label, curves) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        for (name, curve_label), style in zip(curves.items(), ("-", "--"), strict=True):
            axes.plot(
                diversity["generation"],
                diversity[name],
                style,
                color=_TEXT_COLOUR,
                label=curve_label,
            )
        _label_axes(axes, diversity["generation"], label)
        axes.set_ylim(0, 1.08 * axes.get_ylim()[1])
        axes.legend(frameon=False)
    return figure


def _require_history(results: IslandResults) -> None:
    if not len(results.history):
        raise KinswarmError("This run has no finished generation to draw.")


def _choose_colours(results: IslandResults) -> NDArray[np.float64]:
    if results.count > _MAX_LEGEND_ENTRIES:
        return matplotlib.colormaps["turbo"](np.linspace(0, 1, results.count))
    dark_first_order = np.arange(_MAX_LEGEND_ENTRIES).reshape(-1, 2).T.ravel()
    return matplotlib.colormaps["tab20"](dark_first_order[: results.count])


def _label_axes(axes: Axes, generations: NDArray[Any], ylabel: str) -> None:
    label_axes(axes, GENERATION_LABEL, generations.max(), ylabel)


def _add_legend(figure: Figure, results: IslandResults, title: str) -> None:
    if results.count <= _MAX_LEGEND_ENTRIES:
        patches = [
            Patch(color=colour, label=str(island))
            for island, colour in enumerate(_choose_colours(results).tolist())
        ]
        column_count = 1 + (results.count > 10)
        figure.legend(
            handles=patches,
            title=title,
            loc="outside right upper",
            frameon=False,
            ncols=column_count,
        )
