"""Coordinates in which the bulk of each source runs from −1 to 1."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skscore._core.data.arrays import (
    Array,
    Floats,
    column_dots,
    column_sums,
    like,
    project,
    to_numpy,
)
from skscore._core.data.rows import Rows


@dataclass(frozen=True)
class Placement:
    """The coordinates ``t = scales * (directions @ x) - location``."""

    directions: Floats
    scales: Floats
    location: Floats

    @cached_property
    def filters(self) -> Floats:
        return self.scales[:, None] * self.directions

    def apply(self, block: Array) -> Array:
        t = project(block, self.filters)
        t -= like(self.location, t)
        return t


def place_sources(few: Rows, directions: Floats) -> Placement:
    """Place the sources by their outer deciles, which heavy tails do not move."""
    sources = np.sort(to_numpy(project(few.data, directions)).T, axis=1)
    low, high = sources[:, [len(few) // 10, -1 - len(few) // 10]].T.astype(np.float64)
    # A source that is mostly silent has no gap between its deciles, and with few
    # rows a filter can be found that makes any source look so.
    deviation = np.abs(sources - sources[:, [len(few) // 2]]).mean(axis=1)
    narrowest = np.maximum(deviation / 4, min((4 * len(sources) / len(few)) ** 2, 0.5))
    scales = 1 / np.maximum((high - low) / 2, narrowest)
    return Placement(directions, scales, scales * (low + high) / 2)


def dependence(rows: Rows, placement: Placement) -> float:
    """Return the mean correlation of the sources' sizes, or 0 if it may be noise.

    It is about 0.3 for image patches and 0.01 for EEG.
    """

    def kernel(block: Array) -> list[Array]:
        sizes = 1 / (1 + placement.apply(block) ** 2)
        together = column_sums(sizes.T)
        return [column_sums(sizes), column_dots(sizes, sizes), together @ together]

    means, squares, together = rows.mean(kernel)
    apart = np.sum(squares - means**2)
    excess = float((together - means.sum() ** 2 - apart) / (apart + 1e-12))
    return excess / max(len(means) - 1, 1) if excess > 6 / len(rows) ** 0.5 else 0.0
