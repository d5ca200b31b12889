"""Learn each source's density, in closed form, by score matching in one dimension.

For g = Σ_b θ_b φ_b, the loss mean[g′ + g²/2] is ½ θᵀAθ − bᵀθ, with A = mean[φφᵀ]
and b = −mean[φ′]. The φ_b are t, 1, u, u², ..., where u = tanh(t).
"""

from functools import cache, partial
from itertools import product

import numpy as np

from skscore._core.arrays import Array, Floats
from skscore._core.blocks import Rows
from skscore._core.experts import Experts
from skscore._core.placement import Placement
from skscore._core.polynomials import LINE, ONE, derivative_table, tanh_terms
from skscore.densities import Adaptive

_DEGREE = 7
# From |t| = 4 outwards, where tanh is flat, G falls by at least 0.1 a unit.
_TAIL_START, _TAIL_SLOPE = 4.0, 0.1
# The least penalty on the variance of g′; without it, ties would make spikes.
_LEAST_SMOOTHING = 0.001
# The largest mean of −g′.
_SHARPEST = 80.0

# φ and φ′ as combinations of the terms from t to u**(degree + 1).
_, _VALUES, _SLOPES, _ = derivative_table(_DEGREE)[:, :, LINE:-1].transpose(1, 0, 2)


@cache
def _broad_roughness() -> Floats:
    """Return the covariance of φ′ over a wide range, where data may be absent."""
    terms = tanh_terms(np.linspace(-3, 3, 61)[:, None], LINE, _DEGREE + 1)[0]
    return np.cov(_SLOPES @ terms, bias=True)


@cache
def _tail_rules() -> tuple[Floats, Floats]:
    """Return C and d, such that Cθ ≤ d makes the density normalisable."""
    ends = np.array([[_TAIL_START], [-_TAIL_START]])
    right, left = tanh_terms(ends, LINE, _DEGREE)[0].T
    rules = np.array([np.eye(_DEGREE + 2)[0], right, -left])
    return rules, np.array([0, -_TAIL_SLOPE, -_TAIL_SLOPE])


_BINDING = np.array(list(product([0.0, 1.0], repeat=3))[1:])[:, None, :]


def _bound_tails(basis: Floats, shares: Floats) -> Floats:
    """Return the nearest `shares` of an orthonormal `basis` that keep the rules."""
    rules, limits = _tail_rules()
    normals = basis @ rules.T
    excess = (shares[:, None, :] @ normals)[:, 0] - limits
    # With three rules, the dual problem is solved by trying each set that may bind.
    inner = normals.mT @ normals
    systems = inner * _BINDING[..., None] * _BINDING[..., None, :]
    systems += (1 - _BINDING)[..., None] * np.eye(3)
    pushes = np.maximum(np.linalg.solve(systems, (excess * _BINDING)[..., None]), 0)
    gains = np.vecdot(pushes[..., 0], excess - 0.5 * (inner @ pushes)[..., 0])
    best = pushes[gains.argmax(axis=0), np.arange(len(shares))]
    return shares - (normals @ best)[..., 0]


def _product_sums(block: Array, placement: Placement) -> list[Array]:
    terms = tanh_terms(placement.apply(block), LINE, _DEGREE + 1)
    return [terms @ terms.mT]


class Shapes:
    """What one pass shows of the sources' densities."""

    def __init__(self, rows: Rows, placement: Placement) -> None:
        kernel = partial(_product_sums, placement=placement)
        (products,) = rows.mean(kernel, 2 * len(placement.scales))
        # Summed in float32, the products of a discrete source can be indefinite.
        values, vectors = np.linalg.eigh(products)
        products = (
            products + (vectors * np.maximum(-2 * values, 0)[:, None]) @ vectors.mT
        )
        gram, steepness = (m @ products @ m.T for m in (_VALUES, _SLOPES))
        self._placement = placement
        self._variance = gram[:, 0, 0] - gram[:, 0, 1] ** 2
        self._target = -products[:, ONE - LINE] @ _SLOPES.T
        self._noise = steepness / len(rows)
        self._roughness = steepness - (
            self._target[:, :, None] * self._target[:, None] / gram[:, 1:2, 1:2]
        )
        self._gram = gram + (1e-5 + 1 / len(rows)) * _broad_roughness()
        self._gram += 1e-5 * np.eye(_DEGREE + 2)
        self._sharp = self._solve(np.full(len(gram), _LEAST_SMOOTHING))

    def _solve(self, smoothing: Floats) -> tuple[Floats, Floats]:
        """Return orthonormal functions, simplest first, and g's share of each."""
        metric = self._gram + smoothing[:, None, None] * self._roughness
        basis = np.linalg.inv(np.linalg.cholesky(metric))
        shares = np.vecdot(basis, self._target[:, None])
        # Beyond a line and one tanh, shrink each share by its sampling noise.
        noise = np.vecdot(basis @ self._noise, basis)[:, 3:]
        shares[:, 3:] *= np.maximum(1 - 2 * noise / (shares[:, 3:] ** 2 + 1e-30), 0)
        return basis, shares

    def experts(self, *, smooth: bool, least: float = 0.0) -> Experts:
        """Return the best-fitting densities, or smoothed ones.

        Smoothing draws a shape towards the Gaussian, and the more so the weaker it
        is. The gradient of J stresses fine detail, which a penalty of 1 would undo
        for a nearly Gaussian source; and weak shapes are those that do not last
        from one part of a recording to the next. `least` smooths strong
        shapes too.
        """
        basis, shares = self._sharp
        smoothing = np.full(len(shares), least)
        if smooth:
            # Fisher information over a Gaussian's, not counting far tails.
            strength = np.vecdot(shares, shares) * np.minimum(self._variance, 1)
            smoothing += 0.004 + 1.8 / np.maximum(strength, 1) ** 3
        if smoothing.any():
            basis, shares = self._solve(_LEAST_SMOOTHING + smoothing)
        # Discrete sources would otherwise get peaks without limit.
        shares = (
            shares
            * _SHARPEST
            / np.maximum(np.vecdot(shares, shares), _SHARPEST)[:, None]
        )
        place, density = self._placement, Adaptive()
        density.location_ = place.location
        density.coefficients_ = (_bound_tails(basis, shares)[:, None] @ basis)[:, 0]
        return Experts(place.directions, place.scales, np.ones(len(shares)), density)
