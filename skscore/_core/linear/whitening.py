"""From moments to the data's rank and a white basis of its subspace."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from skscore._core.data.arrays import (
    Array,
    Floats,
    as_float,
    inverse_root,
    leading_signs,
    like,
    squared_lengths,
)
from skscore._core.data.rows import Rows
from skscore._core.linear.moments import Moments, moment_sums, reciprocal

# Below this share of the largest eigenvalue, a float64 covariance cannot tell a
# direction from the rounding of data that was once stored in float32.
_EIGENVALUE_FLOOR = 1e-13
# The most that float32 leaves of a direction under the offsets that amplifiers give,
# and how far below all others such a direction lies. Both are of deviations.
_GHOST, _GAP = 5e-4, 1000
# Rounding leaves at least this share of its bound, so a smaller direction is real.
_LEAST_SHARE = 0.1
# So many weights share a sign by chance once in two thousand times.
_MANY = 12
# Deviations within this ratio cost a covariance's eigenvalues few digits.
_LIKE_UNITS = 30


@dataclass(frozen=True)
class Whitening:
    """White coordinates ``z = components @ (x - mean)``, undone by `mixing`."""

    mean: Floats  # (n_features,)
    std: Floats  # (n_features,), 0 for a constant feature
    components: Floats  # (rank, n_features)
    mixing: Floats  # (n_features, rank)
    axes: Floats  # (rank, n_features), orthonormal in standardised coordinates
    stray: float  # the standardised deviation in the directions that were dropped

    @property
    def rank(self) -> int:
        return len(self.components)

    @property
    def variances(self) -> Floats:
        """The variance in x that each white coordinate accounts for."""
        return np.square(self.mixing).sum(axis=0)

    @property
    def principal_axes(self) -> Floats:
        """The columns of `mixing`, made orthonormal."""
        basis, diagonal = _graded_qr(self.mixing)
        return basis * np.sign(diagonal)


def _graded_qr(columns: Floats) -> tuple[Floats, Floats]:
    # Householder steps keep small rows accurate if large ones come first.
    order = np.argsort(-squared_lengths(columns))
    basis, triangle = np.linalg.qr(columns[order])
    return basis[np.argsort(order)], np.diag(triangle)


def log_volume(edges: Floats) -> float:
    """Return the log-volume that these columns span, in however unlike units."""
    sizes = np.sqrt(squared_lengths(edges))
    used = sizes > 0
    if edges.shape[1] == used.sum():
        log_det = np.linalg.slogdet(edges[used] / sizes[used, None]).logabsdet
        return float(log_det + np.log(sizes[used]).sum())
    return float(np.log(np.abs(_graded_qr(edges)[1])).sum())


def affine_map(mean: Floats, filters: Floats, dtype: str) -> Callable[[Array], Array]:
    """Return the kernel ``(block - mean) @ filters.T``, computed in `dtype`."""
    origin, matrix = mean.astype(dtype), np.asarray(filters, dtype=dtype)
    # Under a large offset, float32 cannot hold the mean to enough digits.
    rest = filters @ (mean - origin)
    matters = bool(np.any(np.abs(rest) > 1e-6))

    def kernel(block: Array) -> Array:
        block = as_float(block, dtype)
        responses = (block - like(origin, block)) @ like(matrix, block).T
        if matters:
            responses -= like(rest, block)
        return responses

    return kernel


def rewhiten(rows: Rows, least: float = 0) -> tuple[Rows, Floats]:
    """Return the rows centred and white under their weights, and the matrix used.

    Given a `least` variance, it has no row for a direction that falls short.
    """
    mean, second = rows.mean(partial(moment_sums, origin=np.zeros(1)))
    covariance = second - np.outer(mean, mean)
    root = inverse_root(covariance)
    if least and np.linalg.eigvalsh(covariance)[0] <= least:
        values, vectors = np.linalg.eigh(covariance)
        root = vectors.T[values > least] / np.sqrt(values[values > least, None])
    rows = rows.then(affine_map(mean, root, rows.dtype))
    return replace(rows, n_prepared=len(root)), root


def _floor(values: Floats) -> float:
    return float(max(_EIGENVALUE_FLOOR, len(values) * 2.0**-52) * values.max())


def _is_sum(weights: Floats, *, alike: bool = True) -> Array:
    """Say which rows of weights add up features.

    That takes three weights if they are `alike`, and otherwise many of one sign.
    """
    weights = weights * leading_signs(weights.T)[:, None]
    weights /= weights.max(axis=1, keepdims=True)
    used = np.abs(weights) > 1 / _GAP
    fits = weights > (1 - 1 / _GAP**0.5 if alike else 0)
    return np.all(fits | ~used, axis=1) & (used.sum(axis=1) >= (3 if alike else _MANY))


def _ghosts(moments: Moments, values: Floats, axes: Floats) -> Array:
    """Say which directions are the rounding of float32 data, since rescaled."""
    ghosts = (values < _GHOST**2) & (not moments.whole)
    if ghosts.any():
        weights = axes[ghosts] * reciprocal(moments.std)
        stored = np.square(weights) @ (2.0**-23 * moments.mean) ** 2
        plain = (values[ghosts] < stored) & (values[ghosts] > _LEAST_SHARE**2 * stored)
        # An average reference was rounded under an offset that it then removed.
        ghosts[ghosts] = plain | _is_sum(weights) | _is_sum(axes[ghosts], alike=False)
    others = values[~ghosts].min(initial=np.inf)
    return ghosts & (_GAP**2 * values[ghosts].max(initial=0) < others)


def whiten_standardised(moments: Moments) -> Whitening:
    """Whiten along the eigenvectors of the correlation, which has no units."""
    std = moments.std
    inverse = reciprocal(std)
    if moments.is_factor:
        factor = moments.spread * inverse
        values = squared_lengths(factor)
        axes = factor * reciprocal(np.sqrt(values))[:, None]
    else:
        values, vectors = np.linalg.eigh(moments.spread * inverse * inverse[:, None])
        axes = vectors.T
    kept = values > np.maximum(_floor(values), axes**2 @ moments.rounding_noise)
    kept[kept] = ~_ghosts(moments, values[kept], axes[kept])
    stray = float(np.abs(values[~kept]).sum() ** 0.5)
    roots, axes = np.sqrt(values[kept]), axes[kept]
    components, mixing = axes * inverse / roots[:, None], (axes * std).T * roots
    return Whitening(moments.mean, std, components, mixing, axes, stray)


def _whiten_full_rank(moments: Moments) -> Whitening | None:
    """Whiten with one decomposition, if the covariance is plainly of full rank."""
    std = moments.std
    values, vectors = np.linalg.eigh(moments.spread)
    noise = np.max(moments.rounding_noise * std**2)
    ratio = (std.max() / std.min()) ** 2
    gapped = np.any(ratio * values[1:] > _GAP**2 * values[:-1])
    if gapped or values[0] <= max(noise, _floor(values) * ratio**2):
        return None
    roots, vectors = np.sqrt(values[::-1]), vectors[:, ::-1]
    components, mixing = (vectors / roots).T, vectors * roots
    return Whitening(moments.mean, std, components, mixing, np.eye(len(std)), 0.0)


def whiten(moments: Moments) -> Whitening:
    """Whiten along the principal axes, in order of falling variance."""
    std = moments.std
    alike = std.max() < _LIKE_UNITS * std.min()
    white = _whiten_full_rank(moments) if alike and not moments.is_factor else None
    if white is None:
        # A rotation keeps the coordinates white, however unlike the units are.
        white = whiten_standardised(moments)
        if alike:
            turn = np.linalg.eigh(white.mixing.T @ white.mixing).eigenvectors.T[::-1]
        else:
            turn = np.linalg.svd(white.mixing[np.argsort(-std)], full_matrices=False).Vh
        white = replace(
            white, components=turn @ white.components, mixing=white.mixing @ turn.T
        )
    signs = leading_signs(white.mixing)
    return replace(
        white, components=white.components * signs[:, None], mixing=white.mixing * signs
    )


def realign(white: Whitening, sound: Whitening, count: int) -> Whitening:
    """Make the first `count` coordinates span the principal axes of the `sound` rows.

    They stay centred and white on all rows. The others have unit variance there, but
    it is on the sound rows that they are centred, and uncorrelated with the first.
    """
    axes = white.components @ sound.mixing[:, : white.rank]
    basis = np.linalg.qr(axes, mode="complete").Q
    filters = np.linalg.inv(np.hstack([axes, basis[:, sound.rank :]]))[:count]
    turn = np.vstack([np.linalg.qr(filters.T).Q.T, basis.T[count:]])
    components, mixing = turn @ white.components, white.mixing @ np.linalg.inv(turn)
    shift = mixing[:, count:] @ (components[count:] @ (sound.mean - white.mean))
    return replace(white, mean=white.mean + shift, components=components, mixing=mixing)
