"""Check what `ScoreMatchingDensity` is given: columns, a domain, a start and rows."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_array

from skscore._core.data.arrays import Array, Floats, to_numpy
from skscore._core.data.blocks import take_rows
from skscore._core.linear.moments import Moments
from skscore._core.parametric.domains import NAMED, Box, Domain, Simplex, Sphere, Torus
from skscore._framework.validation import map_rows, warn

Mask = NDArray[np.bool_]

_REMEDIES = {
    Simplex: " Shares are not negative, and sum to 1: divide by each row's sum.",
    Sphere: " Rows must have a length of 1: divide by each row's length.",
}
# Angles of this root mean square are beyond any that were merely left unwrapped.
_DEGREES = (8 * np.pi, 360)


def given_columns(estimator: Any) -> list[int]:
    """Return the places of the given columns, in the order in which they are listed."""
    given, count = estimator.given, estimator.n_features_in_
    names = list(getattr(estimator, "feature_names_in_", []))
    columns = []
    for column in [] if given is None else np.array(given, object, ndmin=1):
        if isinstance(column, str) and column in names:
            column = names.index(column)
        whole = isinstance(column, Integral) and not isinstance(column, bool)
        if not (whole and -count <= column < count):
            raise ValueError(
                f"given must list columns of X, by name or by a number below {count}; "
                f"got {column!r}."
            )
        columns.append(int(column) % count)
    if len(set(columns)) < len(columns) or len(columns) == count:
        raise ValueError(
            f"given must repeat no column, and leave one to model; got {given!r}."
        )
    return columns


def modelled_columns(estimator: Any) -> Mask:
    """Say which columns are not given."""
    modelled = np.ones(estimator.n_features_in_, dtype=bool)
    modelled[given_columns(estimator)] = False
    return modelled


def _by_name(frame: Any, names: list[str]) -> Any:
    """Return these columns of a data frame, unless its own have no names."""
    if not any(isinstance(name, str) for name in frame.columns):
        return frame
    if missing := [name for name in names if name not in frame.columns]:
        raise ValueError(f"given lacks the columns {missing}.")
    return frame[names]


def given_rows(estimator: Any, given: ArrayLike | None) -> Floats:
    """Return the values to draw for, with the given columns in the order of `X`."""
    columns = given_columns(estimator)
    if (given is None) != (not columns):
        raise ValueError(
            "sample needs values for `given` if the model has given columns, and only "
            f"then. This model has {len(columns)}."
        )
    if given is None:
        return np.empty((1, 0))
    if hasattr(given, "columns") and hasattr(estimator, "feature_names_in_"):
        given = _by_name(given, list(estimator.feature_names_in_[columns]))
    if np.ndim(given) < 2:
        given = np.reshape(given, (-1, 1) if len(columns) == 1 else (1, -1))
    values = check_array(given, dtype=np.float64, input_name="given")
    if values.shape[1] != len(columns):
        raise ValueError(
            f"given has {values.shape[1]} columns, but the model has {len(columns)} "
            "given columns."
        )
    return values[:, np.argsort(columns)]


def checked_domain(domain: Any, modelled: Mask) -> Domain:
    """Return the domain of the modelled columns."""
    if isinstance(domain, str) and domain in NAMED:
        return NAMED[domain]
    if not isinstance(domain, Domain):
        raise ValueError(
            f"domain must be one of {', '.join(map(repr, NAMED))}, or an instance of "
            f"skscore.domains.Domain, such as a Box; got {domain!r}."
        )
    if type(domain) is Box and domain.low.size not in (1, modelled.sum()):
        if domain.low.size != len(modelled):
            raise ValueError(
                f"The domain has bounds for {domain.low.size} columns, but X has "
                f"{len(modelled)}."
            )
        return Box(domain.low[modelled], domain.high[modelled])
    return domain


def starting_params(estimator: Any, moments: Moments) -> Any:
    """Return `init_params`, or those of the default Gaussian."""
    function, params = estimator.log_density, estimator.init_params
    if function is None:
        if not moments.std.all():
            raise ValueError(
                f"Feature {moments.std.argmin()} of X is constant, so the default "
                "Gaussian has no width there. Drop it."
            )
        if params is None:
            return {"mean": moments.mean, "log_std": np.log(moments.std)}
    elif not callable(function):
        raise ValueError(f"log_density must be a function; got {function!r}.")
    return params


def first_row(X: Array, bad: Mask) -> str:
    """Count the `bad` rows, and show the first."""
    row = to_numpy(take_rows(X, np.array([bad.argmax()])))[0]
    shown = np.array2string(row, precision=4, threshold=12, separator=", ")
    return f"{bad.sum()} rows of X, first at row {bad.argmax()}: {shown}"


def check_inside(
    estimator: Any, X: Array, formula: Any, weights: Floats | None
) -> None:
    """Refuse rows that lie outside the domain by more than rounding."""
    if formula.is_real:
        return
    theta = np.zeros(formula.size)
    inside = map_rows(
        estimator, X, lambda block: formula.each("inside", theta, to_numpy(block))
    )
    outside = ~np.asarray(inside) & (True if weights is None else weights > 0)
    if outside.any():
        raise ValueError(
            f"The domain {estimator.domain!r} does not hold {first_row(X, outside)}."
            + _REMEDIES.get(type(formula.domain), "")
        )


def check_radians(formula: Any) -> None:
    """Warn of angles that look like degrees, since any number is an angle."""
    size = np.hypot(formula.mean, formula.std).max()
    if isinstance(formula.domain, Torus) and _DEGREES[0] < size < _DEGREES[1]:
        warn(
            'X looks like degrees, but domain="torus" takes radians: use np.radians(X).'
        )
