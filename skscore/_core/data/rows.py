"""The data as a solver sees it, and its subsamples, in bounded memory."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from skscore._core.data.arrays import (
    Array,
    Floats,
    is_dask,
    is_remote,
    like,
    squared_lengths,
    to_numpy,
)
from skscore._core.data.blocks import Kernel, map_blocks, sum_blocks, take_rows

# Prepared rows up to this size are kept; beyond it, each pass prepares them anew.
_CACHE_BYTES = 2**28
# The most entries of the data to copy for batches or for a subsample.
_POOL_SIZE = 2**24
# Each subsample is this many times the last, so all cost less than one more pass.
_GROWTH = 4


def _stratified(n_rows: int, size: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """Draw one index from each of `size` stretches, so that a file is read in order."""
    edges = np.arange(size + 1) * n_rows // size
    return edges[:-1] + (rng.random(size) * np.diff(edges)).astype(np.intp)


@dataclass(frozen=True)
class Rows:
    """`prepare` applied to each block of `data`, and how much each row counts."""

    data: Array
    dtype: str  # of a prepared block
    prepare: Callable[[Array], Array] | None = None
    n_prepared: int = 0  # its columns, where `prepare` changes their number
    weights: Floats | None = None

    def __len__(self) -> int:
        return int(self.data.shape[0])

    @cached_property
    def total(self) -> float:
        """The sum of the weights."""
        return (
            len(self) if self.weights is None else float(self.weights.sum(dtype=float))
        )

    @cached_property
    def worth(self) -> float:
        """The number of unweighted rows that would give as precise a mean."""
        if self.weights is None:
            return len(self)
        return 1 / float(np.square(self.weights / self.total).sum(dtype=float))

    @property
    def pool_rows(self) -> int:
        """The most rows to copy."""
        return max(_POOL_SIZE // int(self.data.shape[1]), 1)

    def mean(self, kernel: Kernel, width: int = 0) -> list[Floats]:
        """Average over rows the terms that `kernel` sums over a block.

        If there are weights, they are its second argument.
        """
        prepare = self.prepare

        def on_block(block: Array, *weights: Floats) -> Sequence[Array]:
            block = block if prepare is None else prepare(block)
            return kernel(block, *(like(own, block) for own in weights))

        weights = () if self.weights is None else (self.weights,)
        totals = sum_blocks(on_block, self.data, *weights, width=width)
        return [total / self.total for total in totals]

    def map(self, kernel: Callable[[Array], Array]) -> Floats:
        """Return the few numbers that `kernel` finds for each row, in NumPy."""
        return to_numpy(self.then(kernel)._prepared().data)

    def fetch(self) -> Floats:
        """Return these few rows, prepared, in NumPy and float64."""
        return to_numpy(self._prepared().data).astype(np.float64)

    def then(self, step: Callable[[Array], Array]) -> Self:
        """Return these rows with `step` applied after."""
        prepare = self.prepare
        both = step if prepare is None else lambda block: step(prepare(block))
        return replace(self, prepare=both)

    def _prepared(self) -> Self:
        if self.prepare is None:
            return self
        data = map_blocks(self.prepare, self.data)
        return type(self)(data, self.dtype, weights=self.weights)

    def cached(self) -> Self:
        """Prepare the rows once, if they are here and few enough to keep."""
        size = len(self) * (self.n_prepared or self.data.shape[1])
        fits = size * np.dtype(self.dtype).itemsize <= _CACHE_BYTES
        return self._prepared() if fits and not is_dask(self.data) else self

    def take(self, indices: NDArray[np.intp], weights: Floats | None = None) -> Self:
        """Return the rows at `indices`, prepared, with these weights or none."""
        data = take_rows(self.data, indices)
        return replace(self, data=data, weights=weights)._prepared()

    def subsample(self, size: int) -> Self:
        """Return up to so many rows, prepared, and the same ones every time.

        They need no weights, since they are drawn in proportion to them.
        """
        if size >= len(self) and self.weights is None and not is_remote(self.data):
            return self._prepared()
        return self._draw(min(size, len(self)), np.random.default_rng(0))

    def _draw(self, size: int, rng: np.random.Generator) -> Self:
        if self.weights is None:
            return self.take(_stratified(len(self), size, rng))
        levels = (np.arange(size) + rng.random(size)) * (self.total / size)
        below = np.cumsum(self.weights[:-1], dtype=float)
        return self.take(np.searchsorted(below, levels))

    def schedule(self, first: int) -> list[int]:
        """Return the sizes of the subsamples that are worth fitting before all rows."""
        sizes: list[int] = []
        size = min(len(self) // _GROWTH, self.pool_rows)
        while size > 2 * first:
            sizes.insert(0, size)
            size //= _GROWTH
        return [first, *sizes] if 2 * first < len(self) else []

    def near(self) -> Self:
        """Return rows that are cheap to draw from: of remote ones, a subsample."""
        return self.subsample(self.pool_rows) if is_remote(self.data) else self

    def batches(self, size: int, rng: np.random.Generator) -> Iterator[Self]:
        """Yield random batches without end; a round of them repeats no row."""
        n_drawn, pool = min(len(self), max(self.pool_rows, size)), None
        while True:
            if pool is None or n_drawn < len(self):
                pool = self._draw(n_drawn, rng)
            order = rng.permutation(n_drawn)
            for indices in np.array_split(order, max(n_drawn // size, 1)):
                yield pool.take(indices)


class Sampler:
    """Nested subsamples of white rows, in which rare rows are not missing.

    Half of a row's chance is in proportion to its squared length, and its weight
    undoes that. So every direction gets its share of a sample, however few rows
    make up its variance.
    """

    def __init__(self, rows: Rows) -> None:
        self.rows, self.rank = rows, rows.n_prepared or rows.data.shape[1]
        self.lengths = counted = rows.map(squared_lengths)
        if rows.weights is not None:
            self.lengths = np.where(rows.weights, counted, 0)
            counted = counted[rows.weights > 0]
        # A squared length above any silence, which may fill 90% of the rows, and
        # below any outliers, which may be 2%.
        index = int(0.95 * len(counted))
        self.loud = float(np.partition(counted, index)[index])

    @cached_property
    def _chances(self) -> tuple[Floats, Floats]:
        """Return each row's chance in one draw, and the size that first takes it."""
        rows, chances = self.rows, self.rank + self.lengths
        if rows.weights is not None:
            chances *= rows.weights
        chances /= chances.sum(dtype=float)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            return chances, np.random.default_rng(0).random(len(rows), "f4") / chances

    def choose(self, size: int) -> tuple[NDArray[np.intp], Floats]:
        """Return the indices of about so many rows, and their weights."""
        chances, sizes = self._chances
        taken = np.flatnonzero(sizes < size)
        weights = 1 / np.minimum(size * chances[taken], 1)
        if self.rows.weights is not None:
            weights *= self.rows.weights[taken]
        return taken, weights

    def draw(self, size: int) -> Rows:
        """Return about so many rows, or all if they are not many more."""
        rows = self.rows
        return rows if 2 * size >= len(rows) else rows.take(*self.choose(size))
