"""The sparse Gaussian, with its penalty chosen by cross-validation."""

from itertools import islice
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import check_cv
from sklearn.utils import check_array
from sklearn.utils.parallel import Parallel, delayed

from skscore._core.data.arrays import Array, Floats
from skscore._core.data.blocks import take_rows
from skscore._core.data.threads import cores
from skscore._core.gaussian.precision import (
    Correlation,
    Solution,
    gaussian_loss,
    largest_alpha,
    make_definite,
    product_with,
)
from skscore._core.linear.moments import check_square, compute_moments
from skscore._framework.fitting import (
    check_iteration_parameters,
    fit_method,
    fit_task,
)
from skscore._framework.saving import public
from skscore._framework.validation import (
    check_data,
    check_number,
    check_variance,
    check_weights,
    checked_moments,
)
from skscore._gaussian_base import BaseGaussian


class _Fold:
    """One split, reduced to the moments that fitting and scoring need."""

    def __init__(
        self, X: Array, weight: Floats | None, split: tuple[Array, Array]
    ) -> None:
        train, test = (
            compute_moments(
                take_rows(X, rows), None if weight is None else weight[rows]
            )
            for rows in split
        )
        varies = train.std > 0
        gap, std = test.mean - train.mean, train.std[varies]
        second = (test.covariance + np.outer(gap, gap))[np.ix_(varies, varies)]
        self.held_out = second / np.outer(std, std)
        self.correlation = Correlation(train.correlation)
        self.solution: Solution | None = None

    def advance(self, alpha: float, tol: float, max_iter: int) -> float:
        """Go on to the next penalty, and return the held-out `score` there."""
        for progress in islice(
            self.correlation.solve(alpha, tol, self.solution), max_iter
        ):
            if progress.converged:
                break
        self.solution = progress.point
        precision, shift = make_definite(
            self.solution.precision, self.correlation.matrix
        )
        product = (
            product_with(self.solution.precision, self.held_out) + shift * self.held_out
        )
        ones = np.ones(len(precision))
        baseline = gaussian_loss(ones, np.diag(self.held_out), ones)
        return baseline - gaussian_loss(precision, product, np.diag(precision))


