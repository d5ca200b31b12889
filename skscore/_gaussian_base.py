"""What the Gaussian model and its cross-validated form share."""

from math import log, pi
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.callback import CallbackContext

from skscore._base import DensityModel
from skscore._core.data.arrays import Array, Floats, float_type, squared_lengths
from skscore._core.experts.denoising import wiener
from skscore._core.experts.product import Experts, Product
from skscore._core.gaussian.precision import (
    Correlation,
    Solution,
    gaussian_loss,
    invert_definite,
    make_definite,
)
from skscore._core.linear.moments import Moments, reciprocal
from skscore._core.linear.whitening import affine_map, log_volume, whiten_standardised
from skscore._framework.devices import hosted
from skscore._framework.fitting import (
    Attributes,
    run_solver,
    store,
)
from skscore._framework.validation import check_new_data, map_rows


def _padded(matrix: Floats, varies: Array) -> Floats:
    """Add rows and columns of zeros for the features that do not vary."""
    if varies.all():
        return matrix
    full = np.zeros((len(varies),) * 2)
    full[np.ix_(varies, varies)] = matrix
    return full


class BaseGaussian(DensityModel):
    """A Gaussian, held as the symmetric whitening of its standardised features."""

    _keeps_features = True
    _posterior = staticmethod(wiener)
    location_: Floats
    covariance_: Floats
    precision_: Floats
    _maps: list[Floats]  # the whitening and its inverse, once they have been needed

    @hosted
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
        return map_rows(self, X, lambda block: squared_lengths(whiten(block)))

    def _fit_dense(self, moments: Moments) -> None:
        """Store the maximum-likelihood estimate, which needs no iteration."""
        white = whiten_standardised(moments)
        precision = white.components.T @ white.components
        # Along the axes of the standardised features, K is diagonal and KS = I.
        diagonal, ones = white.components**2 @ white.std**2, np.ones(white.rank)
        store(
            self,
            {
                "location_": white.mean,
                "covariance_": moments.covariance.copy(),
                "precision_": precision,
                "covariance_shift_": 0.0,
                "precision_shift_": 0.0,
                "n_iter_": 1,
                "converged_": True,
                "loss_curve_": np.array([gaussian_loss(diagonal, ones, diagonal)]),
                # Turning the axes back makes the whitening symmetric.
                "_maps": [white.axes.T @ white.components, white.mixing @ white.axes],
                "_log_constant": -log_volume(white.mixing)
                - white.rank / 2 * log(2 * pi),
                **self._subspace_attributes(
                    white.std, white.axes, white.stray, moments.dtype
                ),
            },
        )

    def _fit_sparse(
        self,
        moments: Moments,
        alpha: float,
        start: Solution | None,
        context: CallbackContext,
        X: ArrayLike,
        y: Any,
    ) -> None:
        correlation = Correlation(moments.correlation)

        def attributes(solution: Solution) -> Attributes:
            precision, shift = make_definite(solution.precision, correlation.matrix)
            shifts = {
                "covariance_shift_": solution.covariance_shift,
                "precision_shift_": shift,
            }
            return self._precision_attributes(moments, precision) | shifts

        solver = correlation.solve(alpha, self.tol, start)
        store(self, run_solver(self, context, solver, attributes, X, y))

    def _precision_attributes(self, moments: Moments, precision: Floats) -> Attributes:
        """Return the model that has this precision on standardised features."""
        varies = moments.std > 0
        std = moments.std[varies]
        covariance, log_det = invert_definite(precision)
        units = np.outer(std, std)
        return {
            "location_": moments.mean,
            "covariance_": _padded(covariance * units, varies),
            "precision_": _padded(precision / units, varies),
            "_maps": [],
            "_log_constant": (log_det - len(std) * log(2 * pi)) / 2
            - float(np.log(std).sum()),
            **self._subspace_attributes(
                moments.std, np.eye(len(varies))[varies], 0.0, moments.dtype
            ),
        }

    def _standardised_precision(self) -> Floats:
        varies = self._std > 0
        return (self.precision_ * np.outer(self._std, self._std))[
            np.ix_(varies, varies)
        ]

    def _linear_map(self) -> tuple[Floats, Floats, Floats]:
        if not self._maps:
            # This costs more than a sparse fit, and many users want only the graph.
            varies = self._std > 0
            values, vectors = np.linalg.eigh(self._standardised_precision())
            up, down = vectors * values**0.25, vectors / values**0.25
            filters, mixing = (_padded(root @ root.T, varies) for root in (up, down))
            self._maps[:] = filters * reciprocal(self._std), mixing * self._std[:, None]
        return self.location_, self._maps[0], self._maps[1]

    def _product(self) -> Product:
        return [Experts.gaussian(self._linear_map()[1])]

    def _covariance_root(self) -> Floats:
        return self._linear_map()[2]

    def _draw(self, n_samples: int, rng: np.random.Generator) -> Floats:
        return (
            rng.standard_normal((n_samples, self.n_features_in_))
            @ self._linear_map()[2].T
        )
