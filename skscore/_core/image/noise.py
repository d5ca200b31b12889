"""The noise in a picture: its level, and how it is shared between channels."""

from collections.abc import Sequence
from math import isqrt

import numpy as np

from skscore._core.data.arrays import Floats
from skscore._core.image.patches import cosines, sample_patches

# The estimate has patches of its own, so that no setting of the denoiser moves it.
_SIZE = 8
# The calmest of so many patches give the level to within half a percent.
_N_PATCHES = 2**14
_CALM_SHARE = 0.25
# Pictures hold least in the finest cosines, and white noise as much there as anywhere.
_FINE_SHARE = 0.2
# In a drawing, over this share of the patches hold a flat line of pixels, and all but
# rare ones have over this share of bare paper or solid ink.
_LINED_SHARE, _RARE, _PAPER_SHARE = 0.75, 0.02, 0.25
# A hot pixel lies so many times the range of the middle three quarters from a patch's
# median: seven deviations of Gaussian noise.
_SPIKE = 3
# Noise below this share of the values is their rounding to float64.
_NEGLIGIBLE = 1e-12
# Channels repeat each other if their correlation has an eigenvalue this small, which
# leaves room for rounding to float32.
_REPEATED = 1e-8
# Values beyond so many deviations of the noise, such as marks for missing data, would
# leave the others no digits.
_RANGE = 2.0**30


def _tied_shares(patches: Floats) -> Floats:
    """Return the share of each channel's pixels that repeat its patch's extremes.

    Borders, masks, paper and saturation tie there, and noise does not.
    """
    lowest, highest = patches.min(2, keepdims=True), patches.max(2, keepdims=True)
    ties = np.count_nonzero((patches == lowest) | (patches == highest), axis=2)
    return (ties - 2) / (patches.shape[2] - 2)


def _is_drawn(patches: Floats) -> bool:
    """Say whether the patches of one channel show a drawing or a mask.

    Clipped noise ties as much, but at random, and so seldom along a whole line.
    """
    patches = patches[np.ptp(patches, axis=1) > 0]
    if not len(patches):
        return True
    squares = patches.reshape(len(patches), isqrt(patches.shape[1]), -1)
    lined = np.any(
        [(np.ptp(squares, axis) == 0).any(axis=1) for axis in (1, 2)], axis=0
    )
    fewest = np.quantile(_tied_shares(patches[:, None]), _RARE)
    return bool(lined.mean() > _LINED_SHARE and fewest > _PAPER_SHARE)


def least_clipped(patches: Floats) -> Floats:
    """Keep the half with the fewest ties, of the patches that are not mostly ties."""
    shares = _tied_shares(patches)
    loose, totals = shares.min(axis=1) < 0.5, shares.sum(axis=1)
    return (
        patches[loose & (totals <= np.median(totals[loose]))]
        if loose.any()
        else patches
    )


def _without_spikes(patches: Floats) -> Floats:
    """Subtract each patch's median, and put zero for its hot pixels."""
    size = patches.shape[2]
    ranked = np.sort(patches)[:, :, [size // 8, size // 2, -1 - size // 8], None]
    low, middle, high = ranked.transpose(2, 0, 1, 3)
    centred = patches - middle
    # Whole numbers under faint noise can tie so much that a spike has no measure.
    return np.where(
        (np.abs(centred) > _SPIKE * (high - low)) & (high > low), 0, centred
    )


def _root(rows: Floats) -> Floats:
    """Return B of full column rank, with BBᵀ the rows' mean outer product."""
    peaks = np.abs(rows).max(axis=0, initial=0)
    rows = rows / np.where(peaks > 0, peaks, 1)
    values, vectors = np.linalg.eigh(rows.T @ rows / max(len(rows), 1))
    kept = values > _REPEATED * values[-1]
    return peaks[:, None] * vectors[:, kept] * np.sqrt(values[kept])


def _fine_detail(pictures: Sequence[Floats]) -> Floats:
    """Return the finest cosine coefficients of calm patches, one column a channel."""
    size = min(_SIZE, *(side for each in pictures for side in each.shape[:2]))
    patches = sample_patches(pictures, size, _N_PATCHES, np.random.default_rng(0))
    drawn = [_is_drawn(channel) for channel in patches.transpose(1, 0, 2)]
    patches[:, drawn] = 0
    patches = least_clipped(patches)
    frequencies = np.hypot(*np.indices((size, size))).ravel()
    basis = cosines(size)[np.argsort(-frequencies, kind="stable")[:-1]]
    coefficients = _without_spikes(patches) @ basis.T
    fine, coarse = np.split(coefficients, [round(_FINE_SHARE * len(basis))], axis=2)
    # The noise in `coarse` is independent of that in `fine`, so choosing by one does
    # not bias the other.
    activity = np.abs(coarse).mean(axis=2)
    typical = np.median(activity, axis=0)
    order = np.argsort((activity / np.where(typical > 0, typical, np.inf)).sum(axis=1))
    calm = order[: max(int(_CALM_SHARE * len(order)), size * size)]
    level = np.median(np.abs(patches[calm]), (0, 2))  # which no mark can raise
    real = np.abs(fine[calm]).mean((0, 2)) > _NEGLIGIBLE * level
    return (fine[calm].mT * real).reshape(-1, patches.shape[1])


def estimate_noise(pictures: Sequence[Floats]) -> Floats:
    """Return B, for which a pixel's noise is B times standard normal values."""
    return _root(_fine_detail(pictures))


def known_noise(patches: Floats, level: float) -> Floats:
    """Return B for noise of this level, which only copies of a channel share."""
    firsts: dict[bytes, int] = {}
    sources = [
        firsts.setdefault(channel.tobytes(), len(firsts))
        for channel in patches.transpose(1, 0, 2)
    ]
    return level * np.eye(len(firsts))[sources, : len(firsts) if level else 0]


def noise_level(root: Floats) -> float:
    """Return the root mean square of the noise, over the channels that have any."""
    return float(np.hypot.reduce(root.ravel()) / max(root.any(axis=1).sum(), 1) ** 0.5)


def whitened(values: Floats, root: Floats) -> Floats:
    """Centre values whose last axis is the channels, and make their noise white."""
    few = values[:: max(len(values) // _SIZE**2, 1), ::_SIZE]
    # Each value counts once, so that a wide border of one value is not the centre.
    centre = [np.median(np.unique(own).astype(np.float64)) for own in few.T]
    centred = values - np.array(centre)
    limits = _RANGE * np.abs(root).max(axis=1)
    return np.clip(centred, -limits, limits, out=centred) @ np.linalg.pinv(root).T
