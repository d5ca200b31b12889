"""Turn orthogonal filters of white rows towards independent sources.

While the filters are held orthogonal they cannot collapse onto one another, and
a Newton step needs only the gradient and one number a source.
"""

from functools import partial

import numpy as np

from skscore._core.data.arrays import (
    Array,
    Floats,
    as_float,
    column_dots,
    column_sums,
    like,
    namespace,
    project,
    weighted,
)
from skscore._core.data.rows import Rows

# Sources are told apart by y·r and r, where r = 1/√(_BEND + y²). A tighter bend gives
# false optima among sources with two unequal peaks.
_BEND = 8
# The variances of the two for a Gaussian y, beyond what a line in y explains.
_VARIANCES = np.array([[0.00086], [0.00045]])
# A search finds heavy tails in noise more readily than light ones, and skew too.
_TRUST_IN_LIGHT_TAILS, _TRUST_IN_SKEW = 2.0, 0.7
# The share of a weak source's pull that holds each filter back. Without it the
# weakest jump about for ever, and rounding decides where all the others end.
_DAMPING = 0.2
# The mean squared turn in a step that ends a search is a third of a degree. Each
# source that shows adds to it, as it adds to the sampling error of all the others.
_SETTLED, _SETTLED_A_SOURCE = 3e-5, 7e-6
# Many light-tailed sources in few rows take over a hundred steps to emerge.
_MOST_STEPS = 200


def orthogonalise(matrix: Floats) -> Floats:
    """Return the nearest orthonormal rows."""
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    return left @ right


def _contrast_sums(
    block: Array, weight: Array = None, *, filters: Floats, mix: Floats
) -> list[Array]:
    """Sum the Newton step for g = mix[0] y r + mix[1] r, which sense tails and skew."""
    # The search amplifies rounding, so float32 would not repeat in other units.
    block = as_float(block, "float64")
    y = project(block, filters)
    squared = y * y
    squared += _BEND
    squared = 1 / squared
    even = weighted(namespace(block).sqrt(squared), weight)
    odd = y * even
    slopes = [_BEND * column_dots(even, squared), -column_dots(odd, squared)]
    products = [column_dots(odd, y), column_sums(odd)]
    odd *= like(mix[0], odd)
    even *= like(mix[1], even)
    odd += even
    return [odd.T @ block, *slopes, *products]


def rotate(rows: Rows, filters: Floats) -> tuple[Floats, bool]:
    """Return the filters, and whether these rows show all the sources clearly."""
    rank, filters = len(filters), orthogonalise(filters)
    mix = np.outer([1.0, 0.0], np.ones(rank))
    for index in range(_MOST_STEPS):
        pull, *sums = rows.mean(partial(_contrast_sums, filters=filters, mix=mix))
        slopes = np.array(sums[:2])
        # E[yφ] − E[φ′] is 0 for a Gaussian, and otherwise says how much φ helps.
        gaps = np.array(sums[2:]) - slopes
        step = pull - np.vecdot(mix.T, slopes.T)[:, None] * filters
        strengths = np.vecdot(step, filters)
        step *= np.copysign(1, strengths)[:, None]
        step += _DAMPING * np.sort(np.abs(strengths))[rank // 4] * filters
        moved = orthogonalise(step)
        cosines, filters = np.vecdot(moved, filters), moved
        mix = gaps / _VARIANCES
        evidence = np.vecdot(gaps.T, mix.T) * rows.worth  # in squared standard errors
        mix[0, gaps[0] > 0] *= _TRUST_IN_LIGHT_TAILS
        mix[1] *= _TRUST_IN_SKEW
        # A search in n dimensions finds about 2√n standard errors in noise.
        n_clear = np.count_nonzero(evidence > 4 * (rank**0.5 + 2) ** 2)
        # A sparse source's steps fall short, as φ is flat on the rows that move it.
        shortfall = np.maximum(np.abs(gaps[0]) / (sums[2] + _SETTLED), 1)
        turn = (1 - cosines**2) @ shortfall**2 / rank
        if index and turn < _SETTLED + _SETTLED_A_SOURCE * n_clear:
            # One source may be Gaussian, since the others leave it no freedom.
            return filters, bool(n_clear >= rank - 1)
    return filters, False
