"""Decide which rows count, and separate them roughly."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from scipy.linalg import block_diag, qr

from skscore._core.data.arrays import Floats, project, unit_rows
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

# A white direction that is left with less variance holds only float32 rounding.
_EMPTIED = 1e-11
# Far fills hide nearer ones for a round or two; beyond that, discrete data is peeled.
MOST_ROUNDS = 3
# Once some fills are found, so many times the rows are searched for rarer ones.
_CLOSER = 8


def smallest_sample(rank: int) -> int:
    """Return as many rows as show typical sources, and outweigh a pass's overhead."""
    return max(2048, 64 * rank)


@dataclass(frozen=True)
class Start:
    """Filters for ``root @ z``, which is centred and white without the dropped rows.

    `root` leaves out the directions in which those rows alone vary.
    """

    plain: Rows  # z
    dropped: Mask
    sampler: Sampler
    root: Floats
    directions: Floats
    sizes: tuple[int, ...] = ()  # of the sample that was turned, and the larger ones

    @classmethod
    def of(cls, rows: Rows, directions: Floats) -> Self:
        """Start from white rows, and drop none."""
        rows, none = rows.cached(), np.zeros(len(rows), dtype=bool)
        return cls(rows, none, Sampler(rows), np.eye(len(directions)), directions)

    @property
    def spare(self) -> Floats:
        """Orthonormal filters for z, of the directions that `root` leaves out."""
        return np.linalg.qr(self.root.T, mode="complete").Q.T[len(self.root) :]

    @property
    def is_swayed(self) -> bool:
        """Whether the dropped rows hold most of the variance in some direction."""
        return len(self.spare) > 0 or bool(np.linalg.norm(self.root, 2) ** 2 > 2)

    def without(self, dropped: Mask) -> Self:
        """Give these rows no weight, unless nothing else varies."""
        if np.array_equal(dropped, self.dropped) or dropped.all():
            return self
        weights = (~dropped).astype("f4")
        rows, root = rewhiten(replace(self.plain, weights=weights), _EMPTIED)
        if not len(root):
            return self
        filters = np.vstack([self.directions @ self.root, self.spare])
        filters = filters @ np.linalg.pinv(root)
        distinct = np.sort(qr(filters.T, mode="r", pivoting=True)[1][: len(root)])
        sampler, directions = Sampler(rows.cached()), unit_rows(filters[distinct])
        return type(self)(self.plain, dropped, sampler, root, directions)

    def completed(self, directions: Floats) -> tuple[Floats, Floats]:
        """Return these filters and `root`, with sources for the `spare` directions."""
        if len(spare := self.spare) > 1:
            rows = self.plain.then(partial(project, filters=spare))
            rows = replace(rows, n_prepared=len(spare))
            spare = self.of(rows, np.eye(len(spare))).turned().directions @ spare
        return block_diag(directions, np.eye(len(spare))), np.vstack([self.root, spare])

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


def without_faults(rows: Rows, directions: Floats) -> tuple[Start, Mask]:
    """Drop fills and outliers in turn, as each can hide more; also return the fills."""
    start, given = Start.of(rows, directions), Rows(rows.data, "float64")
    size, fills = smallest_sample(len(directions)), start.dropped
    for index in range(MOST_ROUNDS):
        more = find_fills(start.sampler, given, size * (_CLOSER if fills.any() else 1))
        before, start = start, start.without(start.dropped | more)
        fills = fills | (more & start.dropped)
        # Fewer outliers hide no others, and another look would peel a heavy tail.
        hiding = np.count_nonzero(start.dropped > fills) > len(directions)
        if not index or hiding or start is not before:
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
    settle = Start.turned if turn else lambda start: start
    if not weigh:
        start = settle(Start.of(rows, directions))
        return start, start.dropped
    start, fills = without_faults(rows, directions)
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
