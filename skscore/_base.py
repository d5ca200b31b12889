"""What the models that are products of experts share."""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from skscore._core.arrays import Array, Floats, as_float, centre, like
from skscore._core.denoising import denoiser
from skscore._core.experts import (
    Product,
    log_density,
    row_losses,
    score_function,
)
from skscore._core.threads import cores
from skscore._core.whitening import reciprocal
from skscore._devices import hosted
from skscore._fitting import Attributes
from skscore._linear import LinearTransformer
from skscore._scoring import Kernel, ScoreMixin
from skscore._validation import (
    RandomState,
    check_new_data,
    check_number,
    make_generator,
    map_rows,
)

# As many float64 values take 16 GiB.
_MAX_SAMPLED_VALUES = 2**31


class DensityModel(ScoreMixin, LinearTransformer):
    """A product of experts on the subspace that the training data spans."""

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

    @property
    def _width(self) -> int:
        return self._n_features_out

    def _centred(self, function: Callable[[Array, Product], Array]) -> Kernel:
        mean, product = self._linear_map()[0], self._product()
        return lambda block: function(centre(block, mean), product)

    def _log_density_kernel(self) -> Kernel:
        unnormalised = self._centred(log_density)
        return lambda block: unnormalised(block) + self._log_constant

    def _gradient_kernel(self) -> Kernel:
        return self._centred(score_function)

    def _loss_kernel(self, units: Floats) -> Kernel:
        return self._centred(partial(row_losses, units=units))

    def _standardise(self, block: Array) -> Array:
        return centre(block, self._linear_map()[0]) @ like(self._reference, block).T

    def _log_partition(self, rng: np.random.Generator) -> tuple[float, float]:
        """Return the constant that `score_samples` lacks, and its standard error."""
        return 0.0, 0.0

    @hosted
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

    @hosted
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
