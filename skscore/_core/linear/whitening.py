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
)
from skscore._core.data.rows import Rows
from skscore._core.linear.moments import Moments, moment_sums

# Below this share of the largest eigenvalue, a float64 covariance cannot tell a
# direction from the rounding of data that was once stored in float32.
_EIGENVALUE_FLOOR = 1e-13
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

    @property
    def rank(self) -> int:
        return len(self.components)

    @property
    def variances(self) -> Floats:
        """The variance in x that each white coordinate accounts for."""
        return np.square(self.mixing).sum(axis=0)

    def _graded_qr(self) -> tuple[Floats, Floats]:
        # Householder steps keep small rows accurate if large ones come first.
        order = np.argsort(-self.std)
        basis, triangle = np.linalg.qr(self.mixing[order])
        return basis[np.argsort(order)], np.diag(triangle)

    @property
    def principal_axes(self) -> Floats:
        """The columns of `mixing`, made orthonormal."""
        basis, diagonal = self._graded_qr()
        return basis * np.sign(diagonal)

    @property
    def log_volume(self) -> float:
        """The log-volume, in the units of x, of a unit cube in white coordinates."""
        varies = self.std > 0
        if self.rank == varies.sum():
            standardised = self.mixing[varies] / self.std[varies, None]
            log_det = np.linalg.slogdet(standardised).logabsdet
            return float(log_det + np.log(self.std[varies]).sum())
        return float(np.log(np.abs(self._graded_qr()[1])).sum())


def reciprocal(std: Floats) -> Floats:
    """Return ``1 / std``, with 0 for constant features."""
    return np.divide(1.0, std, out=np.zeros_like(std), where=std > 0)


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


def rewhiten(rows: Rows) -> tuple[Rows, Floats]:
    """Return the rows centred and white under their weights, and the matrix used."""
    mean, second = rows.mean(partial(moment_sums, origin=np.zeros(1)))
    root = inverse_root(second - np.outer(mean, mean))
    return rows.then(affine_map(mean, root, rows.dtype)), root


def _floor(values: Floats) -> float:
    return float(max(_EIGENVALUE_FLOOR, len(values) * 2.0**-52) * values[-1])


def whiten_standardised(moments: Moments) -> Whitening:
    """Whiten along the eigenvectors of the correlation, which has no units."""
    std = moments.std
    inverse = reciprocal(std)
    if moments.is_factor:
        factor = moments.spread * inverse
        values, vectors = np.linalg.eigh(factor @ factor.T)
        axes = vectors.T @ factor
        axes *= reciprocal(np.linalg.norm(axes, axis=1))[:, None]
    else:
        values, vectors = np.linalg.eigh(moments.spread * inverse * inverse[:, None])
        axes = vectors.T
    kept = values > np.maximum(_floor(values), axes**2 @ moments.rounding_noise)
    roots, axes = np.sqrt(values[kept]), axes[kept]
    components, mixing = axes * inverse / roots[:, None], (axes * std).T * roots
    return Whitening(moments.mean, std, components, mixing, axes)


def _whiten_full_rank(moments: Moments) -> Whitening | None:
    """Whiten with one decomposition, if the covariance is plainly of full rank."""
    std = moments.std
    values, vectors = np.linalg.eigh(moments.spread)
    noise = np.max(moments.rounding_noise * std**2)
    if values[0] <= max(noise, _floor(values) * (std.max() / std.min()) ** 4):
        return None
    roots, vectors = np.sqrt(values[::-1]), vectors[:, ::-1]
    components, mixing = (vectors / roots).T, vectors * roots
    return Whitening(moments.mean, std, components, mixing, np.eye(len(std)))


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
