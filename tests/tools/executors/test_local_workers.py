"""The local executor, with generic tasks."""

import os
import time
from functools import partial
from itertools import count, islice

import psutil
import pytest

from kinswarm.tools.executors.base import ExecutorFailedError, WorkerLostError, map_unordered
from kinswarm.tools.executors.local import LocalWorkerPool


def test_exception_or_worker_exit_fails_only_its_task(tmp_path):
    exit_once = f"__import__('os')._exit(open({str(tmp_path / 'mark')!r}, 'x').write(''))"
    kill_worker = "__import__('os').kill(__import__('os').getpid(), 9)"
    tasks = [
        "1 + 1",
        "1 / 0",
        kill_worker,
        exit_once,
        "print('noise') or 3",
        *map(str, range(10, 30)),
    ]
    with LocalWorkerPool(2, check=int) as pool:
        outcomes = dict(map_unordered(pool, eval, tasks))
    assert isinstance(outcomes.pop("1 / 0"), ZeroDivisionError)
    assert isinstance(lost := outcomes.pop(kill_worker), WorkerLostError) and "signal 9" in str(
        lost
    )
    assert isinstance(outcomes.pop(exit_once), FileExistsError)  # raised by the retry
    assert sorted(outcomes.values()) == [2, 3, *range(10, 30)]


def test_items_are_consumed_lazily():
    numbers = count()
    with LocalWorkerPool(2, check=int) as pool:
        outcomes = list(islice(map_unordered(pool, float, numbers), 50))
    assert all(item == value for item, value in outcomes) and next(numbers) < 60


def test_shutdown_kills_running_workers():
    with LocalWorkerPool(1, check=int) as pool:
        worker_pid = pool.submit(os.getpid).result()
        sleep_future = pool.submit(time.sleep, 600)
    assert sleep_future.done() and worker_pid != os.getpid() and not psutil.pid_exists(worker_pid)


def test_worker_that_fails_check_runs_no_task(tmp_path):
    with (
        LocalWorkerPool(1, partial(int, "x")) as pool,
        pytest.raises(ExecutorFailedError, match="'x'"),
    ):
        list(map_unordered(pool, os.mkdir, [tmp_path / "made"]))
    assert not (tmp_path / "made").exists()
