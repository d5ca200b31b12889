"""Lend the cores that BLAS may use to a pool of threads."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cache
from typing import TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

Task = TypeVar("Task")
Result = TypeVar("Result")


@cache
def _blas() -> ThreadpoolController:
    # glibc hands freed memory back to the system until it has seen a large block
    # freed. Each block's temporaries would then be faulted in anew, at half speed.
    np.empty(30 * 2**20, dtype=np.uint8)
    return ThreadpoolController().select(user_api="blas")


def _start_worker() -> None:
    """Hold to one thread each BLAS whose limit is per thread, as MKL's is."""
    for library in _blas().lib_controllers:
        layer = getattr(library, "threading_layer", None)
        if library.internal_api == "mkl" or layer == "openmp":
            library.set_num_threads(1)


class _Cores:
    """The process's one pool of threads, which overlapping fits share."""

    def __init__(self) -> None:
        self._limits: list[int] = []  # what each BLAS had before it was lent
        self._lent = 0
        self.reset()

    def reset(self) -> None:
        """Start afresh, as a forked process must: it inherits no threads."""
        if self._lent:  # the thread that would give the cores back is not here
            for library, limit in zip(
                _blas().lib_controllers, self._limits, strict=True
            ):
                library.set_num_threads(limit)
        self._lock = threading.Lock()
        self._lent = 0
        # Threads start when first needed, and are kept.
        self._pool = ThreadPoolExecutor(os.cpu_count(), "skscore", _start_worker)

    @contextmanager
    def borrow(self) -> Iterator[int]:
        """Hold BLAS to one thread, and yield the number that it had.

        The limit is global, so only the first of overlapping borrowers sets and
        restores it: a later one would restore the 1 that it found.
        """
        with ExitStack() as stack:
            with self._lock:
                if not self._lent:
                    self._limits = [lib.num_threads for lib in _blas().lib_controllers]
                    stack.callback(setattr, self, "_lent", 0)
                    self._lent = min(self._limits, default=1)
                    stack.enter_context(_blas().limit(limits=1))
                count = self._lent
            yield count

    def for_algebra(self, side: float) -> AbstractContextManager[object]:
        """Keep BLAS to one thread while decomposing a matrix, unless it is large.

        Once woken, its threads spin for a while and slow the next pass over rows.
        """
        return self.borrow() if side <= 400 else nullcontext()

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
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=cores.reset)
