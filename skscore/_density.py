"""Score matching for any density that a user can write down: the paper's Theorem 1."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.callback import CallbackSupportMixin

from skscore._core.data.arrays import Array, Floats
from skscore._core.data.blocks import map_blocks
from skscore._core.data.rows import Rows
from skscore._core.data.threads import cores
from skscore._core.linear.moments import Moments, check_square, reciprocal
from skscore._core.optimize.solvers import Progress
from skscore._core.parametric.conditions import broken_condition
from skscore._core.parametric.kernels import FormulaKernels
from skscore._core.parametric.minimiser import Measured, Minimiser
from skscore._core.parametric.parameters import Layout, flatten
from skscore._framework import scoring
from skscore._framework.devices import hosted
from skscore._framework.extras import require
from skscore._framework.fitting import (
    Attributes,
    check_iteration_parameters,
    fit_method,
    fit_task,
    run_solver,
    store,
)
from skscore._framework.saving import public
from skscore._framework.validation import (
    check_choice,
    check_data,
    check_variance,
    checked_moments,
    warn,
)

# Every row in a compiled call holds a Hessian in x.
_MOST_FEATURES = 2048


@public
class ScoreMatchingDensity(DensityMixin, CallbackSupportMixin, BaseEstimator):
    """Any smooth density, known up to its normalising constant.

    JAX supplies the derivatives, so this needs the extra ``skscore[jax]``. The
    density must be twice differentiable and positive on all of Rⁿ.

    Parameters
    ----------
    log_density : callable, default=None
        ``log_density(x, params)`` returns the log of the unnormalised density at
        one row `x`, and is written with ``jax.numpy``. None takes a diagonal
        Gaussian, with the parameters "mean" and "log_std".
    init_params : array-like or dict of array-like, default=None
        Where the search starts. It is needed with a `log_density`.
    max_iter : int, default=1000
        The most iterations to take.
    tol : float, default=None
        The fit stops when the gradient, relative to its spread over rows, is no
        larger. None takes a small share of its sampling error.
    warm_start : bool, default=False
        Whether `fit` starts from the last `params_`.
    verbose : int, default=0
        1 prints a line an iteration.

    Attributes
    ----------
    params_ : ndarray or dict of ndarray
        The estimate, shaped like `init_params`.
    standard_errors_ : ndarray or dict of ndarray
        Its standard errors by the sandwich formula, for independent rows. They
        are infinite for parameters that the data does not determine, and NaN
        with over 500 parameters or after a fit that cannot be trusted.
    n_iter_ : int
        The number of iterations taken.
    converged_ : bool
        Whether the gradient fell below the tolerance.
    loss_curve_ : ndarray of shape (n_iter_,)
        J at each iteration. On long data, early ones use a subsample.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if `X` had any.

    Examples
    --------
    >>> import jax.numpy as jnp
    >>> import numpy as np
    >>> from skscore import ScoreMatchingDensity
    >>> def logistic(x, params):
    ...     return -2 * jnp.log(jnp.cosh((x - params["mean"]) / 2)).sum()
    >>> X = np.random.default_rng(0).logistic(3, size=(5000, 1))
    >>> model = ScoreMatchingDensity(logistic, {"mean": 2.0}).fit(X)
    >>> print(f"{model.params_['mean']:.1f} ± {model.standard_errors_['mean']:.2f}")
    3.0 ± 0.03
    """

    params_: Any
    standard_errors_: Any
    _mean: Floats
    _std: Floats

    def __init__(
        self,
        log_density: Callable[[Any, Any], Any] | None = None,
        init_params: Any = None,
        *,
        max_iter: int = 1000,
        tol: float | None = None,
        warm_start: bool = False,
        verbose: int = 0,
    ):
        self.log_density = log_density
        self.init_params = init_params
        self.max_iter = max_iter
        self.tol = tol
        self.warm_start = warm_start
        self.verbose = verbose

    def __sklearn_clone__(self) -> Self:
        # A copy of the function would be compiled all over again.
        return super().__sklearn_clone__().set_params(log_density=self.log_density)

    @fit_method
    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Estimate the parameters and their standard errors.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The data.
        y : ignored
            Present for pipelines.

        Returns
        -------
        self
            The fitted model.
        """
        check_iteration_parameters(self)
        check_choice("warm_start", self.warm_start, (True, False))
        warm = self.warm_start and hasattr(self, "params_")
        with fit_task(self, X, y, self.max_iter) as context, cores.borrow():
            data = check_data(self, X, reset=not warm, min_samples=2)
            check_square(self.n_features_in_, _MOST_FEATURES)
            moments = checked_moments(self, data)
            check_variance(moments.n_varying)
            self._mean, self._std = moments.mean, moments.std
            theta, layout = flatten(self.params_) if warm else self._start(moments)
            rows, function = (
                Rows(data, "float64"),
                self._derivatives(layout).loss_and_gradient,
            )
            minimiser = Minimiser(function, rows, layout.size)
            iterates = self._watch(minimiser.solve(theta, self.tol), data, layout)
            store(
                self,
                run_solver(self, context, iterates, partial(_attributes, layout), X, y),
            )
            if self.converged_:
                self._judge(minimiser, rows, layout)
        return self

    @hosted
    def score_samples(self, X: ArrayLike) -> Array:
        """Return `log_density` at each row, with the fitted parameters.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The data.

        Returns
        -------
        ndarray of shape (n_samples,)
            The log-densities, which lack one constant; low means unusual.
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

    def _start(self, moments: Moments) -> tuple[Floats, Layout]:
        params = self.init_params
        if self.log_density is None:
            if not moments.std.all():
                raise ValueError(
                    f"Feature {moments.std.argmin()} of X is constant, so the default "
                    "Gaussian has no width there. Drop it."
                )
            if params is None:
                params = {"mean": moments.mean, "log_std": np.log(moments.std)}
        elif not callable(self.log_density):
            raise ValueError(
                f"log_density must be a function; got {self.log_density!r}."
            )
        advice = "init_params must be an array, or a dict of arrays, of finite numbers"
        try:
            theta, layout = flatten(params)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{advice}: {error}") from error
        if not (theta.size and np.isfinite(theta).all()):
            raise ValueError(f"{advice}; got {params!r}.")
        return theta, layout

    def _derivatives(self, layout: Layout) -> Any:
        require("jax", "jax")
        from skscore._core.parametric.autodiff import derivatives

        return derivatives(self.log_density, layout, self.n_features_in_)

    def _watch(
        self, iterates: Iterator[Progress[Measured]], X: Array, layout: Layout
    ) -> Iterator[Progress[Measured]]:
        """Pass the iterates on, unless they show that Theorem 1 does not apply."""
        # No density that float64 can tell from a point has a lower J.
        bottomless = -1e14 * np.sum(reciprocal(self._std) ** 2)
        for progress in iterates:
            if np.isnan(progress.loss):
                raise self._not_finite(progress.point.theta, X, layout)
            if progress.loss < bottomless:
                raise ValueError(
                    "The objective runs to -inf: the density can collapse onto some "
                    "of the data, such as tied values. Bound its width from below."
                )
            yield progress

    def _not_finite(self, theta: Floats, X: Array, layout: Layout) -> ValueError:
        function = partial(self._derivatives(layout).loss_and_gradient, theta)
        bad = map_blocks(lambda block: ~(abs(function(block)) < 1e150).all(axis=1), X)
        return ValueError(
            f"log_density or its derivatives are not finite at {bad.sum()} rows of X, "
            f"first at row {bad.argmax()}. Check init_params; and the density must be "
            "smooth and positive everywhere, so transform bounded data, by a log for "
            "example."
        )

    def _judge(self, minimiser: Minimiser, rows: Rows, layout: Layout) -> None:
        """Store the standard errors, or say why the estimate deserves none."""
        theta = flatten(self.params_)[0]
        errors, undetermined = minimiser.standard_errors()
        probe = partial(self._derivatives(layout).probe, theta)
        if fault := broken_condition(probe, rows.subsample(2048).data):
            warn(f"The fit cannot be trusted: {fault}")
            return
        if undetermined.any():
            names = [
                name
                for name, is_open in zip(layout.names(), undetermined, strict=True)
                if is_open
            ]
            warn(
                f"The data does not determine {', '.join(names[:8])}"
                f"{', ...' * (len(names) > 8)}, so their values mean nothing. An "
                "additive constant is such a parameter, as are those that can make up "
                "for one another. Centring and scaling X may help."
            )
        self.standard_errors_ = layout.unflatten(errors)

    def _kernels(self) -> FormulaKernels:
        theta, layout = flatten(self.params_)
        return FormulaKernels(self._derivatives(layout), theta, self._mean, self._std)


def _attributes(layout: Layout, point: Measured) -> Attributes:
    unknown = np.full(layout.size, np.nan)
    return {
        "params_": layout.unflatten(point.theta),
        "standard_errors_": layout.unflatten(unknown),
    }
