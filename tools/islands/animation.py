"""A self-assembly champion as a GIF: one trial for each of the ten pairs of headings."""

from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
from PIL import Image, ImageDraw

from kinswarm.hostsim.islands.problems import as_weights
from kinswarm.hostsim.self_assembly.evaluate import generate_frames
from kinswarm.hostsim.self_assembly.trial_sample import TrialSample
from kinswarm.tools.islands.champions import Champion
from kinswarm.tools.report.gif import encode_palette, write_gif
from kinswarm.tools.report.tree_layout import subsample_indices

_COLUMNS, _ROWS, _PANEL_PIXELS, _CAPTION_PIXELS = 5, 2, 200, 24
_MAX_FRAMES, _LAST_FRAME_MS = 250, 2000
_BODY_RADIUS_CM, _JAW_LENGTH_CM, _STEP_SECONDS = 5.8, 2.4, 0.2
_PALETTE = ("#ffffff", "#f2f5f7", "#1d2329", "#1f77b4", "#ff7f0e", "#d62728", "#dff2df")
_WHITE, _FLOOR, _FOREGROUND, _FIRST_ROBOT, _, _BARRIER, _GRIPPED = range(len(_PALETTE))


def write_assembly_gif(champion: Champion, seed: int, file: BinaryIO) -> None:
    """Write to `file` the animation of `champion` on the trials that `seed` selects."""
    sample = TrialSample(champion.island_settings.assembly, _COLUMNS * _ROWS, seed)
    states = list(generate_frames(as_weights(np.array(champion)), sample, 0))
    steps = subsample_indices(len(states), _MAX_FRAMES).tolist()
    write_gif(_draw_frames(states, steps), len(steps), file, _LAST_FRAME_MS)


def _draw_frames(states: list[dict[str, Any]], steps: list[int]) -> Iterator[Image.Image]:
    # Complex positions by step, robot and trial. Each trial's trajectory is centred in its panel.
    positions = np.array([state["x"] + 1j * state["y"] for state in states])[
        ..., : _COLUMNS * _ROWS
    ]
    low, high = (
        reduce(positions.real, (0, 1)) + 1j * reduce(positions.imag, (0, 1))
        for reduce in (np.min, np.max)
    )
    spans = np.maximum((high - low).real, (high - low).imag) + 2 * (
        _BODY_RADIUS_CM + _JAW_LENGTH_CM + 2
    )
    scales = _PANEL_PIXELS / np.maximum(spans, 60)
    rows, columns = np.divmod(np.arange(len(spans)), _COLUMNS)
    corners = _PANEL_PIXELS * (columns + 1j * rows)
    pixels = corners + _PANEL_PIXELS * (0.5 + 0.5j) + (positions - (low + high) / 2).conj() * scales
    for step in steps:
        image = Image.new(
            "P", (_COLUMNS * _PANEL_PIXELS, _ROWS * _PANEL_PIXELS + _CAPTION_PIXELS), _WHITE
        )
        image.putpalette(encode_palette(_PALETTE))
        canvas, state = ImageDraw.Draw(image), states[step]
        for trial, corner in enumerate(corners):
            floor = _GRIPPED if state["grasp"][:, trial].any() else _FLOOR
            canvas.rectangle(
                _to_coordinates(corner + 2 + 2j, corner + (_PANEL_PIXELS - 3) * (1 + 1j)), floor
            )
            for robot in range(2):
                canvas.line(
                    _to_coordinates(*pixels[: step + 1, robot, trial]), _FIRST_ROBOT + robot
                )
                _draw_body(canvas, pixels[step, robot, trial], scales[trial], robot)
            for robot in range(2):
                gripper_state = [
                    state[name][robot, trial] for name in ("heading", "aperture", "barrier")
                ]
                _draw_gripper(canvas, pixels[step, robot, trial], scales[trial], *gripper_state)
            if not state["is_live"][trial] or step == len(states) - 1:
                score = f"Score {state['scores'][trial]:.3g}"
                canvas.text((corner.real + 8, corner.imag + 6), score, _FOREGROUND, font_size=14)
        caption = (
            f"{step * _STEP_SECONDS:.1f} s. Jaws turn red while their light barrier is broken."
        )
        canvas.text((6, _ROWS * _PANEL_PIXELS + 2), caption, _FOREGROUND, font_size=15)
        yield image


def _draw_body(canvas: ImageDraw.ImageDraw, centre: complex, scale: float, robot: int) -> None:
    corner = _BODY_RADIUS_CM * scale * (1 + 1j)
    canvas.ellipse(_to_coordinates(centre - corner, centre + corner), _FIRST_ROBOT + robot)


def _draw_gripper(
    canvas: ImageDraw.ImageDraw,
    centre: complex,
    scale: float,
    heading: float,
    aperture: float,
    barrier: bool,
) -> None:
    direction = scale * np.exp(-1j * heading)
    hinge, colour = centre + direction * (_BODY_RADIUS_CM - 1), _BARRIER if barrier else _FOREGROUND
    canvas.line(_to_coordinates(centre, hinge), _FOREGROUND, 2)
    for sign in (-1, 1):
        tip = hinge + direction * (_JAW_LENGTH_CM + 1) * np.exp(sign * 1j * (0.1 + 0.7 * aperture))
        canvas.line(_to_coordinates(hinge, tip), colour, 3)


def _to_coordinates(*points: complex) -> list[tuple[float, float]]:
    return [(float(point.real), float(point.imag)) for point in points]
