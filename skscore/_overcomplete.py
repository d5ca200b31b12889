"""Overcomplete independent component analysis, section 3.3 of the paper."""

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from skscore._core.data.arrays import (
    Array,
    Floats,
    inverse_root,
    to_numpy,
    unit_rows,
)
from skscore._core.data.blocks import take_rows
from skscore._core.data.rounding import dithered
from skscore._core.data.rows import Rows
from skscore._core.data.threads import cores
from skscore._core.experts.denoising import variational
from skscore._core.experts.product import Experts
from skscore._core.experts.sampling import draw, log_normaliser
from skscore._core.linear.moments import MAX_SIDE
from skscore._core.linear.whitening import whiten
from skscore._core.overcomplete.frame import learns_widths
from skscore._core.overcomplete.solver import (
    continue_stream,
    count_stuck,
    initial_experts,
    random_directions,
    solve_overcomplete,
)
from skscore._framework.devices import hosted
from skscore._framework.fitting import Attributes, fit_method, fit_task, store
from skscore._framework.linear import update_moments
from skscore._framework.saving import public
from skscore._framework.validation import (
    RandomState,
    check_number,
    make_generator,
    warn,
)
from skscore._ica_base import BaseICA, Coordinates, Solution
from skscore.densities import Density, LogCosh, Logistic, StudentT, WidthMixture

# A step on fewer rows would be mostly noise.
_LEAST_BATCH = 256


