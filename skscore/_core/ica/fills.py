"""Find the rows in which a fill value stands for a lost one: 0, −9999 or a mean.

A fill repeats more often than rounding explains, and the other features belie it. The
value at which a source rests repeats too, but the rest of its row follows.
"""

import numpy as np
from scipy.special import gammainc

from skscore._core.data.arrays import (
    Array,
    Floats,
    as_float,
    column_sums,
    inverse_root,
    like,
    namespace,
    squared_lengths,
    to_device,
)
from skscore._core.data.rounding import steps_between
from skscore._core.data.rows import Rows, Sampler
from skscore._core.ica.outliers import Mask
from skscore._core.linear.moments import reciprocal

# A value repeats if a density so many times that beside it, as at a cusp, would give
# its copies with no more than this chance.
_PEAK, _CHANCE = 4, 1e-4
# Nor does rounding tie any value so many times as often as the feature's average one.
_CROWDING = 16
# A value that repeats in one feature needs less evidence in the others.
_KNOWN_CHANCE = 0.01
# A feature with fewer values than this for each that repeats is discrete.
_FINE = 32
# Features that are lost together share so much of their repeats, as chance does not.
_TOGETHER = 0.6
# Beside a fill, the others have so many times their usual square in the one direction
# that would tell. In any direction it takes more: sparse sources rest off their mean.
_BELIED, _FAR = 2, 10
# A mean in float32 is off by less than this share of the spread, and chance by more.
_EXACT = 1e-5
# A fill of one feature is a fill in any whose values are so many times smaller.
_DWARFS = 10
# Passes in float32 keep three digits of a range that is so many times less than a fill.
_FARTHEST = 1e4
# With fewer whole rows than this, the filled ones cannot be spared.
_ROWS_A_SOURCE = 30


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
    expected = np.minimum(expected, _CROWDING * (1 / opens.mean(axis=1) - 1)[columns])
    repeats = counts > 1
    repeats[repeats] = gammainc(counts[repeats] - 1, expected[repeats]) < _CHANCE
    known = np.isin(values, values[repeats])
    repeats[known] = gammainc(counts[known], expected[known]) < _KNOWN_CHANCE
    repeats &= (np.bincount(columns, _FINE * repeats - 1) <= 0)[columns]
    return columns[repeats], values[repeats]


def _check_reach(others: Floats, column: int, value: float) -> None:
    """Refuse a fill beside which the `others` would be lost to rounding."""
    if abs(value - others[0]) > _FARTHEST * np.ptp(others):
        raise ValueError(
            f"Feature {column} holds the value {value:g} so far from its others that "
            "it hides them. If it marks missing data, remove those rows."
        )


def _telling(holds: Mask, weights: Floats) -> Floats:
    """Weigh the rows of each repeat, less those that also hold an unrelated one."""
    own = holds.T * weights
    strangers = own @ holds < _TOGETHER * own.sum(axis=1, keepdims=True)
    own *= 1.0 * (strangers | strangers.T) @ holds.T == 0
    return own * reciprocal(own.sum(axis=1))[:, None]


def _belied(sample: Floats, weights: Floats, columns: Array, holds: Mask) -> Mask:
    """Say for each repeat whether the other features fail to follow it.

    Among the rows that hold none, whitened, one direction moves a feature and takes the
    others along, as a source would. Another moves that feature alone.
    """
    whole, size = weights * ~holds.any(axis=1), sample.shape[1]
    if np.count_nonzero(whole) <= 2 * size:
        return np.zeros(len(columns), dtype=bool)
    kept = whole.sum() / weights.sum()
    whole /= whole.sum()
    x = sample - whole @ sample
    x *= reciprocal(np.sqrt(whole @ x**2))
    correlation, shares = x.T * whole @ x, _telling(holds, weights)
    root = inverse_root(correlation)
    along, z = correlation[columns] @ root, x @ root
    alone, means = (
        vectors - np.vecdot(vectors, along)[:, None] * along
        for vectors in (root[columns], shares @ z)
    )
    # Correlations by chance mislead in proportion to the value's distance.
    chance = 1 + np.vecdot(shares, x.T[columns]) ** 2 * (size + 4) * (whole @ whole)
    # So do those that come from leaving out many rows in which sources rest.
    chance /= kept**2
    misses = np.vecdot(shares, (alone @ z.T) ** 2)
    # Independent features that are lost together show only by their rows' place.
    far = squared_lengths(means) > _FAR * (chance + size * squared_lengths(shares))
    # A rare source that meets a rail is far in the other features too, and is needed.
    free = ~np.isin(sample, sample[holds.argmax(axis=0), columns])
    rare = shares @ (squared_lengths(x * free) > _FAR * free.sum(axis=1)) > 1 / 2
    return ~rare & (far | (misses > _BELIED * chance * squared_lengths(alone)))


def _features(block: Array, columns: Array) -> Array:
    own = namespace(block).take(block, to_device(columns, block), axis=1)
    return as_float(own, "float64")


def _imputed(given: Rows, columns: Array, values: Floats) -> Mask:
    """Say which values are exactly the mean or the median of their features."""

    def kernel(block: Array) -> list[Array]:
        xp, own = namespace(block), _features(block, columns)
        gaps = own - like(values, own)
        return [column_sums(terms) for terms in (gaps, xp.sign(gaps), xp.abs(gaps))]

    shift, balance, spread = given.mean(kernel)
    return (np.abs(shift) < _EXACT * spread) | (balance == 0)


def _everywhere(sample: Floats, columns: Array, values: Floats) -> tuple[Array, Floats]:
    """Add the features in which such a fill dwarfs all other values, as in a flag."""
    for value in np.unique(values):
        holds = sample == value
        largest = np.abs(sample).max(axis=0, where=~holds, initial=0)
        more = np.flatnonzero(holds.any(axis=0) & (abs(value) > _DWARFS * largest))
        columns, values = np.r_[columns, more], np.r_[values, np.full(len(more), value)]
    return columns, values


def find_fills(sampler: Sampler, given: Rows, size: int) -> Mask:
    """Return the `given` rows that hold a fill, judged on a sample of this `size`."""
    taken, weights = sampler.choose(size)
    sample, none = given.take(taken).fetch(), np.zeros(len(given), dtype=bool)
    columns, values = _repeats(sample)
    holds = sample[:, columns] == values
    # Where most rows repeat, sources rest, and the other repeats are their events.
    rare = np.bincount(columns, weights @ holds)[columns] < weights.sum() / 2
    columns, values, holds = columns[rare], values[rare], holds[:, rare]
    for column, value, own in zip(columns, values, holds.T, strict=True):
        _check_reach(sample[~own, column], column, value)
    if not rare.any():
        return none
    false = _belied(sample, weights, columns, holds) | _imputed(given, columns, values)
    if not false.any():
        return none
    columns, values = _everywhere(sample, columns[false], values[false])

    def kernel(block: Array) -> Array:
        own = _features(block, columns)
        return namespace(block).any(own == like(values, own), axis=1)

    found = given.map(kernel)
    enough = min(_ROWS_A_SOURCE * sampler.rank, len(found) / 2)
    return found if np.count_nonzero(~found) >= enough else none
