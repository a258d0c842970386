"""A pool of workers on a Dask cluster. It needs no shared file system."""

import logging
import pickle
import time
from asyncio import CancelledError, run_coroutine_threadsafe
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any

from kinswarm.hostsim.errors import KinswarmError
from kinswarm.hostsim.system import ProcessLimit, process_limit
from kinswarm.tools.executors.base import (
    ExecutorFailedError,
    WorkerCheck,
    WorkerLostError,
    WorkerPool,
)

try:
    import dask.config
    from distributed import Client, KilledWorker, get_worker
    from distributed.client import FutureCancelledError
except ImportError:
    raise KinswarmError(
        'A scheduler needs Dask. Install it with `pip install ".[dask]"` in kinswarm\'s directory.'
    ) from None

_LOST_SCHEDULER_MESSAGE = "The connection to the Dask scheduler was lost."
_LOGGERS = [logging.getLogger(f"distributed.{name}") for name in ("client", "batched")]


class DaskWorkerPool(WorkerPool):
    """`scheduler` is an address, a Dask cluster, or a `Client`, which `shutdown` leaves open."""

    def __init__(self, scheduler: Any, check: WorkerCheck) -> None:
        self._owns_client = not isinstance(scheduler, Client)
        self._client = _connect_client(scheduler) if self._owns_client else scheduler
        self._unfinished_futures: set[Any] = set()
        self._check, self._run_task = pickle.dumps(check), _create_task_runner()
        self._slot_count, self._slot_count_time = 0, float("-inf")
        for logger in _LOGGERS:
            logger.addFilter(self._is_record_logged)
        try:
            # Workers that join later run the check with each task.
            for reply in self._client.run(self._run_task, self._check, on_error="ignore").values():
                _unpack_reply(reply)
        except BaseException:
            self.shutdown()
            raise

    def get_slot_count(self) -> int:
        if time.monotonic() > self._slot_count_time + 1:
            self._require_scheduler()
            try:
                threads = self._client.nthreads()
            except OSError:  # the scheduler died before the client noticed
                raise ExecutorFailedError(_LOST_SCHEDULER_MESSAGE) from None
            self._slot_count, self._slot_count_time = sum(threads.values()), time.monotonic()
        return self._slot_count

    def submit[Value](
        self, fn: Callable[..., Value], /, *args: Any, **kwargs: Any
    ) -> Future[Value]:
        self._require_scheduler()
        task = pickle.dumps(partial(_call_with_memory_limit, partial(fn, *args, **kwargs)))
        try:
            dask_future = self._client.submit(self._run_task, self._check, task, pure=False)
        except Exception:
            self._require_scheduler()  # it may have died since the check above
            raise
        self._unfinished_futures.add(dask_future)
        event_loop = self._client.loop.asyncio_loop
        return run_coroutine_threadsafe(self._fetch_result(dask_future), event_loop)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        try:
            if self._owns_client:
                self._client.close()
            elif self._unfinished_futures and self._client.status == "running":
                self._client.cancel(list(self._unfinished_futures))
        finally:
            for logger in _LOGGERS:
                logger.removeFilter(self._is_record_logged)

    def _is_record_logged(self, record: logging.LogRecord) -> bool:
        """Filter Dask's tracebacks for a lost connection, which ExecutorFailedError reports.

        Dask logs one for each interrupted operation, including the reconnection that `Client.close`
        cancels.
        """
        error = record.exc_info[1] if record.exc_info else None
        if record.name == "distributed.batched":  # a write fails before the status changes
            return not isinstance(error, OSError)
        if str(record.msg).startswith("Failed to reconnect"):
            return False
        return self._client.status == "running" or not isinstance(error, OSError | CancelledError)

    def _require_scheduler(self) -> None:
        if self._client.status != "running":
            raise ExecutorFailedError(_LOST_SCHEDULER_MESSAGE)

    async def _fetch_result(self, dask_future: Any) -> Any:
        """Dask's `ClientExecutor` logs a traceback and never completes its future if the
        connection is lost during the transfer of a result."""
        try:
            return _unpack_reply(await dask_future)
        except KilledWorker:
            raise WorkerLostError("Every Dask worker that ran it died. Out of memory?") from None
        except OSError, CancelledError, FutureCancelledError:
            if dask_future.status == "error":  # the task raised it
                raise
            raise ExecutorFailedError(_LOST_SCHEDULER_MESSAGE) from None
        finally:
            self._unfinished_futures.discard(dask_future)


def _call_with_memory_limit[Value](task: Callable[[], Value]) -> Value:
    """Run `task` on a worker, with its `--memory-limit` visible to `require_memory`."""
    if not (limit_bytes := get_worker().memory_manager.memory_limit):
        return task()
    usable_fraction = dask.config.get("distributed.worker.memory.terminate") or 1
    with process_limit.set(ProcessLimit("this Dask worker", limit_bytes, usable_fraction)):
        return task()


def _connect_client(scheduler: Any) -> Any:
    if not scheduler:  # Dask would start a cluster of its own
        raise KinswarmError("The scheduler's address is empty. Its format is tcp://HOST:PORT.")
    try:
        return Client(scheduler, set_as_default=False)  # type: ignore[no-untyped-call,unused-ignore]
    except (OSError, TypeError, ValueError) as error:
        raise KinswarmError(
            f"Cannot connect to a Dask scheduler at {scheduler}: {error}. "
            "The address format is tcp://HOST:PORT."
        ) from None


def _create_task_runner() -> Callable[..., tuple[str | None, Any]]:
    """Return a nested function, which Dask pickles by value.

    The scheduler therefore needs no kinswarm, and a worker with a missing or incompatible kinswarm
    can still report that.
    """

    def run_task(check: bytes, task: bytes | None = None) -> tuple[str | None, Any]:
        import pickle
        import socket

        try:
            pickle.loads(check)()
        except Exception as error:
            return f"on {socket.gethostname()} was rejected: {str(error).rstrip('.')}.", None
        return None, task and pickle.dumps(pickle.loads(task)())

    return run_task


def _unpack_reply(reply: tuple[str | None, bytes | None]) -> Any:
    rejection, value = reply
    if rejection:
        raise ExecutorFailedError(
            f"A Dask worker {rejection} Install the same kinswarm on every worker."
        )
    return value and pickle.loads(value)
