import numpy as np
from numpy.typing import NDArray

NONE: int
BLANK: int
INVALID: int

def parse_ids(
    offsets: NDArray[np.int64], text: NDArray[np.uint8]
) -> tuple[NDArray[np.int64], NDArray[np.int64]]: ...
