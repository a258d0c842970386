from collections.abc import Callable

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from kinswarm.tools.phylogeny.tree import Tree

ROOT: bytes
NEWICK_PUNCTUATION: bytes
NEXUS_PUNCTUATION: bytes

def format_taxon_labels(labels: pa.Array) -> memoryview: ...
def write_clades(
    tree: Tree,
    write: Callable[[bytes], object],
    has_root: bool,
    extant_marks: NDArray[np.int8] | None,
    punctuation: bytes,
) -> None: ...
