"""The sparse Gaussian, with its penalty chosen by cross-validation."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import GroupKFold, PredefinedSplit, check_cv
from sklearn.utils import assert_all_finite, check_array, column_or_1d
from sklearn.utils.parallel import Parallel, delayed

from skscore._core.data.arrays import Array, Floats, to_numpy
from skscore._core.data.threads import cores
from skscore._core.gaussian.folds import (
    Fold,
    beats_empty,
    deal_rows,
    is_past_peak,
    shows_dependence,
)
from skscore._core.gaussian.selection import Correlation, largest_alpha
from skscore._core.linear.moments import Moments, compute_moments
from skscore._framework.fitting import (
    begin_task,
    check_iteration_parameters,
    end_task,
    fit_method,
    fit_task,
)
from skscore._framework.saving import public
from skscore._framework.validation import (
    check_choice,
    check_data,
    check_number,
    check_variance,
    check_weights,
    checked_moments,
)
from skscore._gaussian_base import CORE_SHARE, FEW_FEATURES, BaseGaussian

_N_FOLDS = 5
# Correlations are so much noisier without one of those folds.
_FOLD_NOISE = (_N_FOLDS / (_N_FOLDS - 1)) ** 0.5
# With few rows the graph fills up within the first third of a decade, so the penalties
# crowd towards the largest, by this power.
_DECADES, _CROWDING = 2, 1.5
# Exactly uncorrelated features still need a positive penalty.
_LEAST_ALPHA = 1e-8


@public
class ScoreMatchingGaussianCV(BaseGaussian):
    """A sparse Gaussian whose penalty has the best held-out likelihood.

    Each fold follows a path of falling penalties, starting each fit from the
    last. The best penalty is then fitted on all the data, as by
    :class:`ScoreMatchingGaussian`.

    Parameters
    ----------
    alphas : int or array-like of float, default=20
        The positive penalties to try, or how many. A count spans two decades
        from the smallest penalty that gives an empty graph. That path ends once
        the score is clearly past its peak, except with up to 50 features that
        plainly correlate.
    refit : bool, default=True
        False keeps the penalised minimiser, and judges it by held-out `score`.
    cv : int, splitter or iterable, default=None
        The splits, as elsewhere in scikit-learn. None takes five folds that do not
        depend on the order of the rows, and that keep any `groups` whole.
    max_iter : int, default=1000
        The most rounds of each fit.
    tol : float, default=None
        That of the last fit, as in :class:`ScoreMatchingGaussian`. The folds stop
        sooner, as they need only rank penalties.
    n_jobs : int, default=None
        How many folds to fit at once, in threads.
    verbose : int, default=0
        1 prints a line for each penalty, and for each round of the last fit.

    Attributes
    ----------
    alpha_ : float
        The penalty with the best mean score, or that of the empty graph if
        the gain over it is within chance.
    cv_results_ : dict of ndarray
        For each penalty tried, from the largest: "alphas", "mean_test_score",
        "std_test_score", and "split0_test_score" and so on. A score is a held-out
        log-likelihood a row, or with ``refit=False`` a held-out `score`.
    location_ : ndarray of shape (n_features,)
        The mean.
    precision_ : ndarray of shape (n_features, n_features)
        The sparse precision; positive definite, constant features aside.
    covariance_ : ndarray of shape (n_features, n_features)
        Its inverse.
    partial_correlation_ : ndarray of shape (n_features, n_features)
        The correlation of each pair given all other features; 0 off the graph.
    shrinkage_ : float
        How far the refit moved the correlations towards one common factor.
    covariance_shift_ : float
        What was added to the diagonal of the correlation to choose the graph; see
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

    # The folds are this estimator's own, so it need not be told to ask for groups.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    def __init__(
        self,
        alphas: int | ArrayLike = 20,
        *,
        refit: bool = True,
        cv: Any = None,
        max_iter: int = 1000,
        tol: float | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ):
        self.alphas = alphas
        self.refit = refit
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
            Labels of the rows that belong in one fold; passed to the splitter.

        Returns
        -------
        self
            The fitted model.
        """
        check_choice("refit", self.refit, (True, False))
        check_iteration_parameters(self)
        with fit_task(self, X, y, max_subtasks=None) as context:
            data = check_data(self, X, reset=True, min_samples=2)
            weight = check_weights(sample_weight, data.shape[0])
            moments = checked_moments(self, data, weight, square=True)
            check_variance(moments.n_varying)
            alphas = self._penalties(moments.correlation)
            if groups is not None:
                groups = column_or_1d(to_numpy(groups), input_name="groups")
                assert_all_finite(groups, input_name="groups")
            splitter = self._splitter(data, moments, weight, groups)
            splits = splitter.split(np.empty((data.shape[0], 0)), y, groups)
            folds = self._folds(data, weight, splits)
            with cores.for_algebra(CORE_SHARE * self.n_features_in_):
                scores = self._follow_path(alphas, folds, moments, context)
                self.cv_results_ = {
                    "alphas": alphas[: len(scores)],
                    "mean_test_score": scores.mean(axis=1),
                    "std_test_score": scores.std(axis=1),
                } | {f"split{k}_test_score": own for k, own in enumerate(scores.T)}
                self.alpha_ = self._best_penalty(folds, moments)
                del folds
                correlation = Correlation(moments, refit=self.refit)
                self._fit_sparse(moments, correlation, self.alpha_, None, context, X, y)
        return self

    def _penalties(self, correlation: Floats) -> Floats:
        count: Any = self.alphas
        if np.ndim(count) == 0:
            check_number("alphas", count, Integral, 1, 10_000)
            decades = _DECADES * np.linspace(0, 1, count) ** _CROWDING
            return max(largest_alpha(correlation), _LEAST_ALPHA) / 10**decades
        alphas = check_array(
            count,
            ensure_2d=False,
            dtype=np.float64,
            ensure_all_finite=False,
            input_name="alphas",
        )
        if alphas.ndim > 1 or not np.all((alphas > 0) & (alphas < np.inf)):
            raise ValueError(
                f"alphas must be a list of positive numbers; got {count!r}."
            )
        return np.sort(alphas)[::-1]

    def _best_penalty(self, folds: list[Fold], moments: Moments) -> float:
        alphas, scores = self.cv_results_["alphas"], self.cv_results_["mean_test_score"]
        best = scores.argmax()
        # A count of penalties starts at the empty graph.
        if self.refit and np.ndim(self.alphas) == 0:
            best *= beats_empty(scores[best], folds, moments)
        return float(alphas[best])

    def _splitter(
        self, X: Array, moments: Moments, weight: Floats | None, groups: Any
    ) -> Any:
        if self.cv is not None:
            return check_cv(self.cv)
        if groups is not None:
            if (n_groups := len(np.unique(groups))) < 2:
                raise ValueError("groups must have two values or more to hold one out.")
            return GroupKFold(min(n_groups, _N_FOLDS))
        return PredefinedSplit(deal_rows(X, moments, weight, _N_FOLDS))

    def _folds(
        self, X: Array, weight: Floats | None, splits: Iterable[tuple[Any, Any]]
    ) -> list[Fold]:
        folds, everyone = [], np.arange(X.shape[0])
        for split in splits:
            # As weights, a side of a split needs no copy, and its rows stay put.
            sides = [
                np.bincount(everyone[rows], minlength=len(everyone))
                * (1.0 if weight is None else weight)
                for rows in split
            ]
            if all(side.any() for side in sides):
                train, test = (compute_moments(X, side, square=True) for side in sides)
                folds.append(Fold(train, test, refit=self.refit))
        if not folds:
            raise ValueError("cv gives no split with weight on both of its sides.")
        return folds

    def _follow_path(
        self, alphas: Floats, folds: list[Fold], moments: Moments, context: Any
    ) -> Floats:
        """Return the score of each penalty tried, on each fold."""
        scores: list[list[float]] = []
        degrees: list[float] = []
        dependent = shows_dependence(moments.correlation, moments.n_samples)
        # A dense graph, much shrunk, may be a second peak. Among weak correlations it
        # wins only by chance, and among many features it is slow to reach.
        thorough = dependent and self.n_features_in_ <= FEW_FEATURES
        may_stop = np.ndim(self.alphas) == 0 and not thorough
        scale = _FOLD_NOISE if self.refit and self.cv is None else 1.0
        with Parallel(self.n_jobs, require="sharedmem") as parallel:
            for alpha in alphas:
                begin_task(step := context.subcontext(task_name="penalty"), self)
                scores.append(
                    parallel(
                        delayed(fold.advance)(scale * alpha, self.max_iter)
                        for fold in folds
                    )
                )
                means = np.mean(scores, axis=1)
                degrees.append(min(fold.degree for fold in folds))
                if self.verbose:
                    name = type(self).__name__
                    print(f"[{name}] alpha {alpha:.4g}: score {means[-1]:.6f}")
                hopeless = may_stop and is_past_peak(
                    means, degrees, moments.n_varying, dependent=dependent
                )
                if end_task(step, self) or hopeless:
                    break
        return np.array(scores)
