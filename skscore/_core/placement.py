"""Coordinates in which the bulk of each source runs from −1 to 1."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skscore._core.arrays import (
    Array,
    Floats,
    column_dots,
    column_sums,
    like,
    project,
    to_numpy,
)
from skscore._core.blocks import Rows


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
    tenth, hundredth = len(few) // 10, len(few) // 100
    picked = sources[:, [hundredth, tenth, -1 - tenth, -1 - hundredth]]
    least, low, high, most = picked.T.astype(np.float64)
    # A source that is mostly silent has no gap between its deciles.
    scales = 2 / np.maximum(high - low, np.maximum(0.05 * (most - least), 1e-4))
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
