"""The figure of a measure against a numeric setting that the study varies."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import offset_copy

from kinswarm.hostsim.errors import KinswarmError
from kinswarm.tools.report.style import HALF_WIDTH, create_figure
from kinswarm.tools.studies import statistics
from kinswarm.tools.studies.plots import Series, add_legend, choose_colours
from kinswarm.tools.studies.study import format_setting_value

VariedSettings = dict[str, list[Any]]  # by key, each condition's value

_MAX_LINES = 12
_MAX_TICKS = 9
_MAX_MARKERS = 2000
# By default this is derived from other settings.
_DERIVED_KEY = "evolution.list_capacity"


def find_varied_settings(settings: Sequence[dict[str, Any]]) -> VariedSettings:
    """Return the keys that differ between the conditions' `settings`, with their values."""
    keys = dict.fromkeys(key for condition_settings in settings for key in condition_settings)
    columns = {
        key: [condition_settings.get(key) for condition_settings in settings] for key in keys
    }
    varied = {key: values for key, values in columns.items() if len(set(map(repr, values))) > 1}
    others = {key: values for key, values in varied.items() if key != _DERIVED_KEY}
    return (
        others
        if _count_distinct_conditions(others) == _count_distinct_conditions(varied)
        else varied
    )


def _count_distinct_conditions(varied: VariedSettings) -> int:
    return len(set(map(repr, zip(*varied.values(), strict=True))))


def choose_axis(varied: VariedSettings, requested_key: str | None) -> str | None:
    """Return the key for the x axis, or None if no key is suitable.

    The default is the numeric key with the most values, among those that put every condition on a
    line with another. Raises KinswarmError if `requested_key` is not a varied number.
    """
    numeric_keys = [
        key
        for key, values in varied.items()
        if all(type(value) in (int, float) for value in values)
    ]
    if requested_key:
        if requested_key not in numeric_keys:
            choices = ", ".join([*numeric_keys, "condition"])
            raise KinswarmError(
                f"This study varies no number {requested_key}. --by takes {choices}."
            )
        return requested_key

    def is_suitable(key: str) -> bool:
        lines = _group_into_lines(varied, key).values()
        return len(lines) <= _MAX_LINES and min(map(len, lines)) > 1

    return max(
        filter(is_suitable, numeric_keys), key=lambda key: len(set(varied[key])), default=None
    )


def format_key_label(key: str) -> str:
    """Return the axis label of `key`, such as `Radio range` for `radio.range`."""
    name = key.removeprefix("evolution.").removeprefix("swarm.").split("parameters.")[-1]
    return name.replace(".", " ").replace("_", " ").capitalize()


def plot_trend(
    series: Sequence[Series], varied: VariedSettings, axis_key: str, measure: str
) -> Figure:
    """Plot means with 95% intervals, with one line per combination of the other settings."""
    lines = _group_into_lines(varied, axis_key)
    figure, axes = create_figure(HALF_WIDTH if len(lines) == 1 else 1.4 * HALF_WIDTH, 3.4)
    has_markers = sum(len(item.samples[measure]) for item in series) <= _MAX_MARKERS
    colours = choose_colours(list(lines))
    for line_index, condition_indices in enumerate(lines.values()):
        colour = colours[line_index]
        # Offset the lines horizontally, so that their intervals do not overlap.
        shift = (line_index - (len(lines) - 1) / 2) * min(4, 16 / len(lines))
        transform = offset_copy(axes.transData, figure, shift, units="points")
        x = [varied[axis_key][index] for index in condition_indices]
        samples = [series[index].samples[measure] for index in condition_indices]
        mean, low = np.array([statistics.summarise_sample(item)[:2] for item in samples]).T
        bars = axes.errorbar(x, mean, mean - low, fmt="o-", ms=4, color=colour, lw=1.3, capsize=2)
        for artist in bars.get_children():
            artist.set_transform(transform)
        if has_markers:
            marker_x = np.repeat(x, list(map(len, samples)))
            markers = axes.scatter(marker_x, np.concatenate(samples), 9, colour, alpha=0.25, lw=0)
            markers.set_offset_transform(transform)
    if len(lines) > 1:
        add_legend(figure, list(lines), colours, loc="outside right upper")
    axes.set(
        xlabel=format_key_label(axis_key),
        ylabel=series[0].experiment_type.compared_measures[measure],
    )
    _scale_x_axis(axes, sorted(set(varied[axis_key])))
    return figure


def _group_into_lines(varied: VariedSettings, axis_key: str) -> dict[str, list[int]]:
    """Group the condition indices by their other settings, each group sorted by `axis_key`."""
    others = {key: values for key, values in varied.items() if key != axis_key}
    short_names = [key.rpartition(".")[2] for key in others]
    names = short_names if len(set(short_names)) == len(short_names) else list(others)
    lines: dict[str, list[int]] = {}
    for index in np.argsort(varied[axis_key], kind="stable").tolist():
        values = (format_setting_value(column[index]) for column in others.values())
        lines.setdefault(", ".join(map("{}={}".format, names, values, strict=True)), []).append(
            index
        )
    return lines


def _scale_x_axis(axes: Axes, values: list[float]) -> None:
    """Use a logarithmic scale if it spaces `values` more evenly. Tick each value if all fit."""
    gaps = _compute_relative_gaps(values)
    if (
        values[0] > 0
        and values[-1] >= 8 * values[0]
        and _compute_relative_gaps(np.log(values)).std() < gaps.std()
    ):
        axes.set_xscale("log")
        gaps = _compute_relative_gaps(np.log(values))
    if gaps.min() > 1 / (_MAX_TICKS + 2):
        axes.set_xticks(values, [f"{value:g}" for value in values])
        axes.set_xticks([], minor=True)


def _compute_relative_gaps(values: Any) -> Any:
    return np.diff(values) / np.ptp(values)
