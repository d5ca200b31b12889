"""Find the rows that no mixture of independent sources explains, or that say little.

A rare source differs from outliers in that its large rows share a direction, and from
silence in that it also rests while other sources do not.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from skscore._core.data.arrays import (
    Array,
    Floats,
    like,
    namespace,
    squared_lengths,
    to_numpy,
    unit_rows,
)
from skscore._core.data.rows import Rows, Sampler

Mask = NDArray[np.bool_]

# Squared lengths, as multiples of `Sampler.loud`: of a row that may be an outlier,
# and of the spread of silent rows, from none to that of strong sensor noise.
_FAR, _QUIET = 10, (0.01, 0.04, 0.16)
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
_STANDS_OUT, _STRAYS = 0.05, 0.1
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
    return to_numpy(rows.data).astype(np.float64)


def _distances(rows: Rows, point: Floats) -> Floats:
    return rows.map(lambda block: squared_lengths(block - like(point, block)))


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
        reach = sampler.rank * (10.0**-_DECIMALS) ** 2
        for point in z[first[filled]]:
            fills |= _distances(sampler.rows, point) < reach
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


def _silent_point(sampler: Sampler) -> tuple[Floats, float] | None:
    """Return the middle and squared radius of a cluster that stands out and apart."""
    z = _fetch(sampler.rows.subsample(_FEW))
    distances = squared_lengths(z) + squared_lengths(z)[:, None] - 2 * z @ z.T
    for reach in np.multiply(_QUIET, sampler.loud) + np.finfo(np.float32).eps ** 1.5:
        close = distances < reach
        inside = close[close.sum(axis=1).argmax()]
        rival = (close[~inside] & ~inside).sum(axis=1).max(initial=0)
        if inside.sum() >= 2 * rival + _STANDS_OUT * _FEW:
            around = squared_lengths(z - z[inside].mean(axis=0))
            if np.sum(around < 4 * reach) <= (1 + _STRAYS) * np.sum(around < reach):
                return z[inside].mean(axis=0), reach
    return None


def find_silence(sampler: Sampler, sources: Floats) -> Mask:
    """Return the rows where all is silent, unless these `sources` explain them."""
    rows, none = sampler.rows, np.zeros(len(sampler.rows), dtype=bool)
    if (found := _silent_point(sampler)) is None:
        return none
    point, reach = found
    silent = _distances(rows, point) < reach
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
