"""The multivariate Gaussian, section 3.1 of the paper."""

from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from skscore._core.data.threads import cores
from skscore._core.gaussian.precision import Solution
from skscore._core.linear.moments import Moments, check_square
from skscore._framework.fitting import (
    check_iteration_parameters,
    fit_method,
    fit_task,
)
from skscore._framework.linear import update_moments
from skscore._framework.saving import public
from skscore._framework.validation import check_choice, check_number, check_variance
from skscore._gaussian_base import BaseGaussian


@public
class ScoreMatchingGaussian(BaseGaussian):
    """A multivariate Gaussian, fitted by score matching, with an optional sparse graph.

    Without a penalty the estimate is that of maximum likelihood, and on data of
    deficient rank the density lives on the data's subspace. With one, the
    precision K of the standardised features minimises
    ½ tr(KSK) − tr K + alpha Σ_{i≠j} abs(K_ij), where S is their correlation.

    Parameters
    ----------
    alpha : float, default=0.0
        The penalty. It has no unit; the graph is empty once it reaches the
        largest correlation between two features.
    max_iter : int, default=1000
        The most rounds to take, each of up to 300 steps.
    tol : float, default=1e-9
        The largest violation of the optimality conditions to accept.
    warm_start : bool, default=False
        Whether `fit` starts from the last precision.
    verbose : int, default=0
        1 prints a line a round.

    Attributes
    ----------
    location_ : ndarray of shape (n_features,)
        The mean.
    precision_ : ndarray of shape (n_features, n_features)
        With a penalty, sparse and positive definite, constant features aside.
        Without, the inverse of `covariance_`; where it has none, the
        pseudo-inverse on standardised features.
    covariance_ : ndarray of shape (n_features, n_features)
        With a penalty, the inverse of `precision_`. Without, the covariance of
        the data, divided by the sum of weights.
    covariance_shift_ : float
        What was added to the diagonal of S. It is 0 unless S is singular and
        the penalty too small to hold K in check.
    precision_shift_ : float
        What was added to the diagonal of K. It is 0 unless the minimiser was
        not positive definite, and it changes no edge.
    n_iter_ : int
        The number of rounds taken.
    converged_ : bool
        Whether the optimality conditions are met.
    loss_curve_ : ndarray of shape (n_iter_,)
        The penalised loss in each round.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if `X` had any.

    Examples
    --------
    >>> import numpy as np
    >>> from skscore import ScoreMatchingGaussian
    >>> chain = 2 * np.eye(4) - np.eye(4, k=1) - np.eye(4, k=-1)
    >>> rng = np.random.default_rng(0)
    >>> X = rng.multivariate_normal(np.zeros(4), np.linalg.inv(chain), 5000)
    >>> (ScoreMatchingGaussian(alpha=0.2).fit(X).precision_ != 0).astype(int)
    array([[1, 1, 0, 0],
           [1, 1, 1, 0],
           [0, 1, 1, 1],
           [0, 0, 1, 1]])
    """

    def __init__(
        self,
        alpha: float = 0.0,
        *,
        max_iter: int = 1000,
        tol: float = 1e-9,
        warm_start: bool = False,
        verbose: int = 0,
    ):
        self.alpha = alpha
        self.max_iter = max_iter
        self.tol = tol
        self.warm_start = warm_start
        self.verbose = verbose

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
        check_number("alpha", self.alpha, Real, 0)
        check_choice("warm_start", self.warm_start, (True, False))
        check_iteration_parameters(self, automatic_tol=False)
        with fit_task(self, X, y, self.max_iter if self.alpha else 0) as context:
            _, moments = update_moments(self, X, sample_weight, stream=stream)
            check_square(self.n_features_in_)
            if not stream:
                check_variance(moments.n_varying)
            with cores.for_algebra(self.n_features_in_):
                if self.alpha == 0:
                    self._fit_dense(moments)
                else:
                    start = (
                        self._last_solution(moments)
                        if stream or self.warm_start
                        else None
                    )
                    self._fit_sparse(moments, self.alpha, start, context, X, y)
        return self

    def _last_solution(self, moments: Moments) -> Solution | None:
        """Return the last fit's K, if it was for the same features."""
        varies = moments.std > 0
        if not (hasattr(self, "precision_") and np.array_equal(self._std > 0, varies)):
            return None
        precision = self._standardised_precision()
        precision.flat[:: len(precision) + 1] -= self.precision_shift_
        return Solution(sparse.csr_array(precision), self.covariance_shift_)
