"""The worker pool interface, and an unordered map over a pool."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from contextlib import suppress
from itertools import islice
from queue import Empty, SimpleQueue

from kinswarm.hostsim.arguments import format_value
from kinswarm.hostsim.errors import KinswarmError

WorkerCheck = Callable[[], object]  # called before each task; an exception rejects the worker


class WorkerLostError(KinswarmError):
    """The worker process died while it ran this task."""


class ExecutorFailedError(KinswarmError):
    """The pool itself has failed, so no further task can succeed."""


class WorkerPool(Executor, ABC):
    """An executor that abandons its unfinished tasks when its `with` block exits."""

    @abstractmethod
    def get_slot_count(self) -> int:
        """Return the number of tasks that can currently run concurrently."""


def check_worker_options(workers: object, scheduler: object) -> None:
    """Raise KinswarmError if the count `workers` is invalid or is combined with `scheduler`."""
    if workers is not None and scheduler is not None:
        raise KinswarmError(
            "A scheduler has its own workers, so specify scheduler or workers, not both."
        )
    if workers is not None and not (isinstance(workers, int) and workers > 0):
        raise KinswarmError(f"workers must be a positive integer, not {format_value(workers)}.")


def map_unordered[Item, Value](
    pool: WorkerPool,
    function: Callable[[Item], Value],
    items: Iterable[Item],
    on_poll: Callable[[], object] = lambda: None,
) -> Iterator[tuple[Item, Value | Exception]]:
    """Yield each of `items` with its result or exception from `function`, in completion order.

    Few items are submitted ahead, so memory use is bounded. `on_poll` is called at least twice a
    second. An item whose worker died is retried once at the end, alone, since another task may have
    caused the crash.
    """
    completed: SimpleQueue[Future[Value]] = SimpleQueue()

    def run_items(
        pending_items: Iterator[Item], get_task_limit: Callable[[], int]
    ) -> Iterator[tuple[Item, Value | Exception]]:
        running: dict[Future[Value], Item] = {}
        while True:
            for item in islice(pending_items, max(0, get_task_limit() - len(running))):
                submitted = pool.submit(function, item)
                running[submitted] = item
                submitted.add_done_callback(completed.put)
            if not running:
                return
            with suppress(Empty):
                future = completed.get(timeout=0.5)
                yield running.pop(future), _get_outcome(future)
            on_poll()

    lost_items = []
    for item, outcome in run_items(iter(items), lambda: 2 * pool.get_slot_count() + 4):
        if isinstance(outcome, WorkerLostError):
            lost_items.append(item)
        else:
            yield item, outcome
    yield from run_items(iter(lost_items), lambda: 1)


def _get_outcome[Value](future: Future[Value]) -> Value | Exception:
    try:
        return future.result()
    except ExecutorFailedError:
        raise
    except Exception as error:
        return error
