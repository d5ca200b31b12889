"""The data as a solver sees it, and its subsamples, in bounded memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from skscore._core.data.arrays import Array, Floats, is_dask
from skscore._core.data.blocks import Kernel, map_blocks, sum_blocks, take_rows

# Prepared rows up to this size are kept; beyond it, each pass prepares them anew.
_CACHE_BYTES = 2**28
# The most entries of the data to copy for batches or for a thinned pass.
_POOL_SIZE = 2**24


def _stratified(n_rows: int, size: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """Draw one index from each of `size` stretches, so that a file is read in order."""
    edges = np.arange(size + 1) * n_rows // size
    return edges[:-1] + (rng.random(size) * np.diff(edges)).astype(np.intp)


@dataclass(frozen=True)
class Rows:
    """`prepare` applied to each block of `data`."""

    data: Array
    dtype: str  # of a prepared block
    prepare: Callable[[Array], Array] | None = None
    n_prepared: int = 0  # its columns, where `prepare` changes their number

    def __len__(self) -> int:
        return int(self.data.shape[0])

    @property
    def _pool_rows(self) -> int:
        return max(_POOL_SIZE // int(self.data.shape[1]), 1)

    def mean(self, kernel: Kernel, width: int = 0) -> list[Floats]:
        """Average over rows the terms that `kernel` sums over a block."""
        prepare = self.prepare
        on_block = kernel if prepare is None else lambda block: kernel(prepare(block))
        totals = sum_blocks(on_block, self.data, width=width)
        return [total / len(self) for total in totals]

    def then(self, step: Callable[[Array], Array]) -> Self:
        """Return these rows with `step`, which keeps their shape, applied after."""
        prepare = self.prepare
        both = step if prepare is None else lambda block: step(prepare(block))
        return replace(self, prepare=both)

    def _prepared(self) -> Self:
        if self.prepare is None:
            return self
        return type(self)(map_blocks(self.prepare, self.data), self.dtype)

    def cached(self) -> Self:
        """Prepare the rows once, if they are here and few enough to keep."""
        size = len(self) * (self.n_prepared or self.data.shape[1])
        fits = size * np.dtype(self.dtype).itemsize <= _CACHE_BYTES
        return self._prepared() if fits and not is_dask(self.data) else self

    def take(self, indices: NDArray[np.intp]) -> Self:
        """Return the rows at `indices`, prepared."""
        return replace(self, data=take_rows(self.data, indices))._prepared()

    def subsample(self, size: int) -> Self:
        """Return so many rows, or all; prepared, and the same ones every time."""
        if size >= len(self) and not is_dask(self.data):
            return self._prepared()
        size = min(size, len(self))
        return self.take(_stratified(len(self), size, np.random.default_rng(0)))

    def thinned(self, share: int) -> Self:
        """Return one row in `share`, without a copy if they are many."""
        if len(self) // share <= self._pool_rows:
            return self.subsample(len(self) // share)
        return replace(self, data=self.data[::share, ...]).cached()

    def near(self) -> Self:
        """Return rows that are cheap to draw from: of remote ones, a subsample."""
        return self.subsample(self._pool_rows) if is_dask(self.data) else self

    def batches(self, size: int, rng: np.random.Generator) -> Iterator[Self]:
        """Yield random batches without end; a round of them repeats no row."""
        n_drawn, pool = min(len(self), max(self._pool_rows, size)), None
        while True:
            if pool is None or n_drawn < len(self):
                pool = self.take(_stratified(len(self), n_drawn, rng))
            order = rng.permutation(n_drawn)
            for indices in np.array_split(order, max(n_drawn // size, 1)):
                yield pool.take(indices)
