"""Score matching for any density that a user can write down: the paper's Theorem 1."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.callback import CallbackSupportMixin
from sklearn.utils.validation import check_is_fitted

from skscore import _density_inputs as inputs
from skscore._core.data.arrays import Array, Floats, as_float, to_numpy
from skscore._core.data.rows import Rows
from skscore._core.data.threads import cores
from skscore._core.linear.moments import check_square
from skscore._core.optimize.solvers import Progress
from skscore._core.parametric.conditions import Probe
from skscore._core.parametric.domains import Domain
from skscore._core.parametric.kernels import FormulaKernels
from skscore._core.parametric.minimiser import Measured, Minimiser
from skscore._core.parametric.sampling import draw
from skscore._core.parametric.start import carried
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
    RandomState,
    check_choice,
    check_data,
    check_n_samples,
    check_variance,
    check_weights,
    checked_moments,
    make_generator,
    warn,
)

if TYPE_CHECKING:
    from skscore._core.parametric.formula import Formula
    from skscore._core.parametric.parameters import Layout

# The cost of a row grows with the square of the number of features.
_MOST_FEATURES = 2048
# So many rows show a kink or an edge that matters.
_PROBED_ROWS = 2048


@public
class ScoreMatchingDensity(DensityMixin, CallbackSupportMixin, BaseEstimator):
    """Any smooth density, known up to its normalising constant.

    JAX supplies the derivatives, so this needs the extra ``skscore[jax]``. The
    density must be twice differentiable and positive inside its `domain`.

    Parameters
    ----------
    log_density : callable, default=None
        ``log_density(x, params)`` returns the log of the unnormalised density at
        one row `x`, and is written with ``jax.numpy``. None takes a diagonal
        Gaussian, with the parameters "mean" and "log_std".
    init_params : pytree of array-like, default=None
        Where the search starts: an array, or dicts, tuples and the like of
        arrays. It is needed with a `log_density`.
    domain : str or skscore.domains.Domain, default="real"
        Where the rows live: "real", "positive", "simplex" (shares that sum to 1),
        "sphere" (unit length), "torus" (radians), or an object such as a
        :class:`~skscore.domains.Box`. The formula need not be defined outside.
    given : list of int or str, default=None
        Columns to condition on. The formula still gets whole rows, and is the
        density of the other columns, to which alone `domain` applies.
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
    params_ : pytree of ndarray
        The estimate, shaped like `init_params`.
    standard_errors_ : pytree of ndarray
        Its standard errors by the sandwich formula, for independent rows. They
        are infinite for parameters that the data does not determine, and NaN
        with over 500 parameters or after a fit that cannot be trusted.
    params_covariance_ : ndarray of shape (n_parameters, n_parameters) or None
        The covariance behind those errors, or None where they are NaN. Its order
        is that of ``jax.flatten_util.ravel_pytree(params_)``, which sorts a
        dict's keys.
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
    params_covariance_: Floats | None
    _mean: Floats
    _std: Floats
    _dtype: str

    def __init__(
        self,
        log_density: Callable[[Any, Any], Any] | None = None,
        init_params: Any = None,
        domain: str | Domain = "real",
        *,
        given: Sequence[int | str] | None = None,
        max_iter: int = 1000,
        tol: float | None = None,
        warm_start: bool = False,
        verbose: int = 0,
    ):
        self.log_density = log_density
        self.init_params = init_params
        self.domain = domain
        self.given = given
        self.max_iter = max_iter
        self.tol = tol
        self.warm_start = warm_start
        self.verbose = verbose

    @fit_method
    def fit(
        self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Estimate the parameters and their standard errors.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The data.
        y : ignored
            Present for pipelines.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts. For the errors, whole numbers count repeats,
            and others are sampling weights, whose scale does not matter.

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
            weights = check_weights(sample_weight, data.shape[0])
            moments = checked_moments(self, data, weights)
            check_variance(int(moments.std[inputs.modelled_columns(self)].any()))
            self._mean, self._std, self._dtype = (
                moments.mean,
                moments.std,
                moments.dtype,
            )
            formula, theta = self._formula(
                self.params_ if warm else inputs.starting_params(self, moments)
            )
            formula.prepare("loss_and_gradient")
            inputs.check_inside(self, data, formula, weights)
            inputs.check_radians(formula)
            rows = Rows(data, "float64", _on_host, weights=weights)
            minimiser = Minimiser(formula, rows)
            formula.prepare("log_density", "geometry")
            start = theta if warm else carried(formula, rows, theta)
            iterates = self._watch(minimiser.solve(start, self.tol), formula, rows)
            attributes = partial(_attributes, formula.layout)
            store(self, run_solver(self, context, iterates, attributes, X, y))
            self._judge(minimiser, formula, rows, theta)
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
            The log-densities; low means unusual. They lack one constant, or with
            `given` a function of those columns.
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
            The gradient at each row, with zeros in the given columns.
        """
        return scoring.grad_log_density(self, X)

    @hosted
    def score(
        self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return how much better than independent Gaussians the model fits `X`.

        This is J(standard normal) − J(model), where J is the score-matching
        loss on features standardised as in training. On another `domain`, the
        model is compared with an even density instead. It has no unit.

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
        score = scoring.score(self, X, sample_weight)
        if np.isnan(score):
            rows = Rows(check_data(self, X, reset=False), "float64", _on_host)
            raise _not_finite(*self._formula(self.params_), rows)
        return score

    @hosted
    def sample(
        self,
        n_samples: int = 1,
        random_state: RandomState = None,
        given: ArrayLike | None = None,
    ) -> Array:
        """Draw rows from the model, by Hamiltonian Monte Carlo.

        Parameters
        ----------
        n_samples : int, default=1
            How many rows to draw, for each row of `given` if there is one.
        random_state : int, RandomState or Generator, default=None
            Seeds the draws.
        given : array-like of shape (n_rows, n_given), default=None
            Values of the given columns, if the model has any, in the order in which
            they were listed. Those of a data frame are taken by name.

        Returns
        -------
        ndarray of shape (n_rows * n_samples, n_features)
            The draws, as whole rows; float32 if the training data was.
        """
        check_is_fitted(self)
        values = inputs.given_rows(self, given)
        check_n_samples(n_samples, len(values) * self.n_features_in_)
        formula, theta = self._formula(self.params_)
        draws = draw(formula, theta, values, n_samples, make_generator(random_state))
        return as_float(draws, self._dtype)

    def _formula(self, params: Any) -> tuple["Formula", Floats]:
        """Trace the formula as it is now; return it, and `params` as a vector."""
        require("jax", "jax")
        from skscore._core.parametric.formula import Formula
        from skscore._core.parametric.parameters import flatten

        advice = (
            "init_params must be an array, or a pytree of arrays, of finite numbers"
        )
        try:
            theta, layout = flatten(params)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{advice}: {error}") from error
        if not (theta.size and np.isfinite(theta).all()):
            raise ValueError(f"{advice}; got {params!r}.")
        modelled = inputs.modelled_columns(self)
        domain = inputs.checked_domain(self.domain, modelled)
        return Formula(
            self.log_density, layout, domain, modelled, self._mean, self._std
        ), theta

    def _watch(
        self, iterates: Iterator[Progress[Measured]], formula: "Formula", rows: Rows
    ) -> Iterator[Progress[Measured]]:
        """Pass the iterates on, unless they show that Theorem 1 does not apply."""
        # No density that float64 can tell from a point has a lower J.
        bottomless = -1e14 * max(formula.usual_loss, np.sum(formula.std**-2.0))
        for progress in iterates:
            if np.isnan(progress.loss):
                raise _not_finite(formula, progress.point.theta, rows)
            if progress.loss < bottomless:
                raise ValueError(
                    "The objective runs to -inf: the density can collapse onto some "
                    "of the data, such as tied values, or the rows at which a given "
                    "column is extreme. Bound its width from below."
                )
            yield progress

    def _judge(
        self, minimiser: Minimiser, formula: "Formula", rows: Rows, start: Floats
    ) -> None:
        """Store the standard errors, or say why the estimate deserves none."""
        probe = Probe(formula, minimiser.last.theta, rows.subsample(_PROBED_ROWS).data)
        if fault := probe.wrong_domain():
            raise ValueError(fault)
        if not self.converged_:
            return
        if fault := probe.doubt(start):
            warn(f"The fit cannot be trusted: {fault}")
            return
        covariance, undetermined = minimiser.covariance()
        if undetermined.any():
            names = np.array(formula.layout.names())[undetermined]
            warn(
                f"The data does not determine {', '.join(names[:8])}"
                f"{', ...' * (len(names) > 8)}, so their values mean nothing. An "
                "additive constant is such a parameter, as are those that can make up "
                "for one another. Centring and scaling X may help, or init_params on "
                "the scale of X."
            )
        errors = np.nan if covariance is None else np.sqrt(np.abs(np.diag(covariance)))
        errors = np.where(undetermined, np.inf, errors)
        self.standard_errors_ = formula.layout.unflatten(errors)
        self.params_covariance_ = covariance

    def _kernels(self, X: Array, units: Floats) -> FormulaKernels:
        formula, theta = self._formula(self.params_)
        inputs.check_inside(self, X, formula, None)
        return FormulaKernels(formula, theta, self._mean, self._std, units)


def _on_host(block: Array) -> Floats:
    return to_numpy(block).astype(np.float64, copy=False)


def _attributes(layout: "Layout", point: Measured) -> Attributes:
    return {
        "params_": layout.unflatten(point.theta),
        "standard_errors_": layout.unflatten(np.full(layout.size, np.nan)),
        "params_covariance_": None,
    }


def _not_finite(formula: "Formula", theta: Floats, rows: Rows) -> ValueError:
    function = partial(formula.each, "loss_and_gradient", theta)
    # The squares of larger values would not be finite.
    bad = rows.map(lambda block: ~(abs(function(block)) < 1e150).all(axis=1))
    if rows.weights is not None:
        bad &= rows.weights > 0
    advice = (
        "If the density is zero there or nearby, pass its support as `domain`."
        if formula.is_real
        else "If the row is on the boundary of the domain, as an exact zero is, and "
        "the formula takes its log, move it a little inside: to half the smallest "
        "value that could have been recorded, for example."
    )
    return ValueError(
        "log_density or its derivatives are not finite at "
        f"{inputs.first_row(rows.data, bad)}. {advice} Otherwise, check init_params."
    )
