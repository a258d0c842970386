import numpy as np
from numpy.typing import NDArray

def count_eigenvalues_below(
    parent: NDArray[np.int32], bounds: NDArray[np.float64]
) -> NDArray[np.int64]: ...
