"""Run a kernel over blocks of rows: the only place that knows where rows live."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from skscore._core.arrays import Array, Floats
from skscore._core.threads import cores

Kernel = Callable[..., Sequence[Array]]

# Entries in a block: its temporaries stay in cache, yet each NumPy call is long
# enough that threads seldom wait for the GIL.
_BLOCK_SIZE = 2**17
# Matrix products need some depth to run at speed, so wide blocks are larger.
_MIN_BLOCK_ROWS = 512
_MAX_BLOCK_SIZE = 2**22
# Prepared rows up to this size are kept; beyond it, each pass prepares them anew.
_CACHE_BYTES = 2**28


def _slices(X: Array, width: int) -> list[slice]:
    """Cut the rows evenly, for a kernel whose arrays have `width` columns."""
    n_rows, width = X.shape[0], max(width, X.shape[1], 1)
    rows = max(_BLOCK_SIZE // width, _MIN_BLOCK_ROWS, X.shape[1])
    count = -(-n_rows // max(min(rows, _MAX_BLOCK_SIZE // width), 1))
    count += count % 2 if count > 1 else 0
    count = max(min(count, n_rows), 1)
    return [slice(n_rows * i // count, n_rows * (i + 1) // count) for i in range(count)]


def _add(parts: Iterable[Sequence[Array]]) -> list[Floats]:
    totals: list[Floats] = []
    for part in parts:
        if not totals:
            totals = [np.array(term, dtype=np.float64) for term in part]
            continue
        for total, term in zip(totals, part, strict=True):
            total += term
    return totals


def sum_blocks(
    kernel: Kernel, X: Array, *others: Array, width: int = 0
) -> list[Floats]:
    """Add up, in float64, the terms that `kernel` returns for each block of `X`.

    `others` have one entry a row and are cut like `X`.
    """

    def work(slices: Iterable[slice]) -> list[Floats]:
        return _add(kernel(X[rows], *(a[rows] for a in others)) for rows in slices)

    slices = _slices(X, width)
    return work(slices) if len(slices) == 1 else _add(cores.share(work, slices))


def map_blocks(kernel: Callable[[Array], Array], X: Array, width: int = 0) -> Array:
    """Stack what `kernel` returns for each block of `X`."""
    slices = _slices(X, width)
    if len(slices) == 1:
        return kernel(X)
    first = kernel(X[:1])
    out = np.empty((X.shape[0], *first.shape[1:]), dtype=first.dtype)

    def work(slices: Iterator[slice]) -> None:
        for rows in slices:
            out[rows] = kernel(X[rows])

    cores.share(work, slices)
    return out


def take_rows(X: Array, indices: NDArray[np.intp]) -> Array:
    """Return the rows at `indices`."""
    # `take` is faster, but would first copy all of an array that is not contiguous.
    return np.take(X, indices, axis=0) if X.flags.c_contiguous else X[indices]


@dataclass(frozen=True)
class Rows:
    """The data as a solver sees it: `prepare` applied to each block of `data`."""

    data: Array
    dtype: str  # of a prepared block
    prepare: Callable[[Array], Array] | None = None

    def __len__(self) -> int:
        return int(self.data.shape[0])

    def mean(self, kernel: Kernel, width: int = 0) -> list[Floats]:
        """Average over rows the terms that `kernel` sums over a block."""
        prepare = self.prepare
        on_block = kernel if prepare is None else lambda block: kernel(prepare(block))
        totals = sum_blocks(on_block, self.data, width=width)
        return [total / len(self) for total in totals]

    def then(self, step: Callable[[Array], Array]) -> Self:
        """Return these rows with `step` applied to each prepared block."""
        prepare = self.prepare
        both = step if prepare is None else lambda block: step(prepare(block))
        return type(self)(self.data, self.dtype, both)

    def cached(self) -> Self:
        """Prepare the rows once, if they are few enough to keep."""
        if self.prepare is None:
            return self
        if len(self) * self.prepare(self.data[:1]).nbytes > _CACHE_BYTES:
            return self
        return type(self)(map_blocks(self.prepare, self.data), self.dtype)

    def take(self, indices: NDArray[np.intp]) -> Self:
        """Return the rows at `indices`."""
        return type(self)(
            take_rows(self.data, indices), self.dtype, self.prepare
        ).cached()

    def subsample(self, size: int) -> Self:
        """Draw one row from each of `size` stretches, the same ones every time."""
        if size >= len(self):
            return self.cached()
        edges = np.arange(size + 1) * len(self) // size
        jitter = np.random.default_rng(0).random(size) * np.diff(edges)
        return self.take(edges[:-1] + jitter.astype(np.intp))

    def batches(self, size: int, rng: np.random.Generator) -> Iterator[Self]:
        """Yield random batches without end; a round of them repeats no row."""
        row_bytes = self.data.shape[1] * 8
        n_drawn = min(len(self), max(_CACHE_BYTES // (2 * row_bytes), size))
        while True:
            pool = self
            if n_drawn < len(self) or self.prepare is not None:
                # Sorted indices read a file on disk from front to back.
                pool = self.take(np.sort(rng.choice(len(self), n_drawn, replace=False)))
            order = rng.permutation(n_drawn)
            for indices in np.array_split(order, max(n_drawn // size, 1)):
                yield pool.take(indices)
