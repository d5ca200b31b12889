"""Score matching for any density that a user can write down: the paper's Theorem 1."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import DensityMixin

from skscore._core.arrays import Array, Floats, like
from skscore._core.blocks import map_blocks
from skscore._core.conditions import broken_condition
from skscore._core.moments import Moments, check_square
from skscore._core.parameters import Layout, flatten
from skscore._core.parametric import Measured, Minimiser
from skscore._core.rows import Rows
from skscore._core.solvers import Progress
from skscore._core.threads import cores
from skscore._core.whitening import reciprocal
from skscore._extras import require
from skscore._fitting import (
    Attributes,
    Estimator,
    check_iteration_parameters,
    fit_method,
    public,
    run_solver,
)
from skscore._scoring import Kernel, ScoreMixin
from skscore._validation import (
    check_choice,
    check_data,
    check_variance,
    checked_moments,
    warn,
)

# Every row in a compiled call holds a Hessian in x.
_MOST_FEATURES = 2048


@public
class ScoreMatchingDensity(ScoreMixin, DensityMixin, Estimator):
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
        with self._task(X, y, self.max_iter) as context, cores.borrow():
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
            self._store(
                run_solver(self, context, iterates, partial(_attributes, layout), X, y)
            )
            if self.converged_:
                self._judge(minimiser, rows, layout)
        return self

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
        from skscore._core.autodiff import derivatives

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

    def _row_function(self, name: str) -> Kernel:
        theta, layout = flatten(self.params_)
        function = getattr(self._derivatives(layout), name)
        return lambda block: like(function(theta, block), block)

    def _log_density_kernel(self) -> Kernel:
        return self._row_function("log_density")

    def _gradient_kernel(self) -> Kernel:
        return self._row_function("score_function")

    def _loss_kernel(self, units: Floats) -> Kernel:
        losses = self._row_function("feature_losses")
        return lambda block: losses(block.astype(np.float64)) @ units**2

    def _standardise(self, block: Array) -> Array:
        varies = self._std > 0
        return (block - self._mean)[:, varies] / self._std[varies]


def _attributes(layout: Layout, point: Measured) -> Attributes:
    unknown = np.full(layout.size, np.nan)
    return {
        "params_": layout.unflatten(point.theta),
        "standard_errors_": layout.unflatten(unknown),
    }
