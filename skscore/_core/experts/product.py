"""Products of one-dimensional experts, the form that every model here takes.

For log q(x) = Σ_k α_k G(w_k·x), with g = G′ and y = Wx::

    ψ(x) = Σ_k α_k g(y_k) w_k
    J = mean[Σ_k α_k ‖w_k‖² g′(y_k) + ½ ‖ψ(x)‖²]

These are equations (10) and (12) of Hyvärinen (2005).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add

import numpy as np

from skscore._core.data.arrays import (
    Array,
    Floats,
    like,
    namespace,
    project,
    squared_lengths,
)
from skscore._core.experts.densities import Density
from skscore._core.linear.subspace import Subspace


class StandardNormal(Density):
    """G(s) = −s²/2, for the directions that a model leaves Gaussian."""

    _mixes_gaussians = True

    def log_density(self, s: Array) -> Array:
        return -0.5 * s * s

    def derivatives(self, s: Array) -> Sequence[Array]:
        xp = namespace(s)
        return -s, xp.full_like(s, -1.0), xp.zeros_like(s)

    def evaluate(self, s: Array, *orders: int) -> list[Array]:
        return [-s] if orders == (1,) else super().evaluate(s, *orders)


@dataclass(frozen=True)
class Experts:
    """Factors ``exp(weights[k] * G_k(scales[k] * directions[k] @ x))``."""

    directions: Floats  # (n_experts, n_dimensions)
    scales: Floats
    weights: Floats  # α
    density: Density

    @classmethod
    def gaussian(cls, directions: Floats) -> "Experts":
        """Return standard normal experts."""
        ones = np.ones(len(directions))
        return cls(directions, ones, ones, StandardNormal())

    @cached_property
    def filters(self) -> Floats:
        """The rows w_k."""
        return self.scales[:, None] * self.directions

    @cached_property
    def pulls(self) -> Floats:
        """The rows α_k w_k, so that ψ = g(y) @ pulls."""
        return self.weights[:, None] * self.filters

    @property
    def width(self) -> int:
        """The number of columns that a block of rows should leave room for."""
        return len(self.weights) * self.density._bulk

    def blurred(self, cells: Floats) -> "Experts":
        """Widen each expert that is narrower than rounding to these `cells`."""
        blur = np.sqrt(squared_lengths(self.filters @ cells.T) / 12)
        return replace(self, scales=self.scales / np.maximum(blur, 1))


Product = Sequence[Experts]


def log_density(block: Array, product: Product) -> Array:
    """Return log q for each row."""
    return sum(
        part.density.log_density(project(block, part.filters))
        @ like(part.weights, block)
        for part in product
    )


def score_function(block: Array, product: Product) -> Array:
    """Return ψ for each row."""
    pulls = (
        part.density.evaluate(project(block, part.filters), 1)[0]
        @ like(part.pulls, block)
        for part in product
    )
    return reduce(add, pulls)


@dataclass(frozen=True)
class ProductKernels:
    """A fitted product's functions of rows that are not yet centred.

    J is measured in the coordinates ``x / units``.
    """

    subspace: Subspace
    product: Product
    log_constant: float
    units: Floats

    @property
    def width(self) -> int:
        return self.product[0].width

    def log_density(self, block: Array) -> Array:
        values = self._log_density(self.subspace.centre(block)) + self.log_constant
        return values if self.subspace.is_whole else values + self.subspace.fall(block)

    def gradient(self, block: Array) -> Array:
        psi = score_function(self.subspace.centre(block), self.product)
        if self.subspace.is_whole:
            return psi
        return psi + self.subspace.fall(block, gradient=True)

    def losses(self, block: Array) -> Array:
        return self._losses(self.subspace.centre(block))

    def gains(self, block: Array) -> Array:
        centred = self.subspace.centre(block)
        return self.subspace.normal_losses(centred) - self._losses(centred)

    def _log_density(self, centred: Array) -> Array:
        return log_density(centred, self.product)

    @cached_property
    def _scaled(self) -> list[tuple[Experts, Floats, Floats]]:
        """Each part with its pulls and its α‖w‖², in `units`."""
        filters = [part.filters * self.units for part in self.product]
        return [
            (part, part.weights[:, None] * own, part.weights * squared_lengths(own))
            for part, own in zip(self.product, filters, strict=True)
        ]

    def _losses(self, centred: Array) -> Array:
        laplacians, psis = [], []
        for part, pulls, bends in self._scaled:
            g, g1 = part.density.evaluate(project(centred, part.filters), 1, 2)
            laplacians.append(g1 @ like(bends, centred))
            psis.append(g @ like(pulls, centred))
        return reduce(add, laplacians) + 0.5 * squared_lengths(reduce(add, psis))


@dataclass(frozen=True)
class GaussianKernels(ProductKernels):
    """The same for one Gaussian, whose ψ is a single product with its `precision`."""

    precision: Floats

    def _log_density(self, centred: Array) -> Array:
        white = centred @ like(self.product[0].directions.T, centred)
        return -0.5 * squared_lengths(white)

    @cached_property
    def _slopes(self) -> Floats:
        return self.precision * self.units

    def _losses(self, centred: Array) -> Array:
        laplacian = float(self._slopes.diagonal() @ self.units)
        return 0.5 * squared_lengths(centred @ like(self._slopes, centred)) - laplacian
