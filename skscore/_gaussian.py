"""The multivariate Gaussian, section 3.1 of the paper."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from skscore._core.data.threads import cores
from skscore._core.gaussian.selection import Correlation, Solution
from skscore._core.linear.moments import Moments, check_square
from skscore._framework.fitting import (
    check_iteration_parameters,
    fit_method,
    fit_task,
)
from skscore._framework.linear import update_moments
from skscore._framework.matrices import check_penalty, given_moments
from skscore._framework.saving import public
from skscore._framework.validation import check_choice, check_variance
from skscore._gaussian_base import CORE_SHARE, BaseGaussian


@public
class ScoreMatchingGaussian(BaseGaussian):
    """A multivariate Gaussian, fitted by score matching, with an optional sparse graph.

    Without a penalty the estimate is that of maximum likelihood, and on data of
    deficient rank the density lives on the data's subspace. With one, the graph is
    that of the K which minimises ½ tr(KSK) − tr K + alpha Σ_{i≠j} abs(K_ij), where S
    is the correlation. The values on that graph are then fitted by likelihood.

    Parameters
    ----------
    alpha : float or array-like of shape (n_features, n_features), default=0.0
        The penalty. It has no unit; the graph is empty once it reaches the
        largest correlation between two features. A symmetric matrix gives each
        pair its own: 0 forces an edge, and ``np.inf`` forbids one.
    refit : bool, default=True
        False keeps the penalised minimiser, whose values are biased towards zero,
        and in which features that nearly determine each other draw false edges.
    covariance : "precomputed", default=None
        If "precomputed", `fit` takes a covariance matrix, and the mean is zero.
    max_iter : int, default=1000
        The most rounds to take in choosing the graph, and the most sweeps of the
        refit.
    tol : float, default=None
        The largest violation of the optimality conditions to accept. None takes
        1e-9 for the graph; for the refit 1e-7, or 1e-3 with over 50 features.
    warm_start : bool, default=False
        Whether `fit` starts from the last graph. At the default `tol` it changes
        only the time.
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
    partial_correlation_ : ndarray of shape (n_features, n_features)
        The correlation of each pair given all other features; 0 off the graph.
    shrinkage_ : float
        How far the refit moved S towards one common factor, from 0 to 1. It is 0
        with ample rows.
    covariance_shift_ : float
        What was added to the diagonal of S to choose the graph. It is 0 unless S
        is singular and the penalty too small to hold K in check.
    precision_shift_ : float
        What was added to the diagonal of K to make it positive definite. It is 0
        after a converged refit, and it changes no edge.
    n_iter_ : int
        The number of rounds taken to choose the graph.
    converged_ : bool
        Whether the optimality conditions are met, the refit's too.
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
        alpha: float | ArrayLike = 0.0,
        *,
        refit: bool = True,
        covariance: str | None = None,
        max_iter: int = 1000,
        tol: float | None = None,
        warm_start: bool = False,
        verbose: int = 0,
    ):
        self.alpha = alpha
        self.refit = refit
        self.covariance = covariance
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
            The data, or its covariance if that is "precomputed".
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
        check_choice("refit", self.refit, (True, False))
        check_choice("warm_start", self.warm_start, (True, False))
        check_iteration_parameters(self)
        penalised = np.ndim(self.alpha) > 0 or self.alpha != 0
        with fit_task(self, X, y, self.max_iter if penalised else 0) as context:
            moments = self._update_moments(X, sample_weight, stream, penalised)
            check_square(self.n_features_in_)
            alpha, varies = check_penalty(self, X), moments.std > 0
            if not stream:
                check_variance(moments.n_varying)
            if not np.any(alpha):
                with cores.for_algebra(self.n_features_in_):
                    self._fit_dense(moments)
                return self
            if isinstance(alpha, np.ndarray):
                alpha = alpha[np.ix_(varies, varies)]
            with cores.for_algebra(CORE_SHARE * self.n_features_in_):
                correlation = Correlation(moments, refit=self.refit)
                start = self._start(correlation) if stream or self.warm_start else None
                self._fit_sparse(moments, correlation, alpha, start, context, X, y)
        return self

    def _update_moments(
        self, X: ArrayLike, sample_weight: ArrayLike | None, stream: bool, square: bool
    ) -> Moments:
        if self.covariance is None:
            if stream and hasattr(self, "location_") and not hasattr(self, "_moments"):
                raise ValueError("partial_fit cannot add rows to a given covariance.")
            return update_moments(self, X, sample_weight, stream=stream, square=square)[
                1
            ]
        check_choice("covariance", self.covariance, (None, "precomputed"))
        if stream or sample_weight is not None:
            raise ValueError(
                'covariance="precomputed" has no rows, so it takes neither '
                "sample_weight nor partial_fit."
            )
        self.__dict__.pop("_moments", None)
        return given_moments(self, X)

    def _start(self, correlation: Correlation) -> Solution | None:
        """Return the last minimiser, where the result cannot depend on it."""
        last, shape = getattr(self, "_minimiser", None), correlation.matrix.shape
        # With a singular S, the path to the minimum decides whether S is raised.
        if last is None or len(last[2]) != shape[0] + 1 or correlation.is_singular:
            return None
        return Solution(sparse.csr_array(tuple(last), shape), 0.0)
