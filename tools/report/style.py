"""The sizes, axes and file output that all figures share."""

import base64
import io
from typing import BinaryIO

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

FULL_WIDTH, HALF_WIDTH = 10.0, 5.0  # inches
DEPTH_LABEL, GENERATION_LABEL = "Depth (edges from the founder)", "Generation"
_METADATA_WITHOUT_DATE = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


def create_figure(width: float, height: float) -> tuple[Figure, Axes]:
    """Return a figure of `width` x `height` inches, and its only axes."""
    figure = Figure(figsize=(width, height), layout="constrained")
    axes = figure.subplots()
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def label_axes(axes: Axes, xlabel: str, max_x: int, ylabel: str) -> None:
    """Label `axes`, and give the x axis integer ticks from 0 to `max_x`."""
    axes.set(xlabel=xlabel, ylabel=ylabel, xlim=(0, max(max_x, 1)))
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    axes.spines[["top", "right"]].set_visible(False)


def scale_survival_axis(axes: Axes, min_survival: float) -> None:
    """Make the y axis logarithmic, or linear if `min_survival` is 0, as after an extinction."""
    if min_survival <= 0:
        axes.set_ylim(-0.02, 1.02)
        return
    axes.set(yscale="log", ylim=(0.7 * min_survival, 1.3))
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if min_survival > 5e-4 else (1,)))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.yaxis.set_minor_formatter(NullFormatter())


def save_figure(figure: Figure, file: BinaryIO, image_format: str, dpi: int = 300) -> None:
    """Write `figure` to `file`, reproducibly: without dates or random ids.

    PDF files embed TrueType fonts, since journals reject Type 3 fonts.
    """
    style = {"svg.hashsalt": "kinswarm", "svg.image_inline": True, "pdf.fonttype": 42}
    buffer = io.BytesIO()  # on a full disk, the PDF writer would mask the OSError
    with matplotlib.rc_context(style):  # type: ignore[arg-type,unused-ignore]
        figure.savefig(
            buffer, format=image_format, dpi=dpi, metadata=_METADATA_WITHOUT_DATE.get(image_format)
        )
    file.write(buffer.getbuffer())


def encode_figure_url(figure: Figure, image_format: str = "svg") -> str:
    """Return `figure` as a data URL."""
    buffer = io.BytesIO()
    save_figure(figure, buffer, image_format, dpi=160)
    return encode_image_url(image_format, buffer.getvalue())


def encode_image_url(image_format: str, content: bytes) -> str:
    media_type = "svg+xml" if image_format == "svg" else image_format
    return f"data:image/{media_type};base64,{base64.b64encode(content).decode()}"
