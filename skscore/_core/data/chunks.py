"""Arrays that come in chunks: those of Dask, and the files of h5py and Zarr.

Of Dask this uses only what its arrays also have under ``array.query-planning``.
"""

from collections.abc import Iterator
from itertools import pairwise
from operator import attrgetter

import numpy as np

from skscore._core.data.arrays import Array, unmasked

# A file is read in slabs of whole chunks, so that none is decompressed twice. They have
# at least so many entries, to make a read worth its overhead, and at most so many.
_LEAST_SLAB, _MOST_SLAB = 2**20, 2**24


def slabs(X: Array) -> list[slice]:
    """Return the rows in which to read a file."""
    (n_rows, width), height = X.shape, (X.chunks or [1])[0]
    step = max(
        min(-(-_LEAST_SLAB // (width * height)) * height, _MOST_SLAB // width), 1
    )
    return [slice(first, min(first + step, n_rows)) for first in range(0, n_rows, step)]


def _grid(X: Array) -> list[list[Array]]:
    """Return the chunks as delayed objects, as `to_delayed` would."""
    from dask.delayed import Delayed
    from dask.highlevelgraph import HighLevelGraph

    name, keys = f"chunks-{X.name}", X.__dask_keys__()
    tasks = X.__dask_optimize__(X.__dask_graph__(), keys)
    graph = HighLevelGraph.from_collections(name, dict(tasks))
    return [[Delayed(key, graph, layer=name) for key in row] for row in keys]


def lazy_chunks(X: Array) -> Iterator[tuple[Array, slice]]:
    """Yield each chunk of a Dask array that has rows, still lazy, and its rows."""
    edges = pairwise(np.cumsum([0, *X.chunks[0]]).tolist())
    for (chunk,), (first, last) in zip(_grid(X), edges, strict=True):
        if last > first:
            yield chunk, slice(first, last)


def sized(X: Array) -> Array:
    """Return a Dask array whose chunks have known sizes, which may take a pass."""
    if not np.isnan(X.shape).any():
        return X
    from dask import compute, delayed

    grid, shape = _grid(X), delayed(attrgetter("shape"))
    heights, widths = compute(
        [shape(row[0])[0] for row in grid], [shape(chunk)[1] for chunk in grid[0]]
    )
    chunks = tuple(heights), tuple(widths)
    return X.map_blocks(unmasked, chunks=chunks, meta=np.empty((0, 0), X.dtype))


def whole_rows(X: Array) -> Array:
    """Return a Dask array whose chunks are plain arrays of whole rows."""
    X = sized(X) if np.isnan(X.shape[1]) else X
    return X.rechunk({1: -1}).map_blocks(unmasked, meta=np.empty((0, 0), X.dtype))
