"""Find the rows that say little: where all is silent, or most sources are quiet.

Silence differs from sparse sources in that those also rest while others do not.
"""

from dataclasses import replace

import numpy as np
from scipy.special import chdtri

from skscore._core.data.arrays import Array, Floats, namespace, squared_lengths
from skscore._core.data.rows import Sampler
from skscore._core.ica.outliers import Mask
from skscore._core.linear.whitening import affine_map

# The spread of silent rows over `Sampler.loud`: the least that faint sound takes up,
# and that of strong sensor noise, in the geometric mean over directions.
_NARROWEST, _WIDEST = 0.002, 0.05
# Squared distances between white rows below this are float32's rounding.
_RESOLUTION = np.finfo(np.float32).eps ** 1.5
# The search for silence starts from this share of the rows, which is less than any that
# matters, and leaves out this share of a Gaussian, so as not to run on into the rest.
_SEED, _FRINGE = 0.08, 0.005
# With so many rows, that start has a few for each direction of its covariance.
_ROWS_A_DIRECTION = 32
# So many rows show the clusters, and one grows to its size in fewer than so many steps.
_FEW, _MOST_STEPS = 128, 20
# Silence has twice the rows of any other cluster and this share more, and its
# surroundings add no more than this share to it.
_STANDS_OUT, _STRAYS = 0.05, 0.15
# Rough filters leak this share of a row's peak, and show this share of the rests.
_LEAK, _SHOWN = 0.1, 0.8
# Mean squares of white rows: a median that only sparse sources or pauses bring about,
# and a level from which a row counts in full, so that no single one rules.
_MOSTLY_QUIET, _FULL_VOICE = 0.5, 2
# Quiet rows still count a little, as they alone show where sparse sources rest.
_LEAST_VOICE = 0.003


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


def _between(z: Floats) -> Floats:
    return squared_lengths(z) + squared_lengths(z)[:, None] - 2 * z @ z.T


def _quiet_cluster(sampler: Sampler) -> tuple[Floats, Floats] | None:
    """Return the middle of a narrow cluster that stands out and apart, and its metric.

    Whitening stretches sensor noise in some directions, so the cluster grows from the
    densest spot as a Gaussian would, until it meets a gap.
    """
    rank, least = sampler.rank, _NARROWEST * sampler.loud + _RESOLUTION
    z = sampler.rows.subsample(max(2 * _FEW, _ROWS_A_DIRECTION * rank)).fetch()
    few, reach = z[:: max(len(z) // _FEW, 1)], chdtri(rank, _FRINGE)
    distances = _between(few)
    radius = np.sort(distances)[:, int(_SEED * len(few))].min() + least
    point = few[(distances <= radius).sum(axis=1).argmax()]
    inside = squared_lengths(z - point) <= radius
    for _ in range(_MOST_STEPS):
        point = z[inside].mean(axis=0)
        offsets = z[inside] - point
        values, vectors = np.linalg.eigh(offsets.T @ offsets / len(offsets))
        values += least / reach
        # `loud` is itself that of silence if nearly all rows are silent.
        room = _WIDEST * max(sampler.loud / rank, 1) / np.exp(np.log(values).mean())
        if room < 1:
            return None
        root = vectors / np.sqrt(reach * values)
        distances = squared_lengths((z - point) @ root)
        before, inside = inside, distances < 1
        if np.array_equal(before, inside):
            break
    # Noise of varying level has a wide fringe, so the cluster ends at the first gap.
    ends = 2.0 ** np.arange(1, int(np.log2(room)) + 3)
    counts = np.sum(distances < ends[:, None], axis=1)
    end = np.maximum(np.diff(counts), _FRINGE * counts[0]).argmin()
    root /= np.sqrt(ends[end])
    others = few[squared_lengths((few - point) @ root) >= 1]
    rival = (_between(others @ root) < 1).sum(axis=1).max(initial=0)
    stands_out = len(few) - len(others) >= 2 * rival + _STANDS_OUT * _FEW
    apart = counts[end + 1] <= (1 + _STRAYS) * counts[end]
    return (point, root) if stands_out and apart else None


def find_silence(sampler: Sampler, sources: Floats) -> Mask:
    """Return the rows where all is silent, unless these `sources` explain them."""
    rows, none = sampler.rows, np.zeros(len(sampler.rows), dtype=bool)
    if (found := _quiet_cluster(sampler)) is None:
        return none
    point, root = found
    silent = rows.then(affine_map(point, root.T, rows.dtype)).map(squared_lengths) < 1
    weights = ~silent * np.float32(1 if rows.weights is None else rows.weights)
    if not weights.any():
        return none
    loud, quiet = (
        np.abs(
            (replace(rows, weights=own).subsample(4 * _FEW).fetch() - point) @ sources.T
        )
        for own in (weights, silent.astype("f4"))
    )
    resting = loud < 3 * quiet.mean(axis=0) + _LEAK * loud.max(axis=1, keepdims=True)
    # Independent sources that all rest in a share of the rows each rest in many more.
    share = 1 - weights.sum() / rows.total
    expected = (share ** (1 / sampler.rank) - share) / (1 - share + 1e-9)
    return silent if resting.mean() < _SHOWN * expected else none
