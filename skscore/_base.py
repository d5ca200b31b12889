"""What every density model shares: its log-density, gradient, score and samples."""

from abc import abstractmethod
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from skscore._core.arrays import Array, Floats, as_float, centre, like, namespace
from skscore._core.blocks import sum_blocks
from skscore._core.denoising import denoiser
from skscore._core.experts import (
    Product,
    log_density,
    row_losses,
    score_function,
)
from skscore._core.threads import cores
from skscore._core.whitening import reciprocal
from skscore._fitting import Attributes
from skscore._linear import LinearTransformer
from skscore._validation import (
    RandomState,
    check_new_data,
    check_number,
    check_weights,
    finite,
    make_generator,
    map_rows,
)

# As many float64 values take 16 GiB.
_MAX_SAMPLED_VALUES = 2**31


class DensityModel(LinearTransformer):
    """A product of experts on the subspace that the training data spans."""

    _std: Floats  # of each training feature; 0 for a constant one
    _reference: Floats  # filters of the standard normal that `score` compares with
    _log_constant: float
    _dtype: str

    @abstractmethod
    def _product(self) -> Product:
        """Return the experts, whose filters apply to centred rows."""

    @abstractmethod
    def _draw(self, n_samples: int, rng: np.random.Generator) -> Floats:
        """Return centred draws from the model."""

    @abstractmethod
    def _covariance_root(self) -> Floats:
        """Return a matrix B for which the data's covariance is BBᵀ."""

    @staticmethod
    def _subspace_attributes(std: Floats, axes: Floats, eps: float) -> Attributes:
        return {
            "_std": std,
            "_reference": axes * reciprocal(std),
            "_dtype": "float32" if eps == np.finfo(np.float32).eps else "float64",
        }

    def score_samples(self, X: ArrayLike) -> Array:
        """Return the log-density of each row; low means unusual.

        It is normalised in the units of `X`, except for `OvercompleteICA`,
        whose values lack one constant.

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
        mean, product = self._linear_map()[0], self._product()

        def kernel(block: Array) -> Array:
            return log_density(centre(block, mean), product) + self._log_constant

        return map_rows(self, X, kernel, self._n_features_out)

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
        mean, product = self._linear_map()[0], self._product()

        def kernel(block: Array) -> Array:
            return score_function(centre(block, mean), product)

        return map_rows(self, X, kernel, self._n_features_out)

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
        product = self._product()

        def gains(centred: Array) -> Array:
            normal = centred @ like(self._reference, centred).T
            baseline = 0.5 * namespace(normal).vecdot(normal, normal) - normal.shape[1]
            return baseline - row_losses(centred, product, self._std)

        return self._average(gains, X, check_weights(sample_weight, X.shape[0]))

    def _loss(self, X: ArrayLike) -> float:
        """Return J in the coordinates of `X`."""
        X = check_new_data(self, X)
        product, units = self._product(), np.ones(X.shape[1])
        # In the data's own units, J can pass the range of float32.
        return self._average(
            lambda centred: row_losses(as_float(centred, "float64"), product, units), X
        )

    def _log_partition(self, rng: np.random.Generator) -> tuple[float, float]:
        """Return the constant that `score_samples` lacks, and its standard error."""
        return 0.0, 0.0

    def _average(
        self, function: Callable[[Array], Array], X: Array, weight: Floats | None = None
    ) -> float:
        mean = self._linear_map()[0]

        def kernel(block: Array, *weight: Array) -> list[Array]:
            values = as_float(function(centre(finite(self, block), mean)), "float64")
            if weight:
                return [values @ like(weight[0], values)]
            return [namespace(values).sum(values)]

        weights = () if weight is None else (weight,)
        (total,) = sum_blocks(kernel, X, *weights, width=self._n_features_out)
        return float(total / (X.shape[0] if weight is None else weight.sum()))

    def denoise(self, X: ArrayLike, noise_std: float) -> Array:
        """Estimate the clean rows behind `X`, with the model as their prior.

        This is the posterior mean: exact for the Gaussian, and for the ICAs a
        variational approximation. Directions outside the model's subspace, such
        as the mean of a patch, pass through.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The noisy data.
        noise_std : float
            The deviation of the noise, which is white and Gaussian in the
            coordinates of `X`.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            The denoised rows.
        """
        X = check_new_data(self, X)
        check_number("noise_std", noise_std, Real, 0)
        mean, rank = self._linear_map()[0], len(self._reference)
        if noise_std == 0 or rank == 0:
            return map_rows(self, X, lambda block: block)
        with cores.for_algebra(len(mean)):
            kernel = denoiser(
                mean, self._covariance_root(), rank, self._product(), noise_std
            )
            return map_rows(self, X, kernel, self._n_features_out)

    def sample(self, n_samples: int = 1, random_state: RandomState = None) -> Array:
        """Draw rows from the model.

        Parameters
        ----------
        n_samples : int, default=1
            How many rows to draw.
        random_state : int, RandomState or Generator, default=None
            Seeds the draws.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            The draws; float32 if the training data was.
        """
        check_is_fitted(self)
        limit = _MAX_SAMPLED_VALUES // self.n_features_in_
        check_number("n_samples", n_samples, Integral, 1, limit)
        draws = self._draw(n_samples, make_generator(random_state))
        draws += self._linear_map()[0]
        return as_float(draws, self._dtype)
