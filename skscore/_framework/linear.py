"""What the estimators that apply a matrix share.

Their `_linear_map()` returns the mean, the filters, and the matrix that undoes them.
"""

from dataclasses import fields
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import OneToOneFeatureMixin
from sklearn.utils.validation import check_is_fitted

from skscore._core.data.arrays import Array, Floats, float_type, like, to_numpy
from skscore._core.linear.moments import MAX_SIDE, Moments, merge_moments
from skscore._core.linear.whitening import affine_map
from skscore._framework.validation import (
    check_data,
    check_new_data,
    check_number,
    check_outputs,
    checked_moments,
    map_rows,
    warn,
)


def transform(estimator: Any, X: ArrayLike) -> Array:
    """Centre `X` and apply the filters."""
    X = check_new_data(estimator, X)
    mean, filters, _ = estimator._linear_map()
    kernel = affine_map(mean, filters, float_type(X))
    return map_rows(estimator, X, kernel, len(filters))


def inverse_transform(estimator: Any, X: ArrayLike) -> Array:
    """Apply the mixing matrix, and add the mean."""
    check_is_fitted(estimator)
    mean, filters, mixing = estimator._linear_map()

    def kernel(block: Array) -> Array:
        restored = block @ like(mixing, block).T
        restored += like(mean, block)
        return restored

    X = check_outputs(estimator, X, len(filters))
    return map_rows(estimator, X, kernel, len(mean))


def feature_names_out(
    estimator: Any, input_features: ArrayLike | None, *, kept: bool
) -> NDArray[np.object_]:
    """Return the input's names if they are `kept`, or else numbered ones."""
    # This checks the fit and the given names, whichever are returned.
    names = OneToOneFeatureMixin.get_feature_names_out(estimator, input_features)
    if kept:
        return names
    prefix, count = type(estimator).__name__.lower(), len(estimator._linear_map()[1])
    return np.array([f"{prefix}{index}" for index in range(count)], dtype=object)


def keep_moments(estimator: Any, moments: Moments) -> None:
    """Store moments as plain arrays and numbers, which any later release can load."""
    estimator._moments = {f.name: getattr(moments, f.name) for f in fields(moments)}


def update_moments(
    estimator: Any,
    X: ArrayLike,
    sample_weight: ArrayLike | None,
    *,
    stream: bool,
    square: bool = False,
) -> tuple[Array, Moments]:
    """Check `X` and store its moments, with those seen before if `stream`."""
    resume = stream and hasattr(estimator, "_moments")
    X = check_data(estimator, X, reset=not resume, min_samples=1 if stream else 2)
    if resume and sample_weight is not None and not to_numpy(sample_weight).any():
        return X, Moments(**estimator._moments)
    moments = checked_moments(estimator, X, sample_weight, square=square)
    if resume:
        moments = merge_moments(Moments(**estimator._moments), moments)
    keep_moments(estimator, moments)
    return X, moments


def limit_to_rank(n_components: int, rank: int) -> int:
    """Return as many components as the data has directions for."""
    if n_components > rank:
        warn(
            f"n_components={n_components} is above the rank of X, so {rank} "
            "components are fitted."
        )
    return min(n_components, rank)


def check_count_or_share(n_components: Any) -> None:
    """Refuse an `n_components` that is not None, a count or a share."""
    if isinstance(n_components, Integral):
        check_number("n_components", n_components, Integral, 1, MAX_SIDE)
    elif n_components is not None and not (
        isinstance(n_components, Real) and 0 < float(n_components) < 1
    ):
        raise ValueError(
            "n_components must be None, an integer, or a share of the variance "
            f"between 0 and 1; got {n_components!r}."
        )


def count_components(n_components: float | None, variances: Floats) -> int:
    """Return how many principal components are asked for, whatever the rank."""
    if n_components is None:
        return len(variances)
    if n_components >= 1:
        return int(n_components)
    short = np.cumsum(variances) < n_components * variances.sum()
    return min(int(short.sum()) + 1, len(variances))
