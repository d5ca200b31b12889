"""Decide which rows count, and separate them roughly."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from skscore._core.data.arrays import Floats, unit_rows
from skscore._core.data.rows import Rows, Sampler
from skscore._core.ica.fills import find_fills
from skscore._core.ica.outliers import (
    MOST_OUTLIERS,
    Mask,
    find_outliers,
    review_outliers,
)
from skscore._core.ica.rotation import rotate
from skscore._core.ica.silence import find_silence
from skscore._core.linear.whitening import rewhiten

# A direction whose deviation falls by more than this holds only float32 rounding.
_EMPTIED = 3e5
# Far fills hide nearer ones for a round or two; beyond that, discrete data is peeled.
_MOST_ROUNDS = 3


def smallest_sample(rank: int) -> int:
    """Return as many rows as show typical sources, and outweigh a pass's overhead."""
    return max(2048, 64 * rank)


@dataclass(frozen=True)
class Start:
    """Filters for ``root @ z``, which is centred and white without the dropped rows."""

    plain: Rows  # z
    dropped: Mask
    sampler: Sampler
    root: Floats
    directions: Floats
    sizes: tuple[int, ...] = ()  # of the sample that was turned, and the larger ones

    def without(self, dropped: Mask) -> Self:
        """Give these rows no weight, unless they alone span some direction."""
        if np.array_equal(dropped, self.dropped) or dropped.all():
            return self
        rows, root = rewhiten(replace(self.plain, weights=(~dropped).astype("f4")))
        if np.linalg.norm(root, 2) > _EMPTIED:
            return self
        directions = unit_rows(self.directions @ self.root @ np.linalg.inv(root))
        sampler = Sampler(rows.cached())
        return type(self)(self.plain, dropped, sampler, root, directions)

    def turned(self) -> Self:
        """Rotate on growing subsamples, until one shows the sources clearly."""
        rows, directions = self.sampler.rows, self.directions
        sizes = (*rows.schedule(smallest_sample(len(directions))), len(rows))
        for size in sizes:
            sample, root = self.sampler.draw(size), np.eye(len(directions))
            if sample is not rows:
                sample, root = rewhiten(replace(sample, dtype="float64"))
            found, clear = rotate(sample.cached(), directions @ np.linalg.inv(root))
            directions = unit_rows(found @ root)
            if clear:
                break
        return replace(self, directions=directions, sizes=sizes[sizes.index(size) :])


def _without_faults(start: Start, given: Rows) -> tuple[Start, Mask]:
    """Drop fills and outliers in turn, as each can hide more; also return the fills."""
    size, fills = smallest_sample(len(start.root)), start.dropped
    for index in range(_MOST_ROUNDS):
        more = find_fills(start.sampler, given, size)
        before, start = start, start.without(start.dropped | more)
        fills = fills | (more & start.dropped)
        if not index or start is not before:
            start = start.without(start.dropped | find_outliers(start.sampler))
        if start is before:
            break
    return start, fills


def separate_roughly(
    rows: Rows, directions: Floats, axes: Floats, *, weigh: bool, turn: bool
) -> tuple[Start, Mask]:
    """Drop fills, outliers and silence if `weigh`, and `turn`; also return outliers.

    The columns of `axes` are the features' deviations, as white rows.
    """
    given = Rows(rows.data, "float64")
    rank, rows, none = len(directions), rows.cached(), np.zeros(len(rows), dtype=bool)
    start = Start(rows, none, Sampler(rows), np.eye(rank), directions)
    settle = Start.turned if turn else lambda start: start
    if not weigh:
        return settle(start), none
    start, fills = _without_faults(start, given)
    outliers, found = start.dropped & ~fills, settle(start)
    silent = fills | find_silence(found.sampler, found.directions)
    if (silent > fills).any():
        found = settle(start.without(outliers | silent))
    if outliers.any():
        axes = found.root @ axes
        outliers = review_outliers(found.sampler, outliers, found.directions, axes)
        start = found.without(outliers | silent)
        found = found if start is found else settle(start)
    # Many fills are part of what the data looks like, as silence is.
    usual = silent & ~fills if fills.mean() <= MOST_OUTLIERS else silent
    return found, found.dropped & ~usual
