"""What every model reports of new data: log-density, its gradient, and the score."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from skscore._core.arrays import Array, Floats, as_float, like, namespace
from skscore._core.blocks import sum_blocks
from skscore._devices import hosted
from skscore._validation import check_new_data, check_weights, finite, map_rows

# Maps a block of rows to a result for each.
Kernel = Callable[[Array], Array]


class ScoreMixin:
    """Runs a model's kernels over the rows of checked data."""

    _std: Floats  # of each training feature; 0 for a constant one

    @abstractmethod
    def _log_density_kernel(self) -> Kernel:
        """Return the kernel for the log-density."""

    @abstractmethod
    def _gradient_kernel(self) -> Kernel:
        """Return the kernel for ψ."""

    @abstractmethod
    def _loss_kernel(self, units: Floats) -> Kernel:
        """Return the kernel for the terms of J, in the coordinates ``x / units``."""

    @abstractmethod
    def _standardise(self, block: Array) -> Array:
        """Return the standardised rows, in an orthonormal basis of their subspace."""

    @property
    def _width(self) -> int:
        """The number of columns that the kernels work on."""
        return len(self._std)

    @hosted
    def score_samples(self, X: ArrayLike) -> Array:
        """Return the log-density of each row; low means unusual.

        It is normalised in the units of `X`, except for `OvercompleteICA` and
        `ScoreMatchingDensity`, whose values lack one constant.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The data.

        Returns
        -------
        ndarray of shape (n_samples,)
            The log-densities.
        """
        X = check_new_data(self, X)
        return map_rows(self, X, self._log_density_kernel(), self._width)

    @hosted
    def grad_log_density(self, X: ArrayLike) -> Array:
        """Return the gradient of `score_samples`, the paper's score function ψ.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The data.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            The gradient at each row.
        """
        X = check_new_data(self, X)
        return map_rows(self, X, self._gradient_kernel(), self._width)

    @hosted
    def score(
        self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return how much better than independent Gaussians the model fits `X`.

        This is J(standard normal) − J(model), where J is the score-matching
        loss on features standardised as in training. It has no unit.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The data, best held out from the fit.
        y : ignored
            Present for pipelines.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts.

        Returns
        -------
        float
            The score; higher is better.
        """
        X = check_new_data(self, X)
        losses = self._loss_kernel(self._std)

        def gains(block: Array) -> Array:
            normal = self._standardise(block)
            baseline = 0.5 * namespace(normal).vecdot(normal, normal) - normal.shape[1]
            return baseline - losses(block)

        return self._average(gains, X, check_weights(sample_weight, X.shape[0]))

    @hosted
    def _loss(self, X: ArrayLike) -> float:
        """Return J in the coordinates of `X`."""
        X = check_new_data(self, X)
        losses = self._loss_kernel(np.ones(X.shape[1]))
        # In the data's own units, J can pass the range of float32.
        return self._average(lambda block: losses(as_float(block, "float64")), X)

    def _average(
        self, function: Kernel, X: Array, weight: Floats | None = None
    ) -> float:
        name = type(self).__name__

        def kernel(block: Array, *weight: Array) -> list[Array]:
            values = as_float(function(finite(name, block)), "float64")
            if weight:
                return [values @ like(weight[0], values)]
            return [namespace(values).sum(values)]

        weights = () if weight is None else (weight,)
        (total,) = sum_blocks(kernel, X, *weights, width=self._width)
        return float(total / (X.shape[0] if weight is None else weight.sum()))
