"""Compile row functions in float64, and reuse them while their trace is the same."""

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal

from skscore._core.data.arrays import Floats

Result = TypeVar("Result")

# Enough programs for a grid of some thirty formulas.
_KEPT = 200
_memory: OrderedDict[Hashable, Any] = OrderedDict()
_lock = threading.Lock()


def _constants(node: Any) -> Iterator[Any]:
    """Yield the values within a trace, which its text leaves out or rounds."""
    if isinstance(node, ClosedJaxpr):
        yield from node.consts
        node = node.jaxpr
    if isinstance(node, Literal):
        yield node.val
    elif isinstance(node, Jaxpr):
        parts = [[*eqn.invars, *eqn.params.values()] for eqn in node.eqns]
        yield from _constants([*parts, *node.outvars])
    elif isinstance(node, list | tuple):
        for part in node:
            yield from _constants(part)


def fingerprint(function: Callable[..., Any], *shapes: tuple[int, ...]) -> bytes:
    """Trace `function` afresh, and return a digest of all that it computes."""
    with jax.enable_x64(True):
        # JAX would answer a function that it has seen from its own cache.
        trace = jax.make_jaxpr(lambda *args: function(*args))(*map(np.zeros, shapes))
        digest = hashlib.sha256(str(trace).encode())
        for value in _constants(trace):
            if jax.dtypes.issubdtype(jax.typeof(value).dtype, jax.dtypes.prng_key):
                value = jax.random.key_data(value)
            digest.update(np.asarray(value).tobytes())
    return digest.digest()


def remembered(key: Hashable, make: Callable[[], Result]) -> Result:
    """Return what `make` gave for this `key`, calling it if that is not known."""
    with _lock:
        if key not in _memory:
            _memory[key] = make()
            if len(_memory) > _KEPT:
                _memory.popitem(last=False)
        _memory.move_to_end(key)
        return _memory[key]


def program(
    key: Hashable, function: Callable[..., Any], *shapes: tuple[int, ...]
) -> Future[Any]:
    """Start to compile `function` in a thread, unless `key` has a program already."""

    def start() -> Future[Any]:
        with jax.enable_x64(True):
            lowered = jax.jit(lambda *a: function(*a)).lower(*map(np.zeros, shapes))
        compiler = ThreadPoolExecutor(1)
        future = compiler.submit(lowered.compile)
        compiler.shutdown(wait=False)
        return future

    return remembered(key, start)


def run(
    compiled: Future[Any],
    chunk: int,
    shared: list[Floats],
    rows: Floats,
    weights: Floats,
) -> Iterator[Floats]:
    """Yield the result for each `chunk` of rows.

    Calls all have one shape, so that other numbers of rows compile nothing new. The
    last is filled up with rows of no weight.
    """
    function, results = compiled.result(), []
    with jax.enable_x64(True):  # for this thread, and this block, alone
        for first in range(0, len(rows), chunk):
            part = np.asarray(rows[first : first + chunk], np.float64)
            own = weights[first : first + chunk]
            if len(part) < chunk:
                part = part[np.minimum(np.arange(chunk), len(part) - 1)]
                own = np.concatenate([own, np.zeros(chunk - len(own))])
            results.append(function(*shared, part, own))
    return map(np.asarray, results)
