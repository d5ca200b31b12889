"""What the Gaussian model and its cross-validated form share."""

from math import log, pi
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.callback import CallbackContext
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from skscore._base import DensityModel
from skscore._core.data.arrays import (
    Array,
    Floats,
    float_type,
    squared_lengths,
    to_numpy,
)
from skscore._core.experts.product import Experts, GaussianKernels, Product
from skscore._core.gaussian.inverse import Definite, make_definite
from skscore._core.gaussian.pruning import prune
from skscore._core.gaussian.refit import Refitter
from skscore._core.gaussian.selection import (
    Correlation,
    Penalty,
    Solution,
    gaussian_loss,
)
from skscore._core.gaussian.square import rows_of, strips
from skscore._core.linear.moments import Moments, reciprocal
from skscore._core.linear.whitening import affine_map, log_volume, whiten_standardised
from skscore._framework.devices import hosted
from skscore._framework.fitting import (
    Attributes,
    run_solver,
    store,
)
from skscore._framework.validation import check_new_data, map_rows, warn

# Up to so many features, even complete graphs and exact refits are quick.
FEW_FEATURES = 50
# A sparse fit decomposes a dense core of about this share of the features.
CORE_SHARE = 1 / 3
# An edge is in or out, so the graph is settled until no start can change it.
_GRAPH_TOL = 1e-9
# A refit matches correlations to their sampling error in a million rows, or, with few
# features, to the digits of float32.
_REFIT_TOL, _FINE_REFIT_TOL = 1e-3, 1e-7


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
    refit: bool
    max_iter: int
    tol: float | None
    location_: Floats
    covariance_: Floats
    precision_: Floats
    _maps: list[Floats]  # the whitening and its inverse, once they have been needed

    @property
    def partial_correlation_(self) -> Floats:
        """The correlation of each pair of features, given all the others."""
        check_is_fitted(self)
        precision = to_numpy(self.precision_)
        scales = reciprocal(np.sqrt(precision.diagonal()))
        partial = 0.0 - precision * np.outer(scales, scales)
        np.fill_diagonal(partial, 1)
        return partial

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
                "shrinkage_": 0.0,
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
        correlation: Correlation,
        alpha: Penalty,
        start: Solution | None,
        context: CallbackContext,
        X: ArrayLike,
        y: Any,
    ) -> None:
        """Store the model on the graph that `alpha` chooses."""
        few = len(correlation.matrix) <= FEW_FEATURES
        automatic = _GRAPH_TOL, _FINE_REFIT_TOL if few else _REFIT_TOL
        tol, refit_tol = automatic if self.tol is None else (self.tol, self.tol)
        solver = correlation.solve(alpha, tol, start)
        refitter = Refitter(correlation.exact, moments.n_samples)

        def attributes(solution: Solution) -> Attributes:
            K, shrinkage, unsettled = solution.precision, 0.0, {}
            if self.refit:
                graph = prune(K, correlation.exact, moments.n_samples, alpha)
                model, shrinkage, done = refitter.fit(graph, refit_tol, self.max_iter)
                if not done:
                    unsettled = {"converged_": False}
                    warn(
                        f"{type(self).__name__}'s refit did not converge in max_iter="
                        f"{self.max_iter} sweeps. Raise max_iter or tol.",
                        ConvergenceWarning,
                    )
            else:
                model = make_definite(K, correlation.matrix)
            return {
                "shrinkage_": shrinkage,
                "covariance_shift_": solution.covariance_shift,
                "precision_shift_": model.shift,
                "_minimiser": [K.data, K.indices, K.indptr],
                **self._model_attributes(moments, model),
                **unsettled,
            }

        store(self, run_solver(self, context, solver, attributes, X, y))

    def _model_attributes(self, moments: Moments, model: Definite) -> Attributes:
        """Return a model of the standardised features, in the units of the data."""
        varies = moments.std > 0
        std, K, covariance = moments.std[varies], model.precision, model.covariance
        for strip in strips(len(std)):
            covariance[strip] *= std[strip, None] * std
        entries = K.data / (std[rows_of(K)] * std[K.indices])
        precision = sparse.csr_array((entries, K.indices, K.indptr), K.shape)
        reference = np.zeros((len(std), len(varies)))
        reference[np.arange(len(std)), varies] = 1 / std
        return {
            "location_": moments.mean,
            "covariance_": _padded(covariance, varies),
            "precision_": _padded(precision.toarray(), varies),
            "_maps": [],
            "_log_constant": (model.log_det - len(std) * log(2 * pi)) / 2
            - float(np.log(std).sum()),
            "_std": moments.std,
            "_reference": reference,
            "_stray": 0.0,
            "_dtype": moments.dtype,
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

    def _kernels(self, X: Array, units: Floats) -> GaussianKernels:
        return GaussianKernels(
            self._subspace(),
            self._product(),
            self._log_constant,
            units,
            self.precision_,
        )

    def _covariance_root(self) -> Floats:
        return self._linear_map()[2]

    def _draw(self, n_samples: int, rng: np.random.Generator) -> Floats:
        return (
            rng.standard_normal((n_samples, self.n_features_in_))
            @ self._linear_map()[2].T
        )
