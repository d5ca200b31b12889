"""What the models that are products of experts share."""

from abc import abstractmethod
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.callback import CallbackSupportMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skscore._core.data.arrays import Array, Floats, as_float, float_type
from skscore._core.data.threads import cores
from skscore._core.experts.denoising import Posterior, denoiser
from skscore._core.experts.product import Product, ProductKernels
from skscore._core.linear.moments import reciprocal
from skscore._core.linear.subspace import Subspace
from skscore._framework import linear, scoring
from skscore._framework.devices import hosted
from skscore._framework.fitting import Attributes, transformer_tags
from skscore._framework.validation import (
    RandomState,
    check_n_samples,
    check_new_data,
    check_number,
    make_generator,
    map_rows,
)


class DensityModel(TransformerMixin, CallbackSupportMixin, BaseEstimator):
    """A product of experts on the subspace that the training data spans."""

    _keeps_features: ClassVar[bool] = False  # whether each output stands for one
    _posterior: Posterior | None = None
    _std: Floats  # of each training feature; 0 for a constant one
    _reference: Floats  # filters of the standard normal that `score` compares with
    _stray: float  # how far the training rows lie from the subspace of those
    _log_constant: float
    _dtype: str

    @abstractmethod
    def _linear_map(self) -> tuple[Floats, Floats, Floats]:
        """Return the mean, the filters, and the matrix that undoes them."""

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
    def _subspace_attributes(
        std: Floats, axes: Floats, stray: float, dtype: str
    ) -> Attributes:
        return {
            "_std": std,
            "_reference": axes * reciprocal(std),
            "_stray": stray,
            "_dtype": dtype,
        }

    def __sklearn_tags__(self) -> Tags:
        return transformer_tags(super().__sklearn_tags__())

    def _subspace(self) -> Subspace:
        mean = self._linear_map()[0]
        return Subspace(mean, self._std, self._reference, self._stray, self._dtype)

    def _kernels(self, X: Array, units: Floats) -> ProductKernels:
        return ProductKernels(
            self._subspace(), self._product(), self._log_constant, units
        )

    def _log_partition(self, rng: np.random.Generator) -> tuple[float, float]:
        """Return the constant that `score_samples` lacks, and its standard error."""
        return 0.0, 0.0

    @hosted
    def transform(self, X: ArrayLike) -> Array:
        """Centre `X` and apply the fitted filters.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The data.

        Returns
        -------
        ndarray of shape (n_samples, n_outputs)
            The filters' responses; float32 if `X` is, and otherwise float64.
        """
        return linear.transform(self, X)

    @hosted
    def inverse_transform(self, X: ArrayLike) -> Array:
        """Undo `transform`, exactly wherever no direction was dropped.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_outputs)
            Output of `transform`, changed or not.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            Rows in the space of the training data.
        """
        return linear.inverse_transform(self, X)

    def get_feature_names_out(
        self, input_features: ArrayLike | None = None
    ) -> NDArray[np.object_]:
        """Name the columns that `transform` returns.

        Parameters
        ----------
        input_features : array-like of str, default=None
            The input's names, which must match those seen in `fit`.

        Returns
        -------
        ndarray of str objects
            The input's names for the Gaussians, and for the ICAs
            the class's name in lower case, numbered.
        """
        return linear.feature_names_out(self, input_features, kept=self._keeps_features)

    @hosted
    def score_samples(self, X: ArrayLike) -> Array:
        """Return the log-density of each row; low means unusual.

        It is normalised in the units of `X`, except for `OvercompleteICA`,
        whose values lack one constant. It falls steeply where a row breaks what
        was constant or collinear in training.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The data.

        Returns
        -------
        ndarray of shape (n_samples,)
            The log-densities.
        """
        return scoring.score_samples(self, X)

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
        return scoring.grad_log_density(self, X)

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
        return scoring.score(self, X, sample_weight)

    @hosted
    def denoise(self, X: ArrayLike, noise_std: float) -> Array:
        """Estimate the clean rows behind `X`, with the model as their prior.

        This is the posterior mean: exact for the Gaussian, and for the ICAs an
        approximation. Directions outside the model's subspace, such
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
                mean,
                self._covariance_root(),
                rank,
                self._product(),
                noise_std,
                self._posterior,
                float_type(X),
            )
            return map_rows(self, X, kernel, len(self._linear_map()[1]))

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
        check_n_samples(n_samples, self.n_features_in_)
        draws = self._draw(n_samples, make_generator(random_state))
        draws += self._linear_map()[0]
        return as_float(draws, self._dtype)
