import io

import pytest
from PIL import Image, ImageSequence

from kinswarm.tools.report.gif import encode_palette, write_gif


@pytest.mark.parametrize("expected_durations", [[2000], [60, 60, 2000]])
def test_write_gif_holds_last_frame(expected_durations):
    frames = [Image.new("P", (4, 4), index) for index in range(len(expected_durations))]
    for frame in frames:
        frame.putpalette(encode_palette(["#f00", "#00ff00", "blue"]))
    file = io.BytesIO()
    write_gif(iter(frames), len(frames), file, last_frame_ms=2000)
    with Image.open(file) as gif:
        durations = [frame.info["duration"] for frame in ImageSequence.Iterator(gif)]
    assert durations == expected_durations
