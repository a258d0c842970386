"""The schema of the self-assembly task. The defaults are those of Ampatzis et al. (2009)."""

from typing import Annotated

from msgspec import Meta, Struct

Distance = Annotated[float, Meta(ge=14, le=1000)]  # in centimetres, between the centres


class Assembly(Struct, frozen=True):
    steps: Annotated[int, Meta(ge=1, le=10_000)] = 250
    min_distance: Distance = 25.0
    max_distance: Distance = 30.0
    noise: Annotated[float, Meta(ge=0, le=10)] = 1.0  # scales the camera and wheel noise
    head_on: bool = False  # whether a robot may be gripped at its own gripper
