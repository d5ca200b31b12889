"""Checks of data and parameters, with scikit-learn's own errors where it has one."""

import warnings
from collections.abc import Callable, Collection
from functools import partial
from inspect import currentframe
from itertools import takewhile
from numbers import Integral, Real
from traceback import walk_stack
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.utils import (
    assert_all_finite,
    check_array,
    check_random_state,
    check_scalar,
)
from sklearn.utils.validation import check_is_fitted, validate_data

from skscore._core.data.arrays import (
    Array,
    Floats,
    as_float,
    is_dask,
    is_remote,
    namespace,
    to_numpy,
    unmasked,
)
from skscore._core.data.blocks import map_blocks, sum_blocks
from skscore._core.data.chunks import sized, whole_rows
from skscore._core.linear.moments import Moments, compute_moments

RandomState = int | np.random.RandomState | np.random.Generator | None
# As many float64 values take 16 GiB.
_MAX_SAMPLED_VALUES = 2**31


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the first line outside this package and scikit-learn."""
    callers = (
        frame.f_globals.get("__name__", "") for frame, _ in walk_stack(currentframe())
    )
    inside = takewhile(
        lambda name: name.split(".")[0] in ("skscore", "sklearn"), callers
    )
    warnings.warn(message, category, stacklevel=len(list(inside)) + 1)


def _is_plain(X: Any, min_samples: int = 1) -> bool:
    """Say whether `X` can skip scikit-learn's checks, which outlast a small job."""
    return (
        type(X) is np.ndarray
        and X.ndim == 2
        and X.dtype.kind == "f"
        and len(X) >= min_samples
    )


def check_data(
    estimator: BaseEstimator,
    X: Array,
    *,
    reset: bool,
    min_samples: int = 1,
    lazy: bool = False,
) -> Array:
    """Check the shape and type of `X` without copying or reading it.

    The first pass over the blocks casts them and looks for NaN, at little cost. Unless
    `lazy`, a Dask array's rows are counted if their number is unknown.
    """
    if _is_plain(X, min_samples) and not hasattr(estimator, "feature_names_in_"):
        if reset and X.shape[1] > 0:
            estimator.n_features_in_ = X.shape[1]
        if X.shape[1] == getattr(estimator, "n_features_in_", None):
            return X
    validate = partial(
        validate_data, estimator, reset=reset, ensure_min_samples=min_samples
    )
    if is_dask(X) and X.ndim == 2 and not lazy:
        X = sized(X)
    return _checked(validate, estimator, X)


def _checked(
    validate: Callable[..., Array], estimator: BaseEstimator, X: Array
) -> Array:
    if is_remote(X):
        X = whole_rows(X) if is_dask(X) and X.ndim == 2 else X
        # A stand-in gets scikit-learn's errors without computing anything.
        shape = np.nan_to_num(X.shape, nan=2).astype(int)
        validate(np.zeros((*np.minimum(shape[:1], 2), *shape[1:]), X.dtype))
        return X
    if hasattr(X, "requires_grad"):  # PyTorch
        X = X.detach()
        if "bfloat16" in str(X.dtype) and not get_config()["array_api_dispatch"]:
            raise ValueError(
                "NumPy has no bfloat16. Set array_api_dispatch=True, so that the rank "
                "allows for its rounding."
            )
    X = validate(unmasked(X), ensure_all_finite=False)
    if isinstance(X, np.ndarray) and X.dtype.kind not in "biuf":
        X = check_array(X, dtype=np.float64, estimator=estimator, input_name="X")
    return X


def finite(name: str, block: Array) -> Array:
    """Return `block` as floats, or raise in `name` if it is not finite."""
    block = as_float(block)
    xp = namespace(block)
    if not xp.all(xp.isfinite(block)):
        assert_all_finite(to_numpy(block), estimator_name=name, input_name="X")
    return block


