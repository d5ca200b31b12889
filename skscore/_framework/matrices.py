"""Checks of the features × features matrices that users give to the Gaussian."""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils import assert_all_finite, check_array

from skscore._core.data.arrays import Floats, float_type, to_numpy
from skscore._core.gaussian.square import exceeds
from skscore._core.linear.moments import Moments, check_square, reciprocal
from skscore._framework.validation import check_data, check_number

# No gradient reaches this penalty, and unlike infinity it can multiply a zero.
_FORBIDDING = 1e30
# Printing correlations to two decimals can put them this far from any valid ones.
_PRINTING = 0.02
# An eigenvalue may be this far below zero through float64's rounding alone.
_ROUNDING = 1e-10


def check_penalty(estimator: Any, X: ArrayLike) -> float | Floats:
    """Return `alpha` as a number, or as a matrix with a diagonal of zeros."""
    alpha, size = estimator.alpha, estimator.n_features_in_
    if np.ndim(alpha) == 0:
        check_number("alpha", alpha, Real, 0)
        return min(float(alpha), _FORBIDDING)
    if np.shape(alpha) != (size, size):
        raise ValueError(
            f"alpha must be a number or a {size} x {size} matrix, as X has {size} "
            f"features; got shape {np.shape(alpha)}."
        )
    names, labels = (list(getattr(own, "columns", [])) for own in (X, alpha))
    if names and labels not in (names, [], list(range(size))):
        raise ValueError("alpha must have the columns of X, in the same order.")
    if sparse.issparse(alpha):
        raise ValueError("alpha must be dense: a zero in it forces an edge.")
    matrix = check_array(to_numpy(alpha), dtype=np.float64, ensure_all_finite=False)
    matrix = np.minimum(matrix, _FORBIDDING, order="C")
    np.fill_diagonal(matrix, 0)
    if not (matrix >= 0).all():
        raise ValueError("alpha must hold no negative penalty and no NaN.")
    if not np.allclose(matrix, matrix.T, atol=0):
        raise ValueError("alpha must be symmetric: an edge has one penalty.")
    return np.maximum(matrix, matrix.T)


def _nearest_valid(correlation: Floats) -> Floats:
    """Undo what rounding did to a correlation matrix, or refuse it."""
    valid = (correlation + correlation.T) / 2
    if np.abs(valid - correlation).max() > _PRINTING / 2:
        raise ValueError('With covariance="precomputed", X must be symmetric.')
    if exceeds(valid, -_ROUNDING):
        return valid
    values, vectors = np.linalg.eigh(valid)
    root = vectors * np.sqrt(np.maximum(values, 0))
    root *= (valid.diagonal() * reciprocal(np.linalg.norm(root, axis=1)))[:, None]
    valid = root @ root.T
    if np.abs(valid - correlation).max() > _PRINTING:
        raise ValueError(
            'With covariance="precomputed", X must be positive semi-definite, but '
            f"its correlations have an eigenvalue of {values[0]:.2g}. Those taken "
            "pair by pair, around missing values, often do: impute the data first."
        )
    return valid


def given_moments(estimator: Any, X: ArrayLike) -> Moments:
    """Return the moments of endless centred rows whose covariance is `X`."""
    checked = check_data(estimator, X, reset=True)
    size = estimator.n_features_in_
    if checked.shape[0] != size:
        raise ValueError(
            'With covariance="precomputed", X must be a square covariance matrix; '
            f"got shape {checked.shape}."
        )
    check_square(size)
    covariance = np.asarray(to_numpy(checked), dtype=np.float64)
    assert_all_finite(covariance, input_name="X")
    variances = covariance.diagonal()
    if variances.min() < 0 or covariance[variances == 0].any():
        raise ValueError(
            'With covariance="precomputed", X must have variances on its diagonal, '
            "but one is negative, or is zero beside covariances that are not."
        )
    std = np.sqrt(variances)
    covariance = _nearest_valid(covariance * np.outer(*[reciprocal(std)] * 2))
    covariance *= np.outer(std, std)
    eps = float(np.finfo(float_type(checked)).eps)
    return Moments(np.inf, np.zeros(size), covariance, eps, eps, std, whole=False)
