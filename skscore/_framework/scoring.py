"""What every model reports of new data: log-density, its gradient, and the score."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from skscore._core.data.arrays import (
    Array,
    Floats,
    as_float,
    like,
    namespace,
)
from skscore._core.data.blocks import sum_blocks
from skscore._framework.devices import hosted
from skscore._framework.validation import (
    check_new_data,
    check_weights,
    finite,
    map_rows,
)


class Kernels(Protocol):
    """A fitted model's functions of a block of rows, which `_kernels` returns."""

    @property
    def width(self) -> int:
        """The number of columns that the kernels work on."""

    def log_density(self, block: Array) -> Array:
        """Return log q."""

    def gradient(self, block: Array) -> Array:
        """Return ψ."""

    def losses(self, block: Array) -> Array:
        """Return the terms of J, in the coordinates ``x / units``."""

    def gains(self, block: Array) -> Array:
        """Return the terms of J for a standard normal, less those."""


def score_samples(estimator: Any, X: ArrayLike) -> Array:
    """Return the log-density of each row."""
    X = check_new_data(estimator, X)
    kernels: Kernels = estimator._kernels(X, estimator._std)
    return map_rows(estimator, X, kernels.log_density, kernels.width)


def grad_log_density(estimator: Any, X: ArrayLike) -> Array:
    """Return ψ at each row."""
    X = check_new_data(estimator, X)
    kernels: Kernels = estimator._kernels(X, estimator._std)
    return map_rows(estimator, X, kernels.gradient, kernels.width)


def score(estimator: Any, X: ArrayLike, sample_weight: ArrayLike | None) -> float:
    """Return J(standard normal) − J(model), on standardised features."""
    X = check_new_data(estimator, X, lazy=False)
    kernels: Kernels = estimator._kernels(X, estimator._std)
    weight = check_weights(sample_weight, X.shape[0])
    return _average(estimator, X, kernels.gains, kernels.width, weight)


@hosted
def score_matching_loss(estimator: Any, X: ArrayLike) -> float:
    """Return J in the coordinates of `X`."""
    X = check_new_data(estimator, X, lazy=False)
    kernels: Kernels = estimator._kernels(X, np.ones(X.shape[1]))

    def losses(block: Array) -> Array:
        # In the data's own units, J can pass the range of float32.
        return kernels.losses(as_float(block, "float64"))

    return _average(estimator, X, losses, kernels.width)


def _average(
    estimator: Any,
    X: Array,
    function: Callable[[Array], Array],
    width: int,
    weight: Floats | None = None,
) -> float:
    name = type(estimator).__name__

    def kernel(block: Array, *weight: Array) -> list[Array]:
        values = as_float(function(finite(name, block)), "float64")
        if weight:
            return [values @ like(weight[0], values)]
        return [namespace(values).sum(values)]

    weights = () if weight is None else (weight,)
    (total,) = sum_blocks(kernel, X, *weights, width=width)
    return float(total / (X.shape[0] if weight is None else weight.sum()))
