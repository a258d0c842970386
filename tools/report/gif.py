"""The GIF writer of all animations."""

from collections.abc import Iterable
from typing import BinaryIO

from PIL import Image, ImageColor

_FRAME_MS = 60


def write_gif(
    frames: Iterable[Image.Image], frame_count: int, file: BinaryIO, last_frame_ms: int = _FRAME_MS
) -> None:
    """Write the `frame_count` palette images of `frames` to `file`, as a looping GIF."""
    frame_iterator = iter(frames)
    next(frame_iterator).save(
        file,
        "GIF",
        save_all=True,
        append_images=frame_iterator,
        duration=[_FRAME_MS] * (frame_count - 1) + [last_frame_ms],
        loop=0,
        optimize=False,
    )


def encode_palette(colours: Iterable[str]) -> bytes:
    """Return the CSS `colours` as the RGB bytes that `Image.putpalette` takes."""
    return b"".join(bytes(ImageColor.getrgb(colour)) for colour in colours)
