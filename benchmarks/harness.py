"""Timing and tables, shared by all suites."""

import signal
import time
import tracemalloc
import warnings

import numpy as np


def timed(function):
    """Return the seconds that one call takes, and its result."""
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def race(*functions, seconds=1.0):
    """Return the median time of each function, calling them in turn.

    Rounds repeat until `seconds` have passed for each. A function that takes
    longer than five times that is timed once.
    """
    times = [[] for _ in functions]
    with warnings.catch_warnings(action="ignore"):
        for _ in range(5 if seconds > 0.1 else 2):
            for function, own in zip(functions, times, strict=True):
                if sum(own) > 5 * seconds:
                    continue
                # Let the last contestant's BLAS threads stop spinning.
                time.sleep(0.1)
                until = time.perf_counter() + seconds / 10
                own.append(timed(function)[0])
                while time.perf_counter() < until:
                    own.append(timed(function)[0])
    return [float(np.median(own)) for own in times]


def capped(function, limit):
    """Return the seconds that one call takes, or `limit` if it is stopped there."""

    def stop(*_):
        raise TimeoutError

    signal.signal(signal.SIGALRM, stop)
    signal.setitimer(signal.ITIMER_REAL, limit)
    try:
        with warnings.catch_warnings(action="ignore"):
            return timed(function)[0]
    except (TimeoutError, SystemError):  # Numba reports the first as the second
        return limit
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def peak_bytes(function):
    """Return the most memory that a call holds at once."""
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(values))))


def duration(seconds):
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"


def table(title, *columns):
    """Print a table's head, and return the function that prints a row."""

    def row(*cells):
        text = (
            f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells
        )
        print("| " + " | ".join(text) + " |", flush=True)

    print(f"\n### {title}\n")
    row(*columns)
    row(*["---"] * len(columns))
    return row
