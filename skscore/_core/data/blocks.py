"""Run a kernel over blocks of rows: the only place that knows where rows live.

They may be in memory or in a memory map, on a device, or in the chunks of a Dask
array or a file, where each chunk is cut into blocks in turn.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from uuid import uuid4

import numpy as np
from numpy.typing import NDArray

from skscore._core.data.arrays import (
    Array,
    Floats,
    as_float,
    float_type,
    is_dask,
    is_remote,
    is_stored,
    namespace,
    to_numpy,
    uploading_once,
)
from skscore._core.data.chunks import lazy_chunks, slabs
from skscore._core.data.threads import cores

Kernel = Callable[..., Sequence[Array]]

# Entries in a block of float64, or twice as many of float32: its temporaries stay in
# cache, yet each NumPy call is long enough that threads seldom wait for the GIL.
_BLOCK_SIZE = 2**17
# Matrix products need some depth to run at speed, so wide blocks are larger.
_MIN_BLOCK_ROWS = 512
_MAX_BLOCK_SIZE = 2**22
# A GPU is fed by few, large calls.
_GPU_BLOCK_SIZE = 2**24


def _slices(X: Array, width: int) -> list[slice]:
    """Cut the rows evenly, for a kernel whose arrays have `width` columns."""
    n_rows, width = X.shape[0], max(width, X.shape[1], 1)
    if "cpu" in str(X.device).lower():
        size = _BLOCK_SIZE * (2 if float_type(X) == "float32" else 1)
        rows = max(size // width, _MIN_BLOCK_ROWS, X.shape[1])
        rows = min(rows, _MAX_BLOCK_SIZE // width)
    else:
        rows = _GPU_BLOCK_SIZE // width
    count = -(-n_rows // max(rows, 1))
    count += count % 2 if count > 1 else 0
    count = max(min(count, n_rows), 1)
    return [slice(n_rows * i // count, n_rows * (i + 1) // count) for i in range(count)]


def _uses_pool(X: Array, slices: list[slice]) -> bool:
    # Other array libraries have threads of their own.
    return len(slices) > 1 and isinstance(X, np.ndarray)


def _add(parts: Iterable[Sequence[Array]]) -> list[Floats]:
    """Add up terms in float64 where they are, and fetch only the totals."""
    totals: list[Array] = []
    for part in parts:
        if not totals:
            # A kernel may return a view of its block, so the totals start as copies.
            totals = [as_float(term, "float64") + 0 for term in part]
            continue
        for index, term in enumerate(part):
            totals[index] += term
    return [to_numpy(total) for total in totals]


def _sum_slices(
    kernel: Kernel, arrays: Sequence[Array], slices: Iterable[slice]
) -> list[Floats]:
    with uploading_once():
        return _add(kernel(*(array[rows, ...] for array in arrays)) for rows in slices)


def _sum_chunk(
    kernel: Kernel, width: int, chunk: Array, *others: Array
) -> list[Floats]:
    return _sum_slices(kernel, (chunk, *others), _slices(chunk, width))


def _map_chunk(kernel: Callable[[Array], Array], width: int, chunk: Array) -> Array:
    if not chunk.shape[0]:
        return kernel(np.zeros((1, chunk.shape[1]), chunk.dtype))[:0]
    with uploading_once():
        parts = [kernel(chunk[rows, ...]) for rows in _slices(chunk, width)]
    return parts[0] if len(parts) == 1 else namespace(parts[0]).concat(parts)


def sum_blocks(
    kernel: Kernel, X: Array, *others: Floats, width: int = 0
) -> list[Floats]:
    """Add up, in float64, the terms that `kernel` returns for each block of `X`.

    `others` have one entry a row and are cut like `X`.
    """
    if is_dask(X):
        from dask import delayed

        # As one node of the graph, the kernel and its matrices travel only once.
        task = delayed(partial(_sum_chunk, kernel, width), pure=False)
        parts = [
            task(chunk, *(a[rows] for a in others)) for chunk, rows in lazy_chunks(X)
        ]
        while len(parts) > 1:
            parts = [delayed(_add)(parts[i : i + 8]) for i in range(0, len(parts), 8)]
        with cores.borrow():
            return parts[0].compute()
    if is_stored(X):
        return _add(
            sum_blocks(kernel, X[rows], *(a[rows] for a in others), width=width)
            for rows in slabs(X)
        )
    slices, work = _slices(X, width), partial(_sum_slices, kernel, (X, *others))
    return _add(cores.share(work, slices)) if _uses_pool(X, slices) else work(slices)


def map_blocks(kernel: Callable[[Array], Array], X: Array, width: int = 0) -> Array:
    """Stack what `kernel` returns for each block of `X`; lazily for a Dask array."""
    if is_dask(X):
        none = _map_chunk(kernel, width, np.zeros((0, X.shape[1]), X.dtype))
        return X.map_blocks(
            partial(_map_chunk, kernel, width),
            chunks=(X.chunks[0], *none.shape[1:]),
            drop_axis=[1] * (none.ndim == 1),
            meta=none,
            name=f"skscore-{uuid4().hex}",
        )
    slices = slabs(X) if is_stored(X) else _slices(X, width)
    if not (is_stored(X) or _uses_pool(X, slices)):
        return _map_chunk(kernel, width, X)
    first = kernel(X[:1])
    out = np.empty((X.shape[0], *first.shape[1:]), dtype=first.dtype)

    def work(slices: Iterator[slice]) -> None:
        for rows in slices:
            out[rows] = _map_chunk(kernel, width, X[rows])

    cores.share(work, slices)
    return out


def _fetch_rows(X: Array, ranked: NDArray[np.intp]) -> Floats:
    """Return rows in rising order, reading each chunk that holds any just once."""

    def within(rows: slice) -> NDArray[np.intp]:
        return ranked[slice(*np.searchsorted(ranked, [rows.start, rows.stop]))]

    if is_stored(X):
        groups = filter(len, map(within, slabs(X)))
        return np.concatenate([X[own[0] : own[-1] + 1][own - own[0]] for own in groups])
    from dask import compute, delayed

    parts = [
        delayed(take_rows)(chunk, own - rows.start)
        for chunk, rows in lazy_chunks(X)
        if len(own := within(rows))
    ]
    return np.concatenate(compute(*parts))


def take_rows(X: Array, indices: NDArray[np.intp]) -> Array:
    """Return the rows at `indices`; those of a Dask array or a file are fetched."""
    if is_remote(X):
        order = np.argsort(indices, kind="stable")
        return _fetch_rows(X, indices[order])[np.argsort(order)]
    if not isinstance(X, np.ndarray):
        xp = namespace(X)
        return xp.take(X, xp.asarray(indices, device=X.device), axis=0)
    # `take` is faster, but would first copy all of an array that is not contiguous.
    return np.take(X, indices, axis=0) if X.flags.c_contiguous else X[indices]
