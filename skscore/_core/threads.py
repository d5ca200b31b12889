"""Lend the cores that BLAS may use to a pool of threads."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Task = TypeVar("Task")
Result = TypeVar("Result")


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


class _Cores:
    """The process's one pool, counted so that overlapping fits can share it.

    The BLAS limit is global: if each fit saved and restored it, the last to
    finish could restore the 1 that it found.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._cleanup = ExitStack()

    @contextmanager
    def borrow(self) -> Iterator[int]:
        """Hold BLAS to one thread, and yield the number that it had."""
        with self._lock:
            if self._users == 0:
                limits = [lib.num_threads for lib in _blas().lib_controllers]
                self._count = min(limits, default=1)
                self._cleanup.enter_context(_blas().limit(limits=1))
                self._pool = ThreadPoolExecutor(max(self._count - 1, 1))
                self._cleanup.enter_context(self._pool)
            self._users += 1
        try:
            yield self._count
        finally:
            with self._lock:
                self._users -= 1
                if self._users == 0:
                    self._cleanup.close()

    def share(
        self, work: Callable[[Iterator[Task]], Result], tasks: Sequence[Task]
    ) -> list[Result]:
        """Give each thread a fixed run of `tasks`, so that results repeat exactly."""
        stop = threading.Event()

        def run(index: int, n_runs: int) -> Result:
            first, last = (len(tasks) * i // n_runs for i in (index, index + 1))
            return work(task for task in tasks[first:last] if not stop.is_set())

        with self.borrow() as count:
            n_runs = min(count, len(tasks))
            futures = [self._pool.submit(run, i, n_runs) for i in range(1, n_runs)]
            try:
                return [run(0, n_runs), *(future.result() for future in futures)]
            except BaseException:
                stop.set()  # on Ctrl-C the other threads finish one task at most
                wait(futures)
                raise


cores = _Cores()
