"""Find the rows that no mixture of independent sources explains, or that say little.

A rare source differs from outliers in that its large rows share a direction, and from
silence in that it also rests while other sources do not.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtri, expit, logit

from skscore._core.data.arrays import (
    Array,
    Floats,
    namespace,
    squared_lengths,
    unit_rows,
)
from skscore._core.data.rows import Rows, Sampler
from skscore._core.linear.whitening import affine_map

Mask = NDArray[np.bool_]

# The squared length of a row that may be an outlier, as a multiple of `Sampler.loud`.
_FAR = 10
# The same for the spread of silent rows: the least that faint sound takes up, and that
# of strong sensor noise, in the geometric mean over directions.
_NARROWEST, _WIDEST = 0.002, 0.05
# Squared distances between white rows below this are float32's rounding.
_RESOLUTION = np.finfo(np.float32).eps ** 1.5
# The search for silence starts from this share of the rows, which is less than any that
# matters, and leaves out this share of a Gaussian, so as not to run on into the rest.
_SEED, _FRINGE = 0.08, 0.005
# With so many rows, that start has a few for each direction of its covariance.
_ROWS_A_DIRECTION = 32
# A larger share of far rows is the data itself, in a nearly silent recording.
MOST_OUTLIERS = 0.03
# The squared angle by which rounding to 8 bits may part the rows of one source.
_ROUNDING = 1e-3
# The share of a product of Student's t that lies so far out, in about any rank, and
# the steps in which EM settles the share of outliers there.
_TAIL, _EM_STEPS = 0.1, 20
# The background's width is fitted, at a prior cost of this power of it. That is between
# the tails of Cauchy and of t, so that length alone does not condemn a lone row.
_WIDTH_COST = 1.5
# Silence has twice the rows of any other cluster and this share more, and its
# surroundings add no more than this share to it.
_STANDS_OUT, _STRAYS = 0.05, 0.15
# Rough filters leak this share of a row's peak, and show this share of the rests.
_LEAK, _SHOWN = 0.1, 0.8
# So many far rows are compared with each other one, and so many rows show silence.
_MOST_COMPANIONS, _FEW = 2048, 128
# The share of the variance along a fill value that its rows make up. The rows in which
# sparse sources all rest make up under 1/e.
_FILLED = 0.5
# White rows that agree to so many decimals are copies; float32 holds few more.
_DECIMALS = 3
# Mean squares of white rows: a median that only sparse sources or pauses bring about,
# and a level from which a row counts in full, so that no single one rules.
_MOSTLY_QUIET, _FULL_VOICE = 0.5, 2
# Quiet rows still count a little, as they alone show where sparse sources rest.
_LEAST_VOICE = 0.003


def _fetch(rows: Rows) -> Floats:
    return rows.map(lambda block: block).astype(np.float64)


def _within(rows: Rows, point: Floats, root: Floats) -> Mask:
    """Return the rows that are within 1 of `point`, after the map `root`."""
    return rows.then(affine_map(point, root.T, rows.dtype)).map(squared_lengths) < 1


def voice(mean_squares: Array) -> Array:
    """Return the weights of rows whose sources have these mean squares."""
    xp = namespace(mean_squares)
    return xp.clip(mean_squares / _FULL_VOICE, 0, 1) + _LEAST_VOICE


def favour_loud(sampler: Sampler) -> Sampler:
    """Weigh the rows by their `voice`, if most are quiet.

    Quiet rows hold all of the sensor noise and little of the mixture, so sharp shapes
    would gain by mixing the sources until that noise cancels.
    """
    rows, mean_squares = sampler.rows, sampler.lengths / sampler.rank
    counts = np.float32(1) if rows.weights is None else rows.weights
    if 2 * np.sum((mean_squares < _MOSTLY_QUIET) * counts, dtype=float) <= rows.total:
        return sampler
    return Sampler(replace(rows, weights=counts * voice(mean_squares)))


def find_fills(sampler: Sampler, sample: Rows) -> Mask:
    """Return the copies of a far row, such as the zeros that stand for lost samples.

    The rows of a rare source are no copies, unless most other rows have them too.
    """
    z, fills = _fetch(sample), np.zeros(len(sampler.rows), dtype=bool)
    lengths, first, group, counts = np.unique_all(squared_lengths(z.round(_DECIMALS)))
    shares = np.bincount(group, sample.weights) / sample.total
    far = (shares * lengths > _FILLED) | (lengths > _FAR * sampler.loud)
    filled = far & (counts > 1)
    if shares[counts == 1].sum() > shares[(counts > 1) & ~filled].sum():
        root = np.eye(sampler.rank) * 10**_DECIMALS / sampler.rank**0.5
        for point in z[first[filled]]:
            fills |= _within(sampler.rows, point, root)
    return fills


def _lone(sampler: Sampler, far: Mask) -> Mask:
    """Return those of the `far` rows with no more along their line than by chance."""
    rows, lengths, rank = sampler.rows, sampler.lengths, sampler.rank
    far, suspects = far.copy(), np.flatnonzero(far)
    if not len(suspects):
        return far
    pool = np.random.default_rng(0).permutation(suspects)[:_MOST_COMPANIONS]
    others = unit_rows(_fetch(rows.take(pool)))
    share = 1 / (2 * rank)  # of the far rows, that one source would account for
    for part in np.array_split(suspects, len(suspects) // (4 * _FEW) + 1):
        sines = 1 - (unit_rows(_fetch(rows.take(part))) @ others.T) ** 2
        # Two rows are in line if they differ across it as little as ordinary rows do.
        cone = 2 * sampler.loud / np.minimum.outer(lengths[part], lengths[pool])
        cone = np.maximum(cone, _ROUNDING, dtype=float)
        chance = np.maximum(2 / np.pi * cone ** ((rank - 1) / 2), np.finfo(float).tiny)
        in_line = (sines < cone) & (part[:, None] != pool)
        far[part] = np.log(1 - share + share * in_line / chance).sum(axis=1) < 0
    return far


def find_outliers(sampler: Sampler) -> Mask:
    """Return the far rows that share a direction with no others."""
    # A rare source's few rows stand out only once those of heavy tails are set aside.
    lone = _lone(sampler, _lone(sampler, sampler.lengths > _FAR * sampler.loud))
    return lone & (lone.mean() <= MOST_OUTLIERS)


def review_outliers(
    sampler: Sampler, outliers: Mask, sources: Floats, glitch: Floats
) -> Mask:
    """Return the far rows that a background explains better than heavy tails do.

    The background is a Gaussian as wide as the `outliers`, and round after the map
    `glitch`. Each of the `sources` is Student's t of two degrees. EM finds the shares.
    """
    far = outliers | (sampler.lengths > _FAR * sampler.loud)
    z = _fetch(sampler.rows.take(np.flatnonzero(far)))
    lengths, squares = squared_lengths(z @ glitch.T), (z @ sources.T) ** 2
    variance = lengths[outliers[far]].mean() / sampler.rank
    odds = -(lengths / variance + sampler.rank * np.log(2 * np.pi * variance)) / 2
    odds += np.linalg.slogdet(glitch)[1] - np.linalg.slogdet(sources)[1]
    # Filters that were found without a row let its peak leak by 1/√n_rows.
    spread = 1 + squares.max(axis=1, keepdims=True) / len(far)
    odds -= np.log(spread / (2 * spread + squares) ** 1.5).sum(axis=1) - np.log(_TAIL)
    widths = np.maximum(squares.max(axis=1) / (_FAR * sampler.loud), 1) ** 0.5
    odds -= _WIDTH_COST * np.log(widths) / np.count_nonzero(outliers)
    prior = 0.0
    for _ in range(_EM_STEPS):
        prior = logit(expit(odds + prior).mean())
    far[far] = odds + prior > 0
    return far


def _between(z: Floats) -> Floats:
    return squared_lengths(z) + squared_lengths(z)[:, None] - 2 * z @ z.T


def _quiet_cluster(sampler: Sampler) -> tuple[Floats, Floats] | None:
    """Return the middle of a narrow cluster that stands out and apart, and its metric.

    Whitening stretches sensor noise in some directions, so the cluster grows from the
    densest spot as a Gaussian would, until it meets a gap.
    """
    rank, least = sampler.rank, _NARROWEST * sampler.loud + _RESOLUTION
    z = _fetch(sampler.rows.subsample(max(2 * _FEW, _ROWS_A_DIRECTION * rank)))
    few, reach = z[:: max(len(z) // _FEW, 1)], chdtri(rank, _FRINGE)
    distances = _between(few)
    radius = np.sort(distances)[:, int(_SEED * len(few))].min() + least
    point = few[(distances <= radius).sum(axis=1).argmax()]
    inside = squared_lengths(z - point) <= radius
    for _ in range(_EM_STEPS):
        point = z[inside].mean(axis=0)
        offsets = z[inside] - point
        values, vectors = np.linalg.eigh(offsets.T @ offsets / len(offsets))
        values += least / reach
        # `loud` is itself that of silence if nearly all rows are silent.
        if rank * np.exp(np.log(values).mean()) > _WIDEST * max(sampler.loud, rank):
            return None
        # The cluster ends at 1 in this metric: well past its fringe, if it has a gap.
        root = vectors / np.sqrt(2 * reach * values)
        distances = squared_lengths((z - point) @ root)
        before, inside = inside, distances < 1 / 2
        if np.array_equal(before, inside):
            break
    others = few[squared_lengths((few - point) @ root) >= 1]
    rival = (_between(others @ root) < 1).sum(axis=1).max(initial=0)
    stands_out = len(few) - len(others) >= 2 * rival + _STANDS_OUT * _FEW
    apart = np.sum(distances < 2) <= (1 + _STRAYS) * np.sum(distances < 1)
    return (point, root) if stands_out and apart else None


def find_silence(sampler: Sampler, sources: Floats) -> Mask:
    """Return the rows where all is silent, unless these `sources` explain them."""
    rows, none = sampler.rows, np.zeros(len(sampler.rows), dtype=bool)
    if (found := _quiet_cluster(sampler)) is None:
        return none
    point, root = found
    silent = _within(rows, point, root)
    weights = ~silent * np.float32(1 if rows.weights is None else rows.weights)
    if not weights.any():
        return none
    loud, quiet = (
        np.abs(
            (_fetch(replace(rows, weights=own).subsample(4 * _FEW)) - point) @ sources.T
        )
        for own in (weights, silent.astype("f4"))
    )
    resting = loud < 3 * quiet.mean(axis=0) + _LEAK * loud.max(axis=1, keepdims=True)
    # Independent sources that all rest in a share of the rows each rest in many more.
    share = 1 - weights.sum() / rows.total
    expected = (share ** (1 / sampler.rank) - share) / (1 - share + 1e-9)
    return silent if resting.mean() < _SHOWN * expected else none
