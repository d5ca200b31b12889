"""What the complete and the overcomplete ICA share."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from math import log, pi
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array

from skscore._base import DensityModel
from skscore._core.data.arrays import (
    Array,
    Floats,
    as_float,
    float_type,
    is_dask,
    leading_signs,
    to_numpy,
)
from skscore._core.data.rounding import rounding_steps
from skscore._core.data.rows import Rows
from skscore._core.data.threads import cores
from skscore._core.experts.product import Experts, Product
from skscore._core.linear.whitening import Whitening, affine_map, log_volume, whiten
from skscore._core.optimize.solvers import Progress
from skscore._framework.fitting import (
    Attributes,
    check_iteration_parameters,
    fit_method,
    fit_task,
    run_solver,
    store,
)
from skscore._framework.linear import keep_moments
from skscore._framework.validation import (
    check_choice,
    check_data,
    check_variance,
    checked_moments,
    warn,
)
from skscore.densities import Adaptive, Density, WidthMixture

# Gradients summed in float32 are too coarse for a tolerance below this.
_FLOAT32_TOL = 1e-5
# Rows for each source: with which filters just pick out single rows, and enough.
_SCANT, _AMPLE = 3, 10

Solution = tuple[Iterator[Progress[Experts]], Callable[[Experts], Experts]]


@dataclass(frozen=True)
class Coordinates:
    """The solver's coordinates: the leading white ones, mapped by `basis`."""

    white: Whitening
    basis: Floats
    steps: Floats  # to which the features were rounded

    @property
    def rank(self) -> int:
        return len(self.basis)

    @cached_property
    def encoder(self) -> Floats:
        return self.basis @ self.white.components[: self.rank]

    @property
    def decoder(self) -> Floats:
        return self.white.mixing[:, : self.rank] @ np.linalg.inv(self.basis)

    @property
    def cells(self) -> Floats:
        """The edges of a rounding cell, one for each feature that was rounded."""
        return (self.encoder * self.steps).T[self.steps > 0]

    @property
    def is_coarse(self) -> bool:
        """Whether some feature varies less than its rounding does, as a rare flag."""
        return bool(np.any(self.steps**2 > 12 * self.white.std**2))

    @property
    def log_volume(self) -> float:
        """What the units of X and the dropped directions add to a log normaliser."""
        n_dropped = self.white.rank - self.rank
        return log_volume(self.white.mixing) + n_dropped / 2 * log(2 * pi)

    def rows(self, X: Array, dtype: str) -> Rows:
        """Return `X` in these coordinates."""
        variances = self.white.variances
        # Whitening amplifies rounding, so ill-conditioned data does it in float64.
        wide = dtype == "float64" or variances.min() < 1e-6 * variances.max()
        encode = affine_map(
            self.white.mean, self.encoder, "float64" if wide else float_type(X)
        )
        return Rows(X, dtype, lambda block: as_float(encode(block), dtype), self.rank)


def _check_density(density: Density) -> None:
    """Refuse a density whose derivatives are not those of its G."""
    s, h = np.array([[-2.3], [-0.7], [0.4], [1.9]]), 1e-5
    here, below, above = (density.evaluate(s + d, 0, 1, 2, 3) for d in (0, -h, h))
    if not np.allclose(
        here[0] - above[0],
        np.subtract(*map(density.log_density, (s, s + h))),
        rtol=1e-3,
        atol=1e-4 * h,
    ):
        raise ValueError(f"The evaluate and log_density of {density!r} disagree.")
    for order in (1, 2, 3):
        slope = (above[order - 1] - below[order - 1]) / (2 * h)
        if not np.allclose(here[order], slope, rtol=1e-3, atol=1e-4):
            raise ValueError(
                f"Derivative {order} of {density!r} does not match finite differences."
            )


