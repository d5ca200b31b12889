"""Compile row functions in float64, and reuse them while their trace is the same."""

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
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


def _digest(constants: Iterable[Any]) -> bytes:
    digest = hashlib.sha256()
    for value in constants:
        if jax.dtypes.issubdtype(jax.typeof(value).dtype, jax.dtypes.prng_key):
            value = jax.random.key_data(value)
        digest.update(np.asarray(value).tobytes())
    return digest.digest()


def fingerprint(function: Callable[..., Any], *shapes: tuple[int, ...]) -> bytes:
    """Trace `function` afresh, and return a digest of all that it computes."""
    with jax.enable_x64(True):
        # JAX would answer a function that it has seen from its own cache.
        trace = jax.make_jaxpr(lambda *args: function(*args))(*map(np.zeros, shapes))
        text = hashlib.sha256(str(trace).encode()).digest()
        return text + _digest(_constants(trace))


def remembered(
    key: Hashable,
    make: Callable[[], Result],
    is_stale: Callable[[Result], bool] = lambda _: False,
) -> Result:
    """Return what `make` gave for this `key`, calling it if that is not known."""
    with _lock:
        if key not in _memory or is_stale(_memory[key]):
            _memory[key] = make()
            if len(_memory) > _KEPT:
                _memory.popitem(last=False)
        _memory.move_to_end(key)
        return _memory[key]


class _Program:
    """A function that compiles in a thread, and the arrays that it closes over."""

    def __init__(self, function: Callable[..., Any], *shapes: tuple[int, ...]) -> None:
        traced = jax.jit(lambda *a: function(*a)).trace(*map(np.zeros, shapes))
        self._tables = [value for value in _constants(traced.jaxpr) if np.ndim(value)]
        self._contents = _digest(self._tables)
        compiler = ThreadPoolExecutor(1)
        self.compiled = compiler.submit(traced.lower().compile)
        compiler.shutdown(wait=False)

    def is_stale(self) -> bool:
        # JAX may read the user's own array at each call, and the user may edit it.
        return _digest(self._tables) != self._contents


def program(
    key: Hashable, function: Callable[..., Any], *shapes: tuple[int, ...]
) -> Future[Any]:
    """Start to compile `function` in a thread, unless `key` has a program already."""
    with jax.enable_x64(True):
        start = partial(_Program, function, *shapes)
        return remembered(key, start, _Program.is_stale).compiled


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
