"""Prints each bundle's size, and the smallest heap that it runs in against the fake hardware.

python benchmarks/bundles.py MICROPYTHON
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from support.bundle_bench import BOARDS, build_board_bundle, find_min_heap_kb

from kinswarm.tools.hardware.bundle import CHUNK_BYTES, count_stored_chunks

print(f"{'Bundle':<28}{'Files':>6}{'Bytes':>8}{'On a micro:bit':>16}{'Heap (64-bit)':>15}")
for board in BOARDS:
    for is_traced in (False, True):
        bundle = build_board_bundle(board, {"board.record_inputs": is_traced})
        with TemporaryDirectory() as directory:
            heap_kb = find_min_heap_kb(sys.argv[1], bundle, Path(directory))
        stored_bytes = (
            f"{CHUNK_BYTES * count_stored_chunks(bundle):,}" if board == "maqueen" else ""
        )
        name = board + " recording inputs" * is_traced
        size = sum(map(len, bundle.values()))
        print(f"{name:<28}{len(bundle):>6}{size:>8,}{stored_bytes:>16}{heap_kb:>12} KB")