def _warn_if_short(n_rows: int, n_features: int, n_sources: int) -> None:
    """Warn if the rows are too few, and say so if the columns would be enough."""
    turned = n_features >= _AMPLE * n_rows
    if n_sources > 1 and n_rows < (_AMPLE if turned else _SCANT) * n_sources:
        advice = "If X holds channels in rows, transpose it and pass X.T. " * turned
        warn(
            f"{n_rows} rows are too few to find {n_sources} sources. {advice}"
            f"Give {_AMPLE} rows or more for each, or lower n_components."
        )


def _arranged(experts: Experts, order: Array, signs: Floats) -> Experts:
    """Flip and reorder the directions without changing the model."""
    density, scales = experts.density._select(order, signs), experts.scales
    s = np.array([[0.4], [1.9]])
    if density is experts.density and not np.allclose(
        *map(density.log_density, (s, -s))
    ):
        scales = scales * signs  # a skewed G that all components share cannot flip
    directions = experts.directions * signs[:, None]
    return Experts(directions[order], scales[order], experts.weights[order], density)


class BaseICA(DensityModel):
    """Filters with one expert each, and Gaussians for the directions left over."""

    _densities: ClassVar[dict[str, type[Density]]]
    _n_samples: int | None = None  # given to `fit`; format 1 did not count them
    _white_mixing: Floats
    _gaussian_filters: Floats
    _gaussian_mixing: Floats
    mean_: Floats
    components_: Floats
    mixing_: Floats
    scales_: Floats
    density_: Density

    @abstractmethod
    def _count_components(self, variances: Floats) -> int:
        """Return the number of filters for data of these principal variances."""

    @abstractmethod
    def _basis(self, white: Coordinates) -> Floats:
        """Return the map from these white coordinates to the solver's."""

    @abstractmethod
    def _solve(
        self, rows: Rows, coordinates: Coordinates, n_components: int
    ) -> Solution:
        """Return the solver's iterates, and what makes the model of one."""

    @abstractmethod
    def _weights(self) -> Floats:
        """Return the paper's α."""

    @abstractmethod
    def _expert_attributes(
        self, experts: Experts, coordinates: Coordinates
    ) -> Attributes:
        """Return the fitted attributes that only this model has."""

    @fit_method
    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Learn the filters.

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
        self._check_parameters()
        with fit_task(self, X, y, max_subtasks=self.max_iter) as context:
            data = check_data(self, X, reset=not self._is_warm(), min_samples=2)
            if not is_dask(data) and data.shape[0] * data.shape[1] <= 4096:
                data = to_numpy(data)  # a device would only add its latency
            with cores.borrow():
                moments = checked_moments(self, data)
                if hasattr(self, "partial_fit"):
                    keep_moments(self, moments)
                self._n_samples = data.shape[0]
                white = whiten(moments)
                check_variance(white.rank)
                n_components, coordinates = self._coordinates(white, data)
                _warn_if_short(data.shape[0], data.shape[1], coordinates.rank)
                rows = coordinates.rows(data, self._pass_dtype())
                solver, finish = self._solve(rows, coordinates, n_components)

                def attributes(point: Experts) -> Attributes:
                    return self._attributes(coordinates, moments.dtype, finish(point))

                store(self, run_solver(self, context, solver, attributes, X, y))
        return self

    def _coordinates(self, white: Whitening, X: Array) -> tuple[int, Coordinates]:
        count = self._count_components(white.variances)
        steps = rounding_steps(X, white.std > 0)
        plain = Coordinates(white, np.eye(min(count, white.rank)), steps)
        return count, replace(plain, basis=self._basis(plain))

    def _check_parameters(self) -> None:
        check_iteration_parameters(self)
        check_choice("whiten", self.whiten, (True, False))
        check_choice("warm_start", self.warm_start, (True, False))
        if not isinstance(self.density, Density):
            check_choice("density", self.density, self._densities)
        elif isinstance(self.density, Adaptive | WidthMixture):
            if type(self.density) is not self._densities["adaptive"]:
                raise ValueError(
                    f"{type(self).__name__} cannot learn {self.density!r}. Pass "
                    'density="adaptive".'
                )
        else:
            _check_density(self.density)

    def _is_warm(self) -> bool:
        return self.warm_start and hasattr(self, "components_")

    def _pass_dtype(self) -> str:
        loose = self.tol is None or self.tol >= _FLOAT32_TOL
        return "float32" if loose and self.whiten else "float64"

    def _new_density(self) -> Density:
        if isinstance(self.density, Density):
            return deepcopy(self.density)
        return self._densities[self.density]()

    def _last_filters(self, coordinates: Coordinates, count: int) -> Floats:
        name = "The last fit's components_"
        return self._in_coordinates(name, self.components_, coordinates, count)

    def _in_coordinates(
        self, name: str, given: ArrayLike, coordinates: Coordinates, count: int
    ) -> Floats:
        """Check filters that apply to X, and return them in `coordinates`."""
        filters = check_array(to_numpy(given), input_name=name)
        if filters.shape != (count, self.n_features_in_):
            raise ValueError(
                f"{name} must have shape (n_components, n_features) = "
                f"{(count, self.n_features_in_)}; got {filters.shape}."
            )
        filters = filters @ coordinates.decoder
        if (
            np.linalg.matrix_rank(filters) < filters.shape[1]
            or not filters.any(1).all()
        ):
            raise ValueError(f"{name} must have non-zero rows that span the data.")
        return filters

    def _attributes(
        self, coordinates: Coordinates, dtype: str, experts: Experts
    ) -> Attributes:
        """Return the fitted attributes, in the space of X and in a fixed order."""
        white, rank = coordinates.white, coordinates.rank
        filters = experts.directions @ coordinates.basis
        deviations = np.linalg.norm(filters, axis=1)
        filters /= deviations[:, None]
        basis, triangle = np.linalg.qr(filters)
        # Under a fixed density, J can make two filters equal.
        triangle += np.finfo(np.float64).eps ** 2 * np.eye(rank)
        inverse = np.linalg.solve(triangle, basis.T)
        mixing = white.mixing[:, :rank] @ inverse

        signs = leading_signs(mixing)
        order = np.argsort(-np.square(mixing).sum(axis=0), kind="stable")
        experts = replace(
            experts, directions=filters, scales=experts.scales * deviations
        )
        experts = _arranged(experts, order, signs)
        return {
            "mean_": white.mean,
            "components_": experts.directions @ white.components[:rank],
            "mixing_": (mixing * signs)[:, order],
            "n_components_": len(order),
            "density_": experts.density,
            "scales_": experts.scales,
            "_white_mixing": white.mixing[:, :rank].copy(),
            "_gaussian_filters": white.components[rank:].copy(),
            "_gaussian_mixing": white.mixing[:, rank:].copy(),
            **self._subspace_attributes(white.std, white.axes, white.stray, dtype),
            **self._expert_attributes(experts, coordinates),
        }

    def _linear_map(self) -> tuple[Floats, Floats, Floats]:
        return self.mean_, self.components_, self.mixing_

    def _product(self) -> Product:
        experts = Experts(
            self.components_, self.scales_, self._weights(), self.density_
        )
        if len(self._gaussian_filters) == 0:
            return [experts]
        return [experts, Experts.gaussian(self._gaussian_filters)]

    def _covariance_root(self) -> Floats:
        return np.hstack([self._white_mixing, self._gaussian_mixing])

    def _draw(self, n_samples: int, rng: np.random.Generator) -> Floats:
        return self._draw_experts(n_samples, rng) + self._draw_gaussian(n_samples, rng)

    def _draw_gaussian(self, n_samples: int, rng: np.random.Generator) -> Floats:
        """Return centred draws in the directions that no expert covers."""
        mixing = self._gaussian_mixing
        return rng.standard_normal((n_samples, mixing.shape[1])) @ mixing.T

    @abstractmethod
    def _draw_experts(self, n_samples: int, rng: np.random.Generator) -> Floats:
        """Return centred draws in the directions that the experts cover."""