@public
class ScoreMatchingGaussianCV(BaseGaussian):
    """A sparse Gaussian whose penalty has the best held-out `score`.

    Each fold follows a path of falling penalties, starting each fit from the
    last. The best penalty is then fitted on all the data, as by
    :class:`ScoreMatchingGaussian`.

    Parameters
    ----------
    alphas : int or array-like of float, default=20
        The positive penalties to try, or how many. A count spans two decades
        from the smallest penalty that gives an empty graph, and with over 50
        features that path ends once the score is clearly past its peak.
    cv : int, splitter or iterable, default=None
        The splits, as elsewhere in scikit-learn. None takes five folds in order.
    max_iter : int, default=1000
        The most rounds of each fit.
    tol : float, default=1e-9
        The largest violation of the optimality conditions to accept. The folds
        stop at 1e-4, which is enough to rank penalties.
    n_jobs : int, default=None
        How many folds to fit at once, in threads.
    verbose : int, default=0
        1 prints a line for each penalty, and for each round of the last fit.

    Attributes
    ----------
    alpha_ : float
        The chosen penalty.
    cv_results_ : dict of ndarray
        For each penalty tried, from the largest: "alphas", "mean_test_score",
        "std_test_score", and "split0_test_score" and so on.
    location_ : ndarray of shape (n_features,)
        The mean.
    precision_ : ndarray of shape (n_features, n_features)
        The sparse precision; positive definite, constant features aside.
    covariance_ : ndarray of shape (n_features, n_features)
        Its inverse.
    covariance_shift_ : float
        What was added to the diagonal of the correlation; see
        :class:`ScoreMatchingGaussian`.
    precision_shift_ : float
        What was added to the diagonal of the standardised precision.
    n_iter_ : int
        The number of rounds in the last fit.
    converged_ : bool
        Whether that fit met the optimality conditions.
    loss_curve_ : ndarray of shape (n_iter_,)
        Its penalised loss in each round.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if `X` had any.

    Examples
    --------
    >>> import numpy as np
    >>> from skscore import ScoreMatchingGaussianCV
    >>> walk = np.random.default_rng(0).normal(size=(500, 4)).cumsum(axis=1)
    >>> np.round(ScoreMatchingGaussianCV().fit(walk).precision_[0]).astype(int)
    array([ 2, -1,  0,  0])
    """

    def __init__(
        self,
        alphas: int | ArrayLike = 20,
        *,
        cv: Any = None,
        max_iter: int = 1000,
        tol: float = 1e-9,
        n_jobs: int | None = None,
        verbose: int = 0,
    ):
        self.alphas = alphas
        self.cv = cv
        self.max_iter = max_iter
        self.tol = tol
        self.n_jobs = n_jobs
        self.verbose = verbose

    @fit_method
    def fit(
        self,
        X: ArrayLike,
        y: Any = None,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Choose the penalty, and fit with it.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The data.
        y : array-like of shape (n_samples,), default=None
            Passed to the splitter, and otherwise ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts.
        groups : array-like of shape (n_samples,), default=None
            Passed to the splitter, for those such as ``GroupKFold``.

        Returns
        -------
        self
            The fitted model.
        """
        check_iteration_parameters(self, automatic_tol=False)
        with fit_task(self, X, y, max_subtasks=None) as context:
            data = check_data(self, X, reset=True, min_samples=2)
            check_square(self.n_features_in_)
            weight = check_weights(sample_weight, data.shape[0])
            moments = checked_moments(self, data, weight)
            check_variance(moments.n_varying)
            with cores.for_algebra(self.n_features_in_):
                alphas = self._penalties(moments.correlation)
                scores = self._follow_path(
                    alphas, self._folds(data, y, groups, weight), context
                )
                self.cv_results_ = {
                    "alphas": alphas[: len(scores)],
                    "mean_test_score": scores.mean(axis=1),
                    "std_test_score": scores.std(axis=1),
                } | {f"split{k}_test_score": own for k, own in enumerate(scores.T)}
                self.alpha_ = float(alphas[scores.mean(axis=1).argmax()])
                self._fit_sparse(moments, self.alpha_, None, context, X, y)
        return self

    def _penalties(self, correlation: Floats) -> Floats:
        count: Any = self.alphas
        if np.ndim(count) == 0:
            check_number("alphas", count, Integral, 1, 10_000)
            return max(largest_alpha(correlation), 1e-8) * np.logspace(0, -2, count)
        alphas = check_array(
            count, ensure_2d=False, dtype=np.float64, input_name="alphas"
        )
        if alphas.ndim > 1 or alphas.min() <= 0:
            raise ValueError(
                f"alphas must be a list of positive numbers; got {count!r}."
            )
        return np.sort(alphas)[::-1]

    def _folds(
        self, X: Array, y: Any, groups: Any, weight: Floats | None
    ) -> list[_Fold]:
        folds = []
        for split in check_cv(self.cv).split(np.empty((X.shape[0], 0)), y, groups):
            train, test = (np.arange(X.shape[0])[rows] for rows in split)
            if weight is None or (weight[train].any() and weight[test].any()):
                folds.append(_Fold(X, weight, (train, test)))
        if not folds:
            raise ValueError("cv gives no split with weight on both of its sides.")
        return folds

    def _follow_path(self, alphas: Floats, folds: list[_Fold], context: Any) -> Floats:
        """Return the score of each penalty tried, on each fold."""
        scores: list[list[float]] = []
        tol = max(self.tol, 1e-4)
        with Parallel(self.n_jobs, require="sharedmem") as parallel:
            for alpha in alphas:
                step = context.subcontext(task_name="penalty").call_on_fit_task_begin(
                    estimator=self
                )
                scores.append(
                    parallel(
                        delayed(fold.advance)(alpha, tol, self.max_iter)
                        for fold in folds
                    )
                )
                means = np.mean(scores, axis=1)
                if self.verbose:
                    name = type(self).__name__
                    print(f"[{name}] alpha {alpha:.4g}: score {means[-1]:.6f}")
                falling = means.max() - means[-1] > 0.02 * (means.max() - means[0])
                # Beyond the peak, graphs soon grow dense and slow.
                costly = self.n_features_in_ > 50
                hopeless = falling and costly and np.ndim(self.alphas) == 0
                if step.call_on_fit_task_end(estimator=self) or hopeless:
                    break
        return np.array(scores)
