"""Find the far rows that no mixture of independent sources explains.

A rare source differs in that its large rows share a direction.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from skscore._core.data.arrays import Floats, squared_lengths, unit_rows
from skscore._core.data.rows import Sampler

Mask = NDArray[np.bool_]

# The squared length of a row that may be an outlier, as a multiple of `Sampler.loud`.
_FAR = 10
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
# So many far rows are compared with each other one, so many at a time.
_MOST_COMPANIONS, _BATCH = 2048, 512


def _lone(sampler: Sampler, far: Mask) -> Mask:
    """Return those of the `far` rows with no more along their line than by chance."""
    rows, lengths, rank = sampler.rows, sampler.lengths, sampler.rank
    far, suspects = far.copy(), np.flatnonzero(far)
    if not len(suspects):
        return far
    pool = np.random.default_rng(0).permutation(suspects)[:_MOST_COMPANIONS]
    others = unit_rows(rows.take(pool).fetch())
    share = 1 / (2 * rank)  # of the far rows, that one source would account for
    odds: list[float] = []
    for part in np.array_split(suspects, len(suspects) // _BATCH + 1):
        sines = 1 - (unit_rows(rows.take(part).fetch()) @ others.T) ** 2
        # Two rows are in line if they differ across it as little as ordinary rows do.
        cone = 2 * sampler.loud / np.minimum.outer(lengths[part], lengths[pool])
        cone = np.maximum(cone, _ROUNDING, dtype=float)
        chance = np.maximum(2 / np.pi * cone ** ((rank - 1) / 2), np.finfo(float).tiny)
        in_line = (sines < cone) & (part[:, None] != pool)
        odds.extend(np.log(1 - share + share * in_line / chance).sum(axis=1))
    # Among many lone rows, some two line up by chance.
    far[suspects] = odds < np.log(max(np.less(odds, 0).sum(), 1))
    return far


def find_outliers(sampler: Sampler) -> Mask:
    """Return the far rows that share a direction with no others."""
    # A rare source's few rows stand out only once those of heavy tails are set aside.
    lone = _lone(sampler, _lone(sampler, sampler.lengths > _FAR * sampler.loud))
    return lone & (lone.mean() <= MOST_OUTLIERS)


def review_outliers(
    sampler: Sampler, outliers: Mask, sources: Floats, axes: Floats
) -> Mask:
    """Return the far rows that a background explains better than heavy tails do.

    The background is a Gaussian as wide as the `outliers`, and alike along each of the
    `axes`. Each of the `sources` is Student's t of two degrees. EM finds the shares.
    """
    glitch = np.linalg.inv(np.linalg.qr(axes.T).R.T)
    far = outliers | (sampler.lengths > _FAR * sampler.loud)
    z = sampler.rows.take(np.flatnonzero(far)).fetch()
    lengths, squares = squared_lengths(z @ glitch.T), (z @ sources.T) ** 2
    variance = max(lengths[outliers[far]].mean() / sampler.rank, np.finfo("f4").eps)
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
