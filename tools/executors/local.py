"""A pool of worker processes on this machine.

`multiprocessing` imports the user's script again in each worker, and its pools fail every task when
one worker dies. These workers are new interpreters that import only what a task needs. One thread
per worker exchanges requests and replies over its pipes.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from tempfile import TemporaryDirectory
from typing import Any

from kinswarm.tools.executors.base import (
    ExecutorFailedError,
    WorkerCheck,
    WorkerLostError,
    WorkerPool,
)


class LocalWorkerPool(WorkerPool):
    """Starts up to `worker_count` processes on demand. Each calls `check` before every task."""

    def __init__(self, worker_count: int, check: WorkerCheck) -> None:
        self._worker_count, self._check = worker_count, check
        self._threads = ThreadPoolExecutor(worker_count)
        self._processes: dict[int, subprocess.Popen[bytes]] = {}  # by the id of its I/O thread
        self._start_lock = threading.Lock()
        self._is_closed = False
        # A killed worker cannot remove its own temporary files.
        self._scratch_directory = TemporaryDirectory(prefix="kinswarm-")

    def get_slot_count(self) -> int:
        return self._worker_count

    def submit[Value](
        self, fn: Callable[..., Value], /, *args: Any, **kwargs: Any
    ) -> Future[Value]:
        request = pickle.dumps((self._check, pickle.dumps(partial(fn, *args, **kwargs))))
        return self._threads.submit(self._send_request, request)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        with self._start_lock:
            self._is_closed = True
            for process in list(self._processes.values()):
                process.kill()
        self._threads.shutdown(cancel_futures=True)
        while self._processes:
            _reap_process(self._processes.popitem()[1])
        self._scratch_directory.cleanup()

    def _send_request(self, request: bytes) -> Any:
        process = self._get_thread_process()
        assert process.stdin and process.stdout
        try:
            pickle.dump(request, process.stdin)
            process.stdin.flush()
            reply = pickle.load(process.stdout)
        except OSError, EOFError, pickle.UnpicklingError:
            status = _reap_process(self._processes.pop(threading.get_ident()))
            cause = (
                f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
            )
            raise WorkerLostError(
                f"Its worker process {cause}. Did it run out of memory?"
            ) from None
        value, error = pickle.loads(reply)
        if error:
            raise error
        return value

    def _get_thread_process(self) -> subprocess.Popen[bytes]:
        with self._start_lock:
            if self._is_closed:
                raise ExecutorFailedError("The workers have been shut down.")
            if threading.get_ident() not in self._processes:
                environment = os.environ | {
                    "PYTHONPATH": os.pathsep.join(map(str, sys.path)),
                    "OPENBLAS_NUM_THREADS": "1",
                    "TMPDIR": self._scratch_directory.name,
                }
                self._processes[threading.get_ident()] = subprocess.Popen(
                    [sys.executable, "-P", "-m", __name__],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    env=environment,
                    start_new_session=True,  # only the parent receives Ctrl-C
                )
            return self._processes[threading.get_ident()]


def _reap_process(process: subprocess.Popen[bytes]) -> int:
    with suppress(OSError), process:
        pass
    return process.wait()


def _serve_requests() -> None:
    requests: SimpleQueue[bytes] = SimpleQueue()
    from_parent, to_parent = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # keep a task's stdout out of the reply stream

    def read_requests() -> None:
        try:
            while True:
                requests.put(pickle.load(from_parent))
        finally:
            os._exit(0)  # the parent has exited, so abandon the running task

    threading.Thread(target=read_requests, daemon=True).start()
    with suppress(BrokenPipeError):
        while True:
            pickle.dump(_handle_request(requests.get()), to_parent)
            to_parent.flush()


def _handle_request(request: bytes) -> bytes:
    try:
        check, task = pickle.loads(request)
        check()
    except Exception as error:
        message = f"A new worker process was rejected: {error} Restart this Python session."
        return pickle.dumps((None, ExecutorFailedError(message)))
    try:
        return pickle.dumps((pickle.loads(task)(), None))
    except Exception as error:
        return pickle.dumps((None, error))


if __name__ == "__main__":
    _serve_requests()
