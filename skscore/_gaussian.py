"""The multivariate Gaussian, section 3.1 of the paper."""

from math import log, pi
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from skscore._base import DensityModel
from skscore._core.arrays import Array, Floats, float_type, namespace
from skscore._core.experts import Experts, Product
from skscore._core.moments import Moments, check_square
from skscore._core.threads import cores
from skscore._core.whitening import Whitening, affine_map, whiten_standardised
from skscore._fitting import Attributes, fit_method, public
from skscore._linear import update_moments
from skscore._validation import check_new_data, check_variance, map_rows


@public
class ScoreMatchingGaussian(DensityModel):
    """A multivariate Gaussian, fitted by score matching.

    The estimate is that of maximum likelihood. On data of deficient rank the
    density lives on the data's subspace.

    Attributes
    ----------
    location_ : ndarray of shape (n_features,)
        The mean.
    covariance_ : ndarray of shape (n_features, n_features)
        The covariance, divided by the sum of weights.
    precision_ : ndarray of shape (n_features, n_features)
        Its inverse; where it has none, the pseudo-inverse on standardised
        features.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if `X` had any.

    Examples
    --------
    >>> from skscore import ScoreMatchingGaussian
    >>> X = [[0, 0], [2, 1], [0, 1], [2, 2]]
    >>> ScoreMatchingGaussian().fit(X).precision_.round(6)
    array([[ 2., -2.],
           [-2.,  4.]])
    """

    @fit_method
    def fit(
        self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Estimate the mean and the precision.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The data.
        y : ignored
            Present for pipelines.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts.

        Returns
        -------
        self
            The fitted model.
        """
        return self._fit(X, y, sample_weight, stream=False)

    @fit_method
    def partial_fit(
        self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Add rows; the result is that of `fit` on all rows seen so far.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            One or more rows.
        y : ignored
            Present for pipelines.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts.

        Returns
        -------
        self
            The fitted model.
        """
        return self._fit(X, y, sample_weight, stream=True)

    def _fit(
        self, X: ArrayLike, y: Any, sample_weight: ArrayLike | None, stream: bool
    ) -> Self:
        with self._task(X, y):
            _, moments = update_moments(self, X, sample_weight, stream=stream)
            check_square(self.n_features_in_)
            with cores.for_algebra(self.n_features_in_):
                white = whiten_standardised(moments)
                if not stream:
                    check_variance(white.rank)
                self._store(self._attributes(moments, white))
        return self

    def _attributes(self, moments: Moments, white: Whitening) -> Attributes:
        return {
            "location_": white.mean,
            "covariance_": moments.covariance.copy(),
            "precision_": white.components.T @ white.components,
            # Turning the axes back makes the whitening symmetric.
            "_filters": white.axes.T @ white.components,
            "_mixing": white.mixing @ white.axes,
            "_log_constant": -white.log_volume - white.rank / 2 * log(2 * pi),
            **self._subspace_attributes(white, moments.eps),
        }

    def mahalanobis(self, X: ArrayLike) -> Array:
        """Return the squared Mahalanobis distance of each row from the mean.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The data.

        Returns
        -------
        ndarray of shape (n_samples,)
            The squared distances.
        """
        X = check_new_data(self, X)
        whiten = affine_map(*self._linear_map()[:2], float_type(X))

        def kernel(block: Array) -> Array:
            white = whiten(block)
            return namespace(white).vecdot(white, white)

        return map_rows(self, X, kernel)

    def _linear_map(self) -> tuple[Floats, Floats, Floats]:
        return self.location_, self._filters, self._mixing

    def _keeps_features(self) -> bool:
        return True

    def _product(self) -> Product:
        return [Experts.gaussian(self._filters)]

    def _covariance_root(self) -> Floats:
        return self._mixing

    def _draw(self, n_samples: int, rng: np.random.Generator) -> Floats:
        return rng.standard_normal((n_samples, self.n_features_in_)) @ self._mixing.T
