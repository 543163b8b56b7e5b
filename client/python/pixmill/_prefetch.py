"""Runs a few batches at once, on threads."""

import collections
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future

from ._batch import Batch
from ._waiting import wait_for

_Task = tuple[Callable[[], Batch], Future[Batch]]


def _serve(tasks: "queue.SimpleQueue[_Task | None]") -> None:
    while task := tasks.get():
        try:
            task[1].set_result(task[0]())
        except BaseException as error:
            task[1].set_exception(error)
        del task  # Or its batch's memory could not be reused.


class Prefetcher:
    """Not a ThreadPoolExecutor, whose threads would hold up a program's exit."""

    def __init__(self, threads: int) -> None:
        self._tasks: queue.SimpleQueue[_Task | None] = queue.SimpleQueue()
        self._pending: collections.deque[tuple[Future[Batch], Callable[[], None]]]
        self._pending = collections.deque()
        self._threads = [
            threading.Thread(target=_serve, args=[self._tasks], name="pixmill-loader", daemon=True)
            for _ in range(threads)
        ]
        for thread in self._threads:
            thread.start()

    def submit(self, run: Callable[[], Batch], cancel: Callable[[], None]) -> None:
        future: Future[Batch] = Future()
        self._pending.append((future, cancel))
        self._tasks.put((run, future))

    def next(self) -> Batch:
        """The oldest."""
        future = self._pending[0][0]
        wait_for(future)
        batch = future.result()
        self._pending.popleft()
        return batch

    def stop(self) -> None:
        """Does not wait, so a collected generator may call it on any thread."""
        for _ in self._threads:
            self._tasks.put(None)
        while self._pending:
            self._pending.pop()[1]()

    def join(self, seconds: float) -> None:
        for thread in self._threads:
            thread.join(seconds / len(self._threads))