@public
class OvercompleteICA(BaseICA):
    """A product of experts with more filters than dimensions.

    With s = ``transform(x)``, the log-density is
    Σ_k ``weights_[k]`` G_k(``scales_[k]`` s_k) and a constant that has no closed
    form. Score matching does not need it.

    Parameters
    ----------
    n_components : int, default=None
        The number of filters. None takes twice the rank of the data. With fewer
        than the rank, the other principal directions stay in the density as
        Gaussians.
    density : str or Density, default="logcosh"
        The experts' log-density G. "logcosh" is the paper's equation (11):
        unit-norm filters of one width, as also with "logistic". "student_t"
        learns a width for each expert, and "adaptive" a mixture of widths; both
        model images far better. See :mod:`skscore.densities`.
    whiten : bool, default=True
        Whether the data is whitened first, which makes the fit independent of
        units. False minimises the paper's objective in the coordinates given.
        The data is centred either way.
    max_iter : int, default=1000
        The most iterations to take. On long data the first ten each stand for
        a run of steps on random batches.
    tol : float, default=None
        The fit stops when the root mean square of the preconditioned gradient
        on all rows is no larger. None takes a share of its sampling error.
    w_init : array-like of shape (n_components, n_features), default=None
        Filters to start from, in the coordinates of `components_`.
    warm_start : bool, default=False
        Whether `fit` continues from the last fit.
    random_state : int, RandomState or Generator, default=None
        Seeds the starting filters and the batches.
    verbose : int, default=0
        1 prints a line an iteration.

    Attributes
    ----------
    mean_ : ndarray of shape (n_features,)
        The mean of each feature.
    components_ : ndarray of shape (n_components_, n_features)
        The filters. Their responses have unit variance, and come in order of
        the variance that they project back.
    mixing_ : ndarray of shape (n_features, n_components_)
        Maps responses back to the data, by least squares.
    weights_ : ndarray of shape (n_components_,)
        The positive weight of each expert, the paper's α.
    n_components_ : int
        The number of filters.
    density_ : Density
        The G of each expert.
    scales_ : ndarray of shape (n_components_,)
        What each response is multiplied by before G.
    n_samples_seen_ : int
        The number of rows seen by `fit` and by `partial_fit` since.
    n_iter_ : int
        The number of iterations taken.
    converged_ : bool
        Whether the gradient fell below the tolerance.
    loss_curve_ : ndarray of shape (n_iter_,)
        J at each iteration; for a run of batches, its mean over them.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if `X` had any.

    Examples
    --------
    >>> import numpy as np
    >>> from skscore import OvercompleteICA
    >>> X = np.random.default_rng(0).standard_t(5, size=(2000, 3))
    >>> model = OvercompleteICA(random_state=0).fit(X)
    >>> model.transform(X).shape
    (2000, 6)
    >>> bool(model.weights_.min() > 0)
    True
    """

    _densities: ClassVar[dict[str, type[Density]]] = {
        "logcosh": LogCosh,
        "logistic": Logistic,
        "student_t": StudentT,
        "adaptive": WidthMixture,
    }
    _posterior = staticmethod(variational)
    weights_: Floats
    n_samples_seen_: int
    _log_volume: float

    def __init__(
        self,
        n_components: int | None = None,
        *,
        density: str | Density = "logcosh",
        whiten: bool = True,
        max_iter: int = 1000,
        tol: float | None = None,
        w_init: ArrayLike | None = None,
        warm_start: bool = False,
        random_state: RandomState = None,
        verbose: int = 0,
    ):
        self.n_components = n_components
        self.density = density
        self.whiten = whiten
        self.max_iter = max_iter
        self.tol = tol
        self.w_init = w_init
        self.warm_start = warm_start
        self.random_state = random_state
        self.verbose = verbose

    @fit_method
    def partial_fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Learn from one more chunk of a stream, in a single pass over it.

        The whitening follows all rows seen so far, and the steps shorten as they
        add up. Chunks should be in random order. Short ones wait until they add
        up to 256 rows, and a thousand or more at a time is the fastest.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            One or more rows.
        y : ignored
            Present for pipelines.

        Returns
        -------
        self
            The fitted model.
        """
        self._check_parameters()
        with fit_task(self, X, y), cores.borrow():
            data, moments = update_moments(self, X, None, stream=True)
            n_seen, losses = int(moments.weight), getattr(self, "loss_curve_", [])
            # An integer seed would otherwise repeat its draws on every call.
            seed = make_generator(self.random_state).integers(2**63)
            rng = np.random.default_rng([int(seed), n_seen])
            data = self._with_waiting_rows(data)
            count, coordinates = self._coordinates(whiten(moments), data)
            experts = Experts.gaussian(np.empty((0, 0)))  # until the rows vary
            if coordinates.rank:
                rows = coordinates.rows(data, self._pass_dtype())
                rows = self._dithered(rows, coordinates)
                resume = self._resume if len(losses) else self._start
                experts = resume(rows, coordinates, count, rng)
                if len(rows) >= _LEAST_BATCH:
                    experts, loss = continue_stream(
                        rows, experts, n_seen - len(rows), rng
                    )
                    losses = np.append(losses, loss)
            store(self, self._attributes(coordinates, moments.dtype, experts))
            self.loss_curve_ = np.asarray(losses, dtype=np.float64)
            self.n_iter_, self.converged_ = max(len(losses), 1), False
        return self

    def _with_waiting_rows(self, X: Array) -> Array:
        """Join a short chunk to those before it, until they make a batch."""
        waiting = self.__dict__.pop("_waiting", np.empty((0, X.shape[1])))
        if X.shape[0] >= _LEAST_BATCH:
            return X
        joined = np.vstack([waiting, to_numpy(take_rows(X, np.arange(X.shape[0])))])
        if len(joined) < _LEAST_BATCH:
            self._waiting = joined
        return joined

    def _resume(
        self, rows: Rows, coordinates: Coordinates, count: int, rng: np.random.Generator
    ) -> Experts:
        """Return the experts that a stream goes on from."""
        if getattr(self, "n_components_", 0) != count:
            return self._start(rows, coordinates, count, rng)
        filters, rank = self.components_ @ coordinates.decoder, coordinates.rank
        if self._white_mixing.shape[1] != rank:
            # The stream has shown new directions, which no filter covers yet.
            filters = unit_rows(filters) + random_directions(count, rank, rng)
        return self._fitted_experts(filters)

    def _fitted_experts(self, filters: Floats) -> Experts:
        """Return the last fit's experts, given `components_` in new coordinates."""
        density, scales = self.density_, np.ones(len(filters))
        if type(density) is not type(self._new_density()):
            raise ValueError("density has changed since the last fit; start a new one.")
        if learns_widths(density):
            scales = self.scales_ * np.linalg.norm(filters, axis=1)
        directions = unit_rows(filters) * np.sign(self.scales_)[:, None]
        return Experts(directions, scales, self.weights_, density)

    def _start(
        self, rows: Rows, coordinates: Coordinates, count: int, rng: np.random.Generator
    ) -> Experts:
        if self.w_init is None:
            filters = random_directions(count, coordinates.rank, rng)
        else:
            filters = self._in_coordinates("w_init", self.w_init, coordinates, count)
        return initial_experts(rows, unit_rows(filters), self._new_density())

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.n_components is not None:
            check_number("n_components", self.n_components, Integral, 1, MAX_SIDE)

    def _count_components(self, variances: Floats) -> int:
        return self.n_components or 2 * len(variances)

    def _dithers(self, coordinates: Coordinates) -> bool:
        """Say whether to spread rounded rows, on whose ties experts become spikes.

        The paper's single width needs that only on coarse data.
        """
        free = learns_widths(self._new_density())
        return free or (coordinates.is_coarse and self.whiten)

    def _basis(self, white: Coordinates) -> Floats:
        if not white.rank or (self.whiten and not self._dithers(white)):
            return white.basis
        if self.whiten:
            return inverse_root(white.basis + white.cells.T @ white.cells / 12)
        # Free widths take up any one unit, so their range is relative to the data.
        variances = white.white.variances[: white.rank]
        unit = variances.mean() if learns_widths(self._new_density()) else 1
        return np.diag(np.sqrt(variances / unit))

    def _dithered(self, rows: Rows, coordinates: Coordinates) -> Rows:
        if self._dithers(coordinates):
            rows = dithered(rows, coordinates.cells)
        return rows.cached()

    def _solve(
        self, rows: Rows, coordinates: Coordinates, n_components: int
    ) -> Solution:
        rows = self._dithered(rows, coordinates)
        self.__dict__.pop("_waiting", None)
        if self._is_warm():
            start = self._fitted_experts(self._last_filters(coordinates, n_components))
            rng = None
        else:
            rng = make_generator(self.random_state)
            start = self._start(rows, coordinates, n_components, rng)

        def finish(experts: Experts) -> Experts:
            if n_stuck := count_stuck(rows, experts):
                warn(
                    f"{n_stuck} of {n_components} filters repeat others, because most "
                    "rows tie along them, as in flat or enlarged pictures. Use fewer "
                    "filters, or pictures with texture at their own size."
                )
            return experts

        return solve_overcomplete(rows, start, self.tol, rng), finish

    def _weights(self) -> Floats:
        return self.weights_

    def _expert_attributes(
        self, experts: Experts, coordinates: Coordinates
    ) -> Attributes:
        return {
            "weights_": experts.weights,
            "n_samples_seen_": int(self._moments["weight"]),
            "_log_volume": coordinates.log_volume,
            "_log_constant": 0.0,
        }

    def _white_experts(self) -> Experts:
        directions = self.components_ @ self._white_mixing
        return Experts(directions, self.scales_, self.weights_, self.density_)

    def _draw_experts(self, n_samples: int, rng: np.random.Generator) -> Floats:
        with cores.borrow():
            return draw(self._white_experts(), n_samples, rng) @ self._white_mixing.T

    @hosted
    def _log_partition(self, rng: np.random.Generator) -> tuple[float, float]:
        with cores.borrow():
            value, error = log_normaliser(self._white_experts(), rng)
        return value + self._log_volume, error
