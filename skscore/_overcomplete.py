"""Overcomplete independent component analysis, section 3.3 of the paper."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from skscore._core.arrays import Floats, unit_rows
from skscore._core.blocks import Rows
from skscore._core.experts import Experts
from skscore._core.overcomplete import (
    initial_experts,
    random_directions,
    solve_overcomplete,
)
from skscore._core.solvers import Progress
from skscore._fitting import Attributes, public
from skscore._ica_base import BaseICA, Coordinates
from skscore._validation import RandomState, make_generator
from skscore.densities import Density, LogCosh, Logistic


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
    density : {"logcosh", "logistic"} or Density, default="logcosh"
        The experts' log-density G; see :mod:`skscore.densities`. The default is
        the paper's equation (11): unit-norm filters of one width.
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
    }
    weights_: Floats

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

    def _count_components(self, rank: int) -> int:
        return self.n_components or 2 * rank

    def _spread(self, variances: Floats) -> Floats:
        return np.ones_like(variances) if self.whiten else np.sqrt(variances)

    def _solve(
        self, rows: Rows, coordinates: Coordinates, n_components: int
    ) -> Iterator[Progress[Experts]]:
        rows, density = rows.cached(), self._new_density()
        rng = make_generator(self.random_state)
        filters = self._given_filters(coordinates, n_components)
        if filters is not None and self._is_warm():
            start = Experts(
                unit_rows(filters), np.ones(n_components), self.weights_, density
            )
            return solve_overcomplete(rows, start, self.tol, None)
        if filters is None:
            filters = random_directions(n_components, len(coordinates.spread), rng)
        start = initial_experts(rows, unit_rows(filters), density)
        return solve_overcomplete(rows, start, self.tol, rng)

    def _weights(self) -> Floats:
        return self.weights_

    def _expert_attributes(self, experts: Experts, log_volume: float) -> Attributes:
        return {"weights_": experts.weights, "_log_constant": 0.0}

    def _draw_sources(self, n_samples: int, rng: np.random.Generator) -> Floats:
        raise NotImplementedError
