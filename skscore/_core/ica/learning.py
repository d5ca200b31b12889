"""Learn each source's density, in closed form, by score matching in one dimension.

For g = Σ_b θ_b φ_b, the loss mean[g′ + g²/2] is ½ θᵀAθ − bᵀθ, with A = mean[φφᵀ]
and b = −mean[φ′]. The φ_b are t, 1, u, u², ..., where u = tanh(t).
"""

from functools import cache, partial
from itertools import product

import numpy as np

from skscore._core.data.arrays import Array, Floats
from skscore._core.data.rows import Rows
from skscore._core.experts.densities import Adaptive
from skscore._core.experts.polynomials import LINE, ONE, derivative_table, tanh_terms
from skscore._core.experts.product import Experts
from skscore._core.ica.placement import Placement

_DEGREE = 7
# The least penalty on the variance of g′; without it, ties would make spikes.
_LEAST_SMOOTHING = 0.001

# φ and φ′ as combinations of the terms from t to u**(degree + 1).
_, _VALUES, _SLOPES, _ = derivative_table(_DEGREE)[:, :, LINE:-1].transpose(1, 0, 2)


@cache
def _broad_roughness() -> Floats:
    """Return the covariance of φ′ over a wide range, where data may be absent."""
    terms = tanh_terms(np.linspace(-3, 3, 61)[:, None], LINE, _DEGREE + 1)[0]
    return np.cov(_SLOPES @ terms, bias=True)


# G is normalisable if its line falls and g points inwards at the ends of the range
# of tanh. The rows give the line's slope, and the outward g there at |t| = 4.
_TAIL_RULES = np.array(
    [
        np.eye(_DEGREE + 2)[0],
        [4, *np.ones(_DEGREE + 1)],
        [4, *-((-1.0) ** np.arange(_DEGREE + 1))],
    ]
)
_BINDING = np.array(list(product([0.0, 1.0], repeat=3))[1:])[:, None, :]


def _bound_tails(basis: Floats, shares: Floats, fall: Floats) -> Floats:
    """Return the nearest `shares` of an orthonormal `basis` whose tails `fall`."""
    normals = basis @ _TAIL_RULES.T
    excess = (shares[:, None, :] @ normals)[:, 0] + np.outer(fall, [0, 1, 1])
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
        # The largest mean of −g′; a short sample shows peaks that are not there.
        self._sharpest = min(max(len(rows) / len(gram) / 2, 3), 80)
        self._variance = gram[:, 0, 0] - gram[:, 0, 1] ** 2
        self._target = -products[:, ONE - LINE] @ _SLOPES.T
        self._noise = steepness / len(rows)
        self._roughness = steepness - (
            self._target[:, :, None] * self._target[:, None] / gram[:, 1:2, 1:2]
        )
        self._gram = gram + (1e-5 + 2 / len(rows)) * _broad_roughness()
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
            * self._sharpest
            / np.maximum(np.vecdot(shares, shares), self._sharpest)[:, None]
        )
        place, density = self._placement, Adaptive()
        density.location_ = place.location
        # Tails may fall slowly only where the variance shows that they do.
        shares = _bound_tails(
            basis, shares, np.clip(0.7 / (self._variance + 1e-9), 0.1, 1)
        )
        density.coefficients_ = (shares[:, None] @ basis)[:, 0]
        density.coefficients_[:, 0] = np.minimum(density.coefficients_[:, 0], 0)
        return Experts(place.directions, place.scales, np.ones(len(shares)), density)