def check_finite(estimator: BaseEstimator, X: Array) -> None:
    """Raise if `X` holds NaN or infinity."""
    name = type(estimator).__name__
    sum_blocks(lambda block: [np.array(finite(name, block).shape[0])], X)


def map_rows(
    estimator: BaseEstimator, X: Array, kernel: Callable[[Array], Array], width: int = 0
) -> Array:
    """Apply `kernel` to the finite blocks of `X`."""
    name = type(estimator).__name__
    return map_blocks(lambda block: kernel(finite(name, block)), X, width)


def check_new_data(estimator: BaseEstimator, X: ArrayLike, lazy: bool = True) -> Array:
    """Check that `estimator` is fitted, and that `X` is like its training data."""
    check_is_fitted(estimator)
    return check_data(estimator, X, reset=False, lazy=lazy)


def check_outputs(estimator: BaseEstimator, X: Array, width: int) -> Array:
    """Check the input of `inverse_transform`."""
    if not _is_plain(X):
        validate = partial(check_array, estimator=estimator, input_name="X")
        X = _checked(validate, estimator, X)
    if X.shape[1] != width:
        raise ValueError(
            f"X has {X.shape[1]} columns, but {type(estimator).__name__}.transform "
            f"returns {width}."
        )
    return X


def check_weights(sample_weight: ArrayLike | None, n_samples: int) -> Floats | None:
    """Return one finite, non-negative weight a row, or None."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_samples, sample_weight)
    weight = check_array(
        to_numpy(sample_weight),
        ensure_2d=False,
        dtype=np.float64,
        ensure_non_negative=True,
        input_name="sample_weight",
    )
    if weight.shape != (n_samples,):
        raise ValueError(
            f"sample_weight has shape {weight.shape}, but X has {n_samples} rows."
        )
    if not weight.any():
        raise ValueError("Sample weights must contain at least one non-zero number.")
    return weight


def checked_moments(
    estimator: BaseEstimator,
    X: Array,
    sample_weight: ArrayLike | None = None,
    *,
    square: bool = False,
) -> Moments:
    """Return the moments of `X`, or raise with the reason that it has none."""
    moments = compute_moments(
        X, check_weights(sample_weight, X.shape[0]), square=square
    )
    with np.errstate(over="ignore", invalid="ignore"):
        usable = np.isfinite(moments.variance.sum())
    if not usable:
        check_finite(estimator, X)
        raise ValueError("X has values too large to square in float64; rescale it.")
    return moments


def check_variance(rank: int) -> None:
    """Refuse data that spans no direction."""
    if rank == 0:
        raise ValueError("X has no variance: its rows are identical, up to rounding.")


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    """Refuse a parameter that is not one of `choices`."""
    if not (isinstance(value, str | bool | np.bool_) and value in choices):
        allowed = ", ".join(map(repr, choices))
        raise ValueError(f"{name} must be one of {allowed}; got {value!r}.")


def check_number(
    name: str, value: Any, kind: Any, low: float, high: float = np.inf
) -> None:
    """Refuse a parameter that is not a finite `kind` from `low` to `high`."""
    try:
        check_scalar(value, name, kind, min_val=low, max_val=high)
    except TypeError as error:  # estimators raise ValueError for any bad parameter
        raise ValueError(error) from None
    if not value < np.inf:
        raise ValueError(f"{name} must be finite; got {value!r}.")


def check_n_samples(n_samples: int, width: int) -> None:
    """Refuse a number of draws, of `width` values each, that memory cannot hold."""
    check_number("n_samples", n_samples, Integral, 1, _MAX_SAMPLED_VALUES // width)


def make_generator(random_state: RandomState) -> np.random.Generator:
    """Return a generator for any kind of seed that scikit-learn or NumPy takes."""
    if isinstance(random_state, Integral | np.random.Generator):
        return np.random.default_rng(random_state)
    return np.random.default_rng(check_random_state(random_state).randint(2**31 - 1))
