"""A study's figures: box plots, curves with confidence bands, and the paper's Figure 1."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any, Literal, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cbook import boxplot_stats
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator
from numpy.typing import NDArray

from kinswarm.tools.phylogeny.lineage import Tree
from kinswarm.tools.report.colours import COLOURS
from kinswarm.tools.report.style import (
    FULL_WIDTH,
    GENERATION_LABEL,
    create_figure,
    label_axes,
    scale_survival_axis,
)
from kinswarm.tools.report.tree_drawing import draw_tree
from kinswarm.tools.report.tree_layout import subsample_indices
from kinswarm.tools.studies.experiment_types import ExperimentType
from kinswarm.tools.studies.formatting import format_number
from kinswarm.tools.studies.statistics import Sample
from kinswarm.tools.studies.worker import COUNT_MEASURES

_TEXT_COLOUR = "#1d2329"
_MAX_LABEL_LENGTH = 48
_MAX_OUTLIERS = 200
_OFF_SCALE_RATIO = 5


class Series(NamedTuple):
    """The plotted data of one condition."""

    experiment_type: ExperimentType
    name: str
    colour: str
    samples: dict[str, Sample]  # by measure
    generations: NDArray[np.intp]
    bands: dict[str, tuple[Sample, Sample]]  # by curve: the mean and its margin
    extinct_count: int = 0  # of runs

    @property
    def label(self) -> str:
        extinct = f" ({self.extinct_count} extinct)" if self.extinct_count else ""
        return _shorten_label(self.name + extinct, _MAX_LABEL_LENGTH)


def _shorten_label(name: str, max_length: int) -> str:
    """Elide the middle of `name`, since a grid's condition names differ at their ends."""
    return (
        name
        if len(name) <= max_length
        else f"{name[: max_length // 2 - 1]}…{name[-max_length // 2 :]}"
    )


def choose_colours(names: Sequence[str]) -> list[str]:
    """Return a distinct colour for each of `names`.

    If the palette is too small, names that end in a digit take colours from a ramp.
    """
    exceeds_palette = len(names) > len(COLOURS)
    ramp_mask = [exceeds_palette and name[-1].isdigit() for name in names]
    if len(names) - sum(ramp_mask) > len(COLOURS):
        ramp_mask = [True] * len(names)
    shades = iter(build_colour_ramp(sum(ramp_mask)))
    # Warm colours come first, since they contrast with the ramp.
    distinct = cycle(
        [COLOURS[index] for index in (3, 1, 6, 5, 4, 7, 8, 0, 2)] if exceeds_palette else COLOURS
    )
    return [next(shades if is_ramped else distinct) for is_ramped in ramp_mask]


def build_colour_ramp(count: int) -> list[str]:
    """Return `count` colours from dark to light, whose order is also visible in greyscale."""
    return list(map(to_hex, colormaps["viridis"](np.linspace(0, 0.88, count))))


def plot_boxes(series: Sequence[Series], measure: str, width: float = FULL_WIDTH) -> Figure:
    figure, axes = create_figure(width, 0.9 + 0.26 * len(series))
    draw_boxes(axes, series, measure, category_axis="y")
    axes.set_xlabel(series[0].experiment_type.compared_measures[measure])
    return figure


def plot_curves(
    series: Sequence[Series], curve: str, width: float = FULL_WIDTH, title: str | None = None
) -> Figure:
    figure, axes = create_figure(width, max(3.4, 0.4 * width, 0.5 + 0.19 * len(series)))
    add_legend(figure, *_get_legend_entries(series), loc="outside right upper", title=title)
    draw_curves(axes, series, curve)
    return figure


def plot_overview(series: Sequence[Series], tree: Tree | None, example_name: str) -> Figure:
    """Return the six panels of the paper's Figure 1. Without `tree`, the first is empty."""
    figure = Figure(figsize=(max(13.0, 0.5 * len(series)), 8.4), layout="constrained")
    first, *middle, last = figure.subplots(2, 3).flat
    if tree:
        draw_tree(first, tree)
    titles = [f"One tree: {_shorten_label(example_name, 28)}"]
    for axes, measure in zip(middle, ("mean_degree", "radius", "sf", "sf_r"), strict=True):
        draw_boxes(axes, series, measure, category_axis="x")
        titles.append(series[0].experiment_type.compared_measures[measure])
    draw_curves(last, series, "survival")
    add_legend(figure, *_get_legend_entries(series), loc="outside lower center", ncols=7)
    for letter, axes, title in zip("abcdef", figure.axes, [*titles, "Survival"], strict=True):
        axes.set_title(f"({letter}) {title}", loc="left", fontweight="bold")
    return figure


