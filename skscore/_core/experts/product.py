"""Products of one-dimensional experts, the form that every model here takes.

For log q(x) = Σ_k α_k G(w_k·x), with g = G′ and y = Wx::

    ψ(x) = Σ_k α_k g(y_k) w_k
    J = mean[Σ_k α_k ‖w_k‖² g′(y_k) + ½ ‖ψ(x)‖²]

These are equations (10) and (12) of Hyvärinen (2005).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from skscore._core.data.arrays import (
    Array,
    Floats,
    centre,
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
    return sum(
        part.density.evaluate(project(block, part.filters), 1)[0]
        @ like(part.pulls, block)
        for part in product
    )


@dataclass(frozen=True)
class ProductKernels:
    """A fitted product's functions of rows that are not yet centred."""

    subspace: Subspace
    product: Product
    log_constant: float

    @property
    def width(self) -> int:
        return len(self.product[0].weights)

    def log_density(self, block: Array) -> Array:
        values = log_density(centre(block, self.subspace.mean), self.product)
        values += self.log_constant
        return values if self.subspace.is_whole else values + self.subspace.fall(block)

    def gradient(self, block: Array) -> Array:
        psi = score_function(centre(block, self.subspace.mean), self.product)
        if self.subspace.is_whole:
            return psi
        return psi + self.subspace.fall(block, gradient=True)

    def losses(self, block: Array, units: Floats) -> Array:
        """Return each row's term of J, in the coordinates ``x / units``."""
        block, laplacian, psi = centre(block, self.subspace.mean), 0, 0
        for part in self.product:
            g, g1 = part.density.evaluate(project(block, part.filters), 1, 2)
            pulls = part.pulls * units
            laplacian += g1 @ like(np.vecdot(pulls, part.filters * units), block)
            psi += g @ like(pulls, block)
        return laplacian + 0.5 * squared_lengths(psi)

    def standardise(self, block: Array) -> Array:
        return (
            centre(block, self.subspace.mean) @ like(self.subspace.reference, block).T
        )
