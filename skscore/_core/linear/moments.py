"""Weighted means and covariances, in one pass, that merge exactly."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from skscore._core.data.arrays import (
    Array,
    Floats,
    as_float,
    column_sums,
    like,
    namespace,
    to_numpy,
)
from skscore._core.data.blocks import sum_blocks, take_rows
from skscore._core.data.rows import Rows

# A float64 matrix of this side takes 2 GiB.
MAX_SIDE = 16384


def check_square(n_features: int, limit: int = MAX_SIDE) -> None:
    """Refuse a features × features matrix that is too large to hold."""
    if n_features > limit:
        raise ValueError(
            f"This needs a {n_features} x {n_features} matrix, and the limit is "
            f"{limit} features. Samples belong in rows: if X holds channels in "
            "rows, transpose it and pass X.T."
        )


def reciprocal(std: Floats) -> Floats:
    """Return ``1 / std``, with 0 for constant features."""
    return np.divide(1.0, std, out=np.zeros_like(std), where=std > 0)


@dataclass(frozen=True)
class Moments:
    """The first two moments of some rows.

    With fewer rows than features, `spread` is a short factor F of the
    covariance FᵀF, from `principal`. Otherwise it is the square covariance itself.
    """

    weight: float
    mean: Floats
    spread: Floats
    eps: float  # relative rounding error of the data's dtype
    past_eps: float  # the same, of the coarsest type that the values seem to come from
    typical: Floats  # each feature's range over a few ordinary rows
    whole: bool  # whether those hold whole numbers only
    worth: float = 1.0  # how many unweighted rows would give as precise a mean

    @property
    def n_samples(self) -> float:
        """How many rows there were: weights count repeats, unless they are shares."""
        return max(self.weight, self.worth)

    @property
    def is_factor(self) -> bool:
        return self.spread.shape[0] < self.spread.shape[1]

    @property
    def dtype(self) -> str:
        """The type of the rows, as far as results follow it."""
        return "float32" if self.eps == np.finfo(np.float32).eps else "float64"

    @property
    def covariance(self) -> Floats:
        if not self.is_factor:
            return self.spread
        check_square(len(self.mean))
        return self.spread.T @ self.spread

    @cached_property
    def variance(self) -> Floats:
        if self.is_factor:
            return np.square(self.spread).sum(axis=0)
        return np.maximum(np.diag(self.spread), 0)

    @cached_property
    def std(self) -> Floats:
        """Deviation of each feature; 0 where it varies by rounding alone."""
        std = np.sqrt(self.variance)
        return np.where(std > self.eps * np.abs(self.mean), std, 0.0)

    @property
    def n_varying(self) -> int:
        return int(np.count_nonzero(self.std))

    @cached_property
    def correlation(self) -> Floats:
        """The correlation of the features that vary."""
        varies, covariance = self.std > 0, self.covariance
        if not varies.all():
            covariance = covariance[np.ix_(varies, varies)]
        correlation = covariance / self.std[varies]
        correlation /= self.std[varies, None]
        return correlation

    def principal(self) -> "Moments":
        """Turn a factor's rows into principal components, which show no row of data."""
        if not self.is_factor or not np.isfinite(self.variance.sum()):
            return self
        factor = self.spread * reciprocal(self.std)
        turn = np.linalg.eigh(factor @ factor.T).eigenvectors
        return replace(self, spread=turn.T @ self.spread)

    @cached_property
    def rounding_noise(self) -> Floats:
        """Bound the variance that rounding adds to each standardised feature."""
        std = np.where(self.std > 0, self.std, np.inf)
        # Earlier arithmetic, such as removing a row's mean, may have rounded at a
        # magnitude that no longer shows, and by the same error in every feature.
        # A few extreme rows raise the deviation, but not that magnitude.
        ordinary = np.where(self.typical > 0, np.minimum(3 * self.typical / std, 1), 1)
        hidden = max(min(100 * len(std) ** 0.5 * self.past_eps, 2e-3), self.eps)
        stored = self.eps * np.abs(self.mean) / std
        return np.maximum(stored, hidden * np.maximum(ordinary, 0.02)) ** 2


