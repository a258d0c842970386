"""An Arrow thread that calls into Python during interpreter shutdown can abort the process."""

import ctypes
import gc
import gzip
import weakref
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import pyarrow.csv
from support.swarms import SMALL
from support.trees import write_file

import kinswarm


def count_thread_states():
    """Return the next thread state id. CPython creates a state whenever a foreign thread enters."""
    get_thread_state = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThreadState_Get", ctypes.pythonapi))
    get_thread_state_id = ctypes.PYFUNCTYPE(ctypes.c_uint64, ctypes.c_void_p)(
        ("PyThreadState_GetID", ctypes.pythonapi)
    )
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(lambda: get_thread_state_id(get_thread_state())).result()


def count_foreign_thread_entries(source):
    initial_count = count_thread_states()
    kinswarm.load(source)
    return count_thread_states() - initial_count - 1


def test_parquet_read_calls_no_python_from_arrow_threads(tmp_path):
    run, table = tmp_path / "run", tmp_path / "t.parquet"
    kinswarm.run(out=run, settings=SMALL, report=False)
    kinswarm.export(run, table)
    compressed = write_file(tmp_path, "t.parquet.gz", gzip.compress(table.read_bytes()))
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:  # other tests leave threads behind
        assert list(pool.map(count_foreign_thread_entries, [run, table, compressed])) == [0, 0, 0]


def test_csv_row_handler_is_not_freed_by_arrow_threads(tmp_path, monkeypatch):
    handlers, open_csv = [], pyarrow.csv.open_csv

    def open_csv_spy(stream, read_options, parse_options, *arguments):
        handlers.append(weakref.ref(parse_options.invalid_row_handler))
        return open_csv(stream, read_options, parse_options, *arguments)

    monkeypatch.setattr(pyarrow.csv, "open_csv", open_csv_spy)
    kinswarm.stats(write_file(tmp_path, "t.csv", "id,ancestor_list\n0,[none]\n1,[0]\n"))
    gc.collect()
    assert handlers and all(handler() for handler in handlers)
