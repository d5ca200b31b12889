"""Find the rows in which a fill value stands for a lost one: 0, −9999 or a mean.

A fill repeats more often than rounding explains, and the other features belie it. The
value at which sparse sources rest repeats too, but agrees with the rest of its row.
"""

import numpy as np
from scipy.special import gammainc

from skscore._core.data.arrays import (
    Array,
    Floats,
    as_float,
    like,
    namespace,
    squared_lengths,
)
from skscore._core.data.rounding import steps_between
from skscore._core.data.rows import Rows, Sampler
from skscore._core.ica.outliers import Mask

# A value repeats if a density so many times that beside it, as at a cusp, would give
# its copies with no more than this chance.
_PEAK, _CHANCE = 4, 1e-4
# A value that repeats in one feature needs less evidence in the others.
_KNOWN_CHANCE = 0.01
# A feature with fewer values than this for each that repeats is discrete.
_FINE = 32
# The other features miss a fill by so many times their usual squared error.
_BELIED = 2
# The share of the variance along a fill that its rows make up. The rows in which sparse
# sources all rest make up under 1/e.
_FILLED = 0.5
# Passes in float32 keep two digits of a spread that is so many times less than a fill.
_FARTHEST = 1e5


def _repeats(sample: Floats) -> tuple[Array, Floats]:
    """Return the columns and values of the repeats, where a column is not discrete."""
    ranked = np.sort(sample.T)
    opens = np.diff(ranked, prepend=-np.inf) > 0
    if opens.all():
        return np.empty(0, int), np.empty(0)
    columns, values = np.nonzero(opens)[0], ranked[opens]
    counts = np.diff(np.flatnonzero(opens), append=opens.size)
    steps = steps_between(ranked)[columns[1:]]
    nearness = steps / np.maximum(np.abs(np.diff(values)), steps + np.finfo(float).tiny)
    nearness *= np.diff(columns) == 0
    expected = _PEAK * np.maximum(
        np.r_[0, nearness * counts[:-1]], np.r_[nearness * counts[1:], 0]
    )
    repeats = counts > 1
    repeats[repeats] = gammainc(counts[repeats] - 1, expected[repeats]) < _CHANCE
    known = np.isin(values, values[repeats])
    repeats[known] = gammainc(counts[known], expected[known]) < _KNOWN_CHANCE
    repeats &= (np.bincount(columns, _FINE * repeats - 1) <= 0)[columns]
    return columns[repeats], values[repeats]


def _check_reach(others: Floats, column: int, value: float) -> None:
    """Refuse a fill beside which the `others` would be lost to rounding."""
    low, high = np.quantile(others, [0.25, 0.75])
    if abs(value - low) > _FARTHEST * (high - low) > 0:
        raise ValueError(
            f"Feature {column} holds the value {value:g} so far from its others that "
            "it hides them. If it marks missing data, remove those rows."
        )


def _belied(z: Floats, weights: Floats, holds: Mask, axes: Floats) -> Mask:
    """Say which sets of white rows the other features miss, or which stand far off.

    A change in a feature moves a white row along its column of `axes`. So the row's
    place on that axis is the error of predicting the feature from the others. Features
    that are lost together predict each other, and show by the place of their rows.
    """
    errors, shares = (z @ axes) ** 2, weights @ holds / weights.sum()
    own, usual = (weights @ (errors * h) / (weights @ h) for h in (holds, ~holds))
    lengths = squared_lengths((holds.T * weights) @ z) / (weights @ holds) ** 2
    return (own > _BELIED * usual) | (shares * lengths > _FILLED)


def find_fills(sampler: Sampler, given: Rows, axes: Floats, size: int) -> Mask:
    """Return the `given` rows that hold a fill, judged on a sample of this `size`."""
    taken, weights = sampler.choose(size)
    sample, none = given.take(taken).fetch(), np.zeros(len(given), dtype=bool)
    columns, values = _repeats(sample)
    if not len(columns):
        return none
    z, holds = sampler.rows.take(taken).fetch(), sample[:, columns] == values
    belied = np.flatnonzero(_belied(z, weights, holds, axes[:, columns]))
    if not len(belied):
        return none
    fills = np.full(sample.shape[1], np.nan)
    for k in belied:
        _check_reach(sample[~holds[:, k], columns[k]], columns[k], values[k])
        fills[columns[k]] = values[k]

    def kernel(block: Array) -> Array:
        block = as_float(block, "float64")
        return namespace(block).any(block == like(fills, block), axis=1)

    found = given.map(kernel)
    # Where most rows hold a fill, too few may be left to do without them.
    return found if np.count_nonzero(~found) >= min(size, len(found) / 2) else none
