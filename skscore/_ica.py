"""Complete independent component analysis, section 3.2 of the paper."""

from functools import partial
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from skscore._core.data.arrays import Array, Floats, to_numpy, unit_rows
from skscore._core.data.rows import Rows
from skscore._core.experts.product import Experts
from skscore._core.experts.quadrature import draw_sources, log_normalisers
from skscore._core.ica.losses import Goal
from skscore._core.ica.posterior import propagate
from skscore._core.ica.solver import CompleteSolver
from skscore._core.ica.start import MOST_ROUNDS, without_faults
from skscore._core.linear.moments import compute_moments, reciprocal
from skscore._core.linear.whitening import Whitening, realign, whiten
from skscore._framework.fitting import Attributes
from skscore._framework.linear import (
    check_count_or_share,
    count_components,
    limit_to_rank,
)
from skscore._framework.saving import public
from skscore._framework.validation import RandomState, check_choice, make_generator
from skscore._ica_base import BaseICA, Coordinates, Solution
from skscore.densities import Adaptive, Density, LogCosh, Logistic, StudentT


@public
class ScoreMatchingICA(BaseICA):
    """Independent component analysis, with as many sources as dimensions.

    With s = ``transform(x)``, the log-density is Σ_k G_k(``scales_[k]`` s_k) and
    a constant. Principal directions beyond `n_components` stay in it as
    Gaussians.

    Parameters
    ----------
    n_components : int or float, default=None
        The number of sources. None takes the rank of the data, and a float between
        0 and 1 the fewest principal components that hold that share of the variance.
        With learnt densities, outliers and fills that would sway those do not count.
    density : str or Density, default="adaptive"
        The sources' log-density G. "adaptive" learns a shape for each source.
        "logistic", "logcosh" and "student_t" are fixed shapes with heavy tails,
        which cannot separate light-tailed sources. See :mod:`skscore.densities`.
    objective : {"score_matching", "likelihood"}, default="score_matching"
        What the unmixing matrix optimises. Densities are learnt alike under
        both. With learnt ones, outliers and silence are left out, and the
        likelihood takes over where score matching has no sound minimum.
    whiten : bool, default=True
        Whether score matching is done on whitened data, which makes the fit
        independent of units. False minimises the paper's objective in the
        coordinates given. The data is centred either way.
    max_iter : int, default=1000
        The most iterations to take.
    tol : float, default=None
        The fit stops when the root mean square of the preconditioned gradient
        on all rows is no larger. None takes a share of its sampling error.
    w_init : array-like of shape (n_components, n_features), default=None
        Filters to start from, in the coordinates of `components_`.
    warm_start : bool, default=False
        Whether `fit` continues from the last fit.
    random_state : int, RandomState or Generator, default=None
        Seeds the starting filters.
    verbose : int, default=0
        1 prints a line an iteration.

    Attributes
    ----------
    mean_ : ndarray of shape (n_features,)
        The mean of each feature. In the directions that `n_components` drops, it
        leaves out outliers and rows with a fill value.
    components_ : ndarray of shape (n_components_, n_features)
        The unmixing matrix. Sources have unit variance, and come in order of
        the variance that they project back.
    mixing_ : ndarray of shape (n_features, n_components_)
        The mixing matrix. The largest entry of each column is positive.
    n_components_ : int
        The number of sources.
    explained_variance_ratio_ : ndarray of shape (n_components_,)
        The variance that each source projects back, as a share of the data's. Where
        sources correlate, the shares need not add up to that of all together.
    density_ : Density
        The G of each source.
    scales_ : ndarray of shape (n_components_,)
        What each source is multiplied by before G.
    n_iter_ : int
        The number of iterations taken.
    converged_ : bool
        Whether the gradient fell below the tolerance.
    loss_curve_ : ndarray of shape (n_iter_,)
        The loss at each iteration. Early ones are minus the log-likelihood, less a
        constant, and on long data use a subsample.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if `X` had any.

    Examples
    --------
    >>> import numpy as np
    >>> from skscore import ScoreMatchingICA
    >>> from skscore.metrics import amari_distance
    >>> rng = np.random.default_rng(0)
    >>> mixing = rng.normal(size=(3, 3))
    >>> X = rng.laplace(size=(5000, 3)) @ mixing.T
    >>> ica = ScoreMatchingICA(random_state=0).fit(X)
    >>> amari_distance(ica.components_, mixing) < 0.03
    True
    """

    _densities: ClassVar[dict[str, type[Density]]] = {
        "adaptive": Adaptive,
        "logistic": Logistic,
        "logcosh": LogCosh,
        "student_t": StudentT,
    }
    _posterior = staticmethod(propagate)

    def __init__(
        self,
        n_components: float | None = None,
        *,
        density: str | Density = "adaptive",
        objective: str = "score_matching",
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
        self.objective = objective
        self.whiten = whiten
        self.max_iter = max_iter
        self.tol = tol
        self.w_init = w_init
        self.warm_start = warm_start
        self.random_state = random_state
        self.verbose = verbose

    @property
    def explained_variance_ratio_(self) -> Floats:
        """The share of the data's variance that each source projects back."""
        check_is_fitted(self)
        total = np.square(to_numpy(self._std)).sum()
        return np.square(to_numpy(self.mixing_)).sum(axis=0) / total

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_count_or_share(self.n_components)
        check_choice("objective", self.objective, ("score_matching", "likelihood"))

    def _count_components(self, variances: Floats) -> int:
        return limit_to_rank(
            count_components(self.n_components, variances), len(variances)
        )

    def _coordinates(self, white: Whitening, X: Array) -> tuple[int, Coordinates]:
        """Do not let outliers or fills choose which directions are kept."""
        count, coordinates = super()._coordinates(white, X)
        learnt = isinstance(self._new_density(), Adaptive)
        if not learnt or (self.n_components or white.rank) >= white.rank:
            return count, coordinates
        faults = np.zeros(X.shape[0], dtype=bool)
        for _ in range(MOST_ROUNDS):
            rows = coordinates.rows(X, self._pass_dtype())
            start = without_faults(rows, coordinates.basis)[0]
            if not (start.is_swayed and (start.dropped > faults).any()):
                break
            faults |= start.dropped
            sound = whiten(compute_moments(X, 1.0 - faults))
            count = count_components(self.n_components, sound.variances[: white.rank])
            kept = realign(white, sound, count)
            coordinates = Coordinates(kept, np.eye(count), coordinates.steps)
        return count, coordinates

    def _basis(self, white: Coordinates) -> Floats:
        # Relative steps need white rows, so `whiten=False` changes the loss instead.
        return white.basis

    def _solve(
        self, rows: Rows, coordinates: Coordinates, n_components: int
    ) -> Solution:
        scales = ones = np.ones(n_components)
        if self._is_warm():
            filters = self._last_filters(coordinates, n_components)
            filters *= self.scales_[:, None]
            scales = np.linalg.norm(filters, axis=1)
        elif self.w_init is None:
            # Drawn for standardised features, the start is the same in any units.
            rng = make_generator(self.random_state)
            filters = rng.standard_normal((n_components, self.n_features_in_))
            filters = filters * reciprocal(coordinates.white.std) @ coordinates.decoder
        else:
            filters = self._in_coordinates(
                "w_init", self.w_init, coordinates, n_components
            )
        start = Experts(unit_rows(filters), scales, ones, self._new_density())
        stretch = None
        if not self.whiten:
            stretch = np.linalg.inv(np.linalg.qr(coordinates.decoder, mode="r"))
        goal = Goal(self.objective == "score_matching", stretch, self.tol)
        axes = coordinates.encoder * coordinates.white.std
        solver = CompleteSolver(rows, start, axes, warm=self._is_warm())
        return solver.stages(goal), partial(
            solver.describe, cells=coordinates.cells, coarse=coordinates.is_coarse
        )

    def _weights(self) -> Floats:
        return np.ones(len(self.scales_))

    def _expert_attributes(
        self, experts: Experts, coordinates: Coordinates
    ) -> Attributes:
        log_volume = coordinates.log_volume
        log_volume -= np.linalg.slogdet(experts.filters).logabsdet
        log_volume += log_normalisers(experts.density, experts.weights).sum()
        return {"_log_constant": -float(log_volume)}

    def _draw_experts(self, n_samples: int, rng: np.random.Generator) -> Floats:
        sources = draw_sources(self.density_, self._weights(), n_samples, rng)
        return sources @ (self.mixing_ / self.scales_).T