def draw_boxes(
    axes: Axes, series: Sequence[Series], measure: str, category_axis: Literal["x", "y"]
) -> None:
    """Draw Tukey box plots of `measure`, with the conditions along `category_axis`.

    This uses four artists in total. `Axes.boxplot` creates seven per box, which is slow.
    """
    order = slice(None, None, 1 if category_axis == "x" else -1)
    boxes, colours, whiskers, medians, outliers = [], [], [], [], []
    off_scale_index = _find_off_scale_sample([item.samples[measure] for item in series])
    for index, item in enumerate(series):
        sample = item.samples[measure]
        if index == off_scale_index:
            _mark_off_scale(axes, index, format_number(float(np.median(sample))), category_axis)
        elif len(sample):
            (box,) = boxplot_stats(sample)
            left, right, low, high = index - 0.32, index + 0.32, box["q1"], box["q3"]
            boxes.append([(left, low), (right, low), (right, high), (left, high)])
            colours.append(item.colour)
            whiskers += [
                [(index, box["whislo"]), (index, low)],
                [(index, high), (index, box["whishi"])],
            ]
            medians.append([(left, box["med"]), (right, box["med"])])
            outlier_values = np.unique(box["fliers"])
            outliers += [
                (index, value)
                for value in outlier_values[subsample_indices(len(outlier_values), _MAX_OUTLIERS)]
            ]

    def orient_shapes(shapes: list[Any], vertex_count: int) -> Any:
        return np.reshape(shapes, (-1, vertex_count, 2))[..., order]

    axes.add_collection(PolyCollection(orient_shapes(boxes, 4), color=colours, alpha=0.6))
    axes.add_collection(
        LineCollection(orient_shapes(whiskers, 2), color=_TEXT_COLOUR, linewidth=0.9)
    )
    axes.add_collection(
        LineCollection(orient_shapes(medians, 2), color=_TEXT_COLOUR, linewidth=1.8)
    )
    axes.plot(
        *orient_shapes(outliers, 1)[:, 0].T,
        "o",
        color=_TEXT_COLOUR,
        fillstyle="none",
        ms=3.5,
        mew=0.6,
    )
    axes.autoscale_view()
    labels = [item.label for item in series]
    if category_axis == "x":
        axes.set_xticks(range(len(series)), labels, rotation=50, ha="right", rotation_mode="anchor")
        axes.set_xlim(-0.6, len(series) - 0.4)
    else:
        axes.set_yticks(range(len(series)), labels)
        axes.set_ylim(len(series) - 0.4, -0.6)
    value_axis = axes.yaxis if category_axis == "x" else axes.xaxis
    if measure in COUNT_MEASURES:
        value_axis.set_major_locator(
            MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10], min_n_ticks=1)
        )
    value_axis.set_major_formatter(FuncFormatter(_format_tick))
    value_axis.grid(color="#e6e9ec")
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)


def _find_off_scale_sample(samples: Sequence[Sample]) -> int | None:
    """Return the index of a sample that exceeds all others by `_OFF_SCALE_RATIO`, or None."""
    maxima = [sample.max(initial=0) for sample in samples]
    if len(samples) > 2:
        *_, second, first = np.argsort(maxima).tolist()
        if maxima[second] > 0 and samples[first].min() > _OFF_SCALE_RATIO * maxima[second]:
            return int(first)
    return None


def _mark_off_scale(axes: Axes, index: int, median: str, category_axis: Literal["x", "y"]) -> None:
    style: Any = {"fontsize": 8, "color": _TEXT_COLOUR, "in_layout": False}
    if category_axis == "x":
        transform = axes.get_xaxis_transform()
        axes.text(index, 1, f"▲\n{median}", transform=transform, ha="center", va="top", **style)
    else:
        text = f"median {median}, off the scale ▶"
        axes.text(
            1, index, text, transform=axes.get_yaxis_transform(), ha="right", va="center", **style
        )


def draw_curves(axes: Axes, series: Sequence[Series], curve: str) -> None:
    """Draw the mean and band of `curve`, with gaps where no run has a value."""
    min_value = 1.0
    for item in series:
        if curve in item.bands:
            x, (mean, margin) = item.generations, item.bands[curve]
            min_value = np.nanmin(mean, initial=min_value)
            point_count = np.count_nonzero(~np.isnan(mean))
            axes.plot(x, mean, color=item.colour, marker="o" if point_count < 12 else "")
            limits = (-np.inf if (mean < 0).any() else 0, np.inf if (abs(mean) > 1).any() else 1)
            low, high = (mean - margin).clip(*limits), (mean + margin).clip(*limits)
            axes.fill_between(x, low, high, color=item.colour, alpha=0.2, linewidth=0)
    last_generation = max(item.generations[-1] for item in series)
    label_axes(axes, GENERATION_LABEL, last_generation, series[0].experiment_type.curves[curve])
    if curve == "survival":
        scale_survival_axis(axes, min_value)
    elif min_value >= 0:
        axes.set_ylim(bottom=0)


def _format_tick(value: float, _: object) -> str:
    return f"{round(value, 9) + 0:,.9g}"


def _get_legend_entries(series: Sequence[Series]) -> tuple[list[str], list[str]]:
    return [item.label for item in series], [item.colour for item in series]


def add_legend(figure: Figure, names: list[str], colours: list[str], **options: Any) -> None:
    lines = [Line2D([], [], color=colour, linewidth=3) for colour in colours]
    legend = figure.legend(lines, ["name"] * len(names), frameon=False, fontsize=9, **options)
    for text, name in zip(legend.get_texts(), names, strict=True):
        # Set after creation, since matplotlib may drop labels that start with an underscore.
        text.set_text(_shorten_label(name, _MAX_LABEL_LENGTH))
