"""From moments to the data's rank and a white basis of its subspace."""

from dataclasses import dataclass, replace

import numpy as np

from skscore._core.arrays import Array, Floats, centre, leading_signs, like
from skscore._core.moments import Moments

# Below this share of the largest eigenvalue, a float64 covariance cannot tell a
# direction from the rounding of data that was once stored in float32.
_EIGENVALUE_FLOOR = 1e-13
# Up to this condition number, eigenvalues are good to ten digits.
_WELL_CONDITIONED = 1e6


@dataclass(frozen=True)
class Whitening:
    """White coordinates ``z = components @ (x - mean)``, undone by `mixing`."""

    mean: Floats  # (n_features,)
    std: Floats  # (n_features,), 0 for a constant feature
    components: Floats  # (rank, n_features)
    mixing: Floats  # (n_features, rank)
    axes: Floats  # (rank, n_features), orthonormal in standardised coordinates
    log_volume: float  # of a unit white cube, in the units of x

    @property
    def rank(self) -> int:
        return len(self.components)

    @property
    def variances(self) -> Floats:
        """The variance in x that each white coordinate accounts for."""
        return np.square(self.mixing).sum(axis=0)


def reciprocal(std: Floats) -> Floats:
    """Return ``1 / std``, with 0 for constant features."""
    return np.divide(1.0, std, out=np.zeros_like(std), where=std > 0)


def apply_filters(block: Array, mean: Floats, filters: Array) -> Array:
    """Return ``(block - mean) @ filters.T``."""
    centred = centre(block, mean)
    return centred @ like(filters, centred).T


def _rounding_noise(moments: Moments) -> Floats:
    """Bound the variance that rounding adds to each standardised feature."""
    stored = np.abs(moments.mean) * reciprocal(moments.std)
    # Earlier arithmetic, such as removing a row's mean, may have rounded at a
    # magnitude that no longer shows, and by the same error in every feature.
    hidden = min(100 * np.sqrt(len(stored)), 2e-3 / moments.eps)
    return (moments.eps * np.maximum(stored, hidden)) ** 2


def whiten_standardised(moments: Moments) -> Whitening:
    """Whiten along the eigenvectors of the correlation, which has no units."""
    std = moments.std
    inverse = reciprocal(std)
    if moments.is_factor:
        _, values, axes = np.linalg.svd(moments.spread * inverse, full_matrices=False)
        values = values**2
    else:
        values, vectors = np.linalg.eigh(moments.spread * inverse * inverse[:, None])
        axes = vectors.T
    floor = max(_EIGENVALUE_FLOOR, len(values) * 2.0**-52) * values.max()
    kept = values > np.maximum(floor, axes**2 @ _rounding_noise(moments))
    roots, axes = np.sqrt(values[kept]), axes[kept]

    if len(axes) == np.count_nonzero(std):
        stretch = std[std > 0]
    else:
        # Householder QR keeps small rows accurate if large ones come first.
        graded = (axes * std).T[np.argsort(-std)]
        stretch = np.abs(np.diag(np.linalg.qr(graded, mode="r")))
    return Whitening(
        mean=moments.mean,
        std=std,
        components=axes * inverse / roots[:, None],
        mixing=(axes * std).T * roots,
        axes=axes,
        log_volume=float(np.log(roots).sum() + np.log(stretch).sum()),
    )


def _whiten_full_rank(moments: Moments) -> Whitening | None:
    """Whiten with one decomposition, if the covariance is plainly of full rank."""
    std = moments.std
    if moments.is_factor or std.min() ** 2 * _WELL_CONDITIONED <= std.max() ** 2:
        return None
    values, vectors = np.linalg.eigh(moments.spread)
    noise = np.max(_rounding_noise(moments) * std**2)
    if values[0] <= max(noise, values[-1] / _WELL_CONDITIONED):
        return None
    roots, vectors = np.sqrt(values[::-1]), vectors[:, ::-1]
    return Whitening(
        mean=moments.mean,
        std=std,
        components=(vectors / roots).T,
        mixing=vectors * roots,
        axes=np.eye(len(std)),
        log_volume=float(np.log(roots).sum()),
    )


def whiten(moments: Moments) -> Whitening:
    """Whiten along the principal axes, in order of falling variance."""
    white = _whiten_full_rank(moments)
    if white is None:
        # A rotation keeps the coordinates white, however unlike the units are.
        white = whiten_standardised(moments)
        graded = white.mixing[np.argsort(-white.std)]
        turn = np.linalg.svd(graded, full_matrices=False).Vh
        white = replace(
            white, components=turn @ white.components, mixing=white.mixing @ turn.T
        )
    signs = leading_signs(white.mixing)
    return replace(
        white, components=white.components * signs[:, None], mixing=white.mixing * signs
    )
