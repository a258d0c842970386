import numpy as np
from numpy.typing import NDArray

_Ints = NDArray[np.int32]

def split_annotations(source: bytes, spans: _Ints) -> tuple[list[bytes], _Ints, _Ints]: ...
def gather_values(source: bytes, spans: _Ints) -> tuple[NDArray[np.int64], NDArray[np.uint8]]: ...