def moment_sums(block: Array, weight: Array = None, *, origin: Floats) -> list[Array]:
    """Sum the rows less `origin`, and their outer products, in float64."""
    # Non-finite data shows in the result, where the caller names the cause.
    with np.errstate(invalid="ignore", over="ignore"):
        block = as_float(block, "float64")
        if origin.any():
            block = block - like(origin, block)
        if weight is None:
            return [column_sums(block), block.T @ block]
        root = namespace(block).sqrt(like(weight, block))
        block = block * root[:, None]
        sums = root @ block
        if not namespace(block).all(root > 0):
            block = block[root > 0]
        return [sums, block.T @ block]


def _fetch(X: Array, indices: Array) -> Floats:
    return to_numpy(take_rows(X, indices)).astype(np.float64)


def _few_rows(X: Array, weight: Floats | None) -> Floats:
    """Return up to nine rows that count, with each column sorted."""
    if weight is None:
        indices = np.arange(0, X.shape[0], -(-X.shape[0] // 9))
    else:
        counted = np.flatnonzero(weight)
        indices = counted[:: -(-len(counted) // 9)]
    return np.sort(_fetch(X, indices), axis=0)


def _origin(few: Floats) -> Floats:
    """Return a typical row to sum around, or zeros if the data is near them.

    This avoids cancellation under a large offset, and since the values come from
    the data, a constant feature sums to exactly zero.
    """
    middle, quarter = few[len(few) // 2], len(few) // 8
    near_zero = np.abs(middle) <= 3 * (few[-1 - quarter] - few[quarter])
    return np.zeros_like(middle) if near_zero.all() else middle


def compute_moments(
    X: Array, weight: Floats | None = None, *, square: bool = False
) -> Moments:
    """Return the moments of the rows of `X`, in float64; as no factor if `square`."""
    n_samples, n_features = X.shape
    check_square(n_features if square else min(n_samples, n_features))
    rows = Rows(X, "float64", weights=weight)
    total, worth = float(rows.total), float(rows.worth)
    xp = namespace(X)
    is_float = xp.isdtype(X.dtype, "real floating")
    eps = max(float(xp.finfo(X.dtype).eps) if is_float else 0.0, 2.0**-52)

    with np.errstate(invalid="ignore", over="ignore"):
        few = _few_rows(X, weight)
        origin = _origin(few)
        whole = not np.any(few % 1)
        widened = not whole and np.array_equal(few, few.astype(np.float32))
        past_eps = max(eps, 2.0**-23) if widened else eps
        if n_samples < n_features and not square:
            share = np.full(n_samples, 1 / total) if weight is None else weight / total
            shifted = _fetch(X, np.arange(n_samples)) - origin
            shift = share @ shifted
            spread = np.sqrt(share)[:, None] * (shifted - shift)
        else:
            weights = () if weight is None else (weight,)
            first, spread = sum_blocks(partial(moment_sums, origin=origin), X, *weights)
            shift = first / total
            spread /= total
            spread -= np.outer(shift, shift)
        typical = few[-1] - few[0]
        return Moments(
            total, origin + shift, spread, eps, past_eps, typical, whole, worth
        ).principal()


def merge_moments(a: Moments, b: Moments) -> Moments:
    """Return the moments of two sets of rows together."""
    weight = a.weight + b.weight
    p, q = a.weight / weight, b.weight / weight
    gap = b.mean - a.mean
    if len(a.spread) + len(b.spread) + 1 < len(gap):
        parts = [np.sqrt(p) * a.spread, np.sqrt(q) * b.spread, np.sqrt(p * q) * gap]
        spread = np.vstack(parts)
    else:
        spread = p * a.covariance + q * b.covariance + p * q * np.outer(gap, gap)
    return Moments(
        weight,
        a.mean + q * gap,
        spread,
        max(a.eps, b.eps),
        max(a.past_eps, b.past_eps),
        np.maximum(a.typical, b.typical),
        a.whole and b.whole,
        1 / (p**2 / a.worth + q**2 / b.worth),
    ).principal()
