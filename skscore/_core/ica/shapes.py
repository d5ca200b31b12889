"""Learn each source's density, in closed form, by score matching in one dimension.

For g = Σ_b θ_b φ_b, the loss mean[g′ + g²/2] is ½ θᵀAθ − bᵀθ, with A = mean[φφᵀ]
and b = −mean[φ′]. The φ_b are t, 1, u, u², ..., where u = tanh(t), and t is a source
whose outer deciles have been moved to ±1.
"""

from functools import cache
from itertools import product

import numpy as np

from skscore._core.data.arrays import (
    Array,
    Floats,
    as_float,
    column_sums,
    like,
    namespace,
    project,
    squared_lengths,
    to_numpy,
)
from skscore._core.data.rows import Rows
from skscore._core.experts.densities import Adaptive
from skscore._core.experts.polynomials import LINE, derivative_table, tanh_terms
from skscore._core.experts.product import Experts
from skscore._core.experts.quadrature import log_normalisers, variances
from skscore._core.ica.likeliest import likeliest, mean_statistics
from skscore._core.ica.silence import voice

# Degrees in u: enough for tails and skew, and enough for edges and modes.
SIMPLE, FULL = 2, 7
# The terms t, 1 and u, which make a shape with one peak and no ripples.
_PLAIN = 3
# The least half-width of a unit source while unmixing. A finer shape would model
# what leaks into a sparse source from the others, and so hold on to it.
_NARROWEST = {SIMPLE: 0.5, FULL: 0.25}
# The least penalty on the variance of g′, which keeps ties from making spikes.
_LEAST_SMOOTHING = 0.001
# Near a Gaussian, a penalty of order 1 undoes the stress that J lays on fine detail.
# Its size, and the power of a source's strength by which it fades: while unmixing, and
# in the reported density, which must also serve rows of another time or place.
_WEAK_SMOOTHING, _REPORTED_SMOOTHING = (1.5, 3), (6, 5)
# The largest mean of −g′; discrete sources would get peaks without limit.
_SHARPEST = 100
# Keeps A definite for sources of few values, and g smooth between those values.
_RIDGE = 1e-5
# Where tanh has levelled off, g points inwards by this over the variance, but by no
# less than the second. So tails fall slowly only where the variance shows that they do.
_FALL, _LEAST_FALL = 0.7, 0.1
# The best of all directions in noise gains about so many nats for each dimension.
_SEARCH = 1.5
# A shape that misses its source's variance by this factor is fitted by likelihood. That
# costs some `score`, so it is phased in over these gains in nats, which are more than
# heavy tails alone give.
_MISPLACED, _CLEAR_GAIN = 2, (0.1, 0.25)
# Each set of the three rules for tails that may bind.
_BINDING = np.array(list(product([0.0, 1.0], repeat=3))[1:])[:, None, :]


@cache
def _tables(degree: int) -> tuple[Floats, Floats, Floats]:
    """Return φ′ by term, its covariance over a wide range, and the rules for tails.

    G is normalisable if its line falls and g points inwards where tanh has levelled
    off. The rules give the line's slope, and the outward g at t = ±4.
    """
    slopes = derivative_table(degree)[:, 2, LINE:-1]
    terms = tanh_terms(np.linspace(-3, 3, 61)[:, None], LINE, degree + 1)[0]
    signs = (-1.0) ** np.arange(degree + 1)
    rules = np.array([np.eye(degree + 2)[0], [4, *signs**2], [4, *-signs]])
    return slopes, np.cov(slopes @ terms, bias=True), rules


def _bound_tails(normals: Floats, shares: Floats, fall: Floats) -> Floats:
    """Return the nearest `shares` of an orthonormal basis whose tails `fall`."""
    excess = (shares[:, None, :] @ normals)[:, 0] + np.outer(fall, [0, 1, 1])
    inner = normals.mT @ normals
    systems = inner * _BINDING[..., None] * _BINDING[..., None, :]
    systems += (1 - _BINDING)[..., None] * np.eye(3)
    pushes = np.maximum(np.linalg.solve(systems, (excess * _BINDING)[..., None]), 0)
    gains = np.vecdot(pushes[..., 0], excess - 0.5 * (inner @ pushes)[..., 0])
    best = pushes[gains.argmax(axis=0), np.arange(len(shares))]
    return shares - (normals @ best)[..., 0]


class Shapes:
    """What `rows` show of the sources' densities; a `few` of them give the deciles.

    If they are mostly `quiet`, each shape is that of the rows where the other sources
    are loud. Only those show a leak, and a pause in all then makes no peak.
    """

    def __init__(
        self,
        rows: Rows,
        few: Rows,
        directions: Floats,
        degree: int,
        *,
        to_unmix: bool,
        quiet: bool = False,
    ) -> None:
        ranked = np.sort(to_numpy(project(few.data, directions)).T, axis=1)
        low, high = ranked[:, [len(few) // 10, -1 - len(few) // 10]].T.astype(float)
        narrowest = _NARROWEST[degree]
        if not to_unmix:
            # Ties leave no gap between the deciles, and a filter can make few rows tie.
            deviations = np.abs(ranked - ranked[:, [len(few) // 2]]).mean(axis=1)
            least = np.clip((4 * len(ranked) / len(few)) ** 2, _RIDGE**0.5, narrowest)
            narrowest = np.maximum(deviations / 4, least)
        scales = 1 / np.maximum((high - low) / 2, narrowest)
        filters, location = scales[:, None] * directions, scales * (low + high) / 2
        self._directions, self._scales, self._location = directions, scales, location
        self._weak = _WEAK_SMOOTHING if to_unmix else _REPORTED_SMOOTHING
        self._sparse = to_unmix & ((high - low) / 2 < _NARROWEST[FULL])

        def kernel(block: Array, weight: Array = None) -> list[Array]:
            t = project(block, filters)
            centred = as_float(t - like(location, t), "float64")
            terms = tanh_terms(centred, LINE, degree + 1)
            ends = namespace(t).stack([terms[:, at, :] for at in (0, 1, -1)], axis=1)
            if quiet:
                others = squared_lengths(block)[:, None] - (t / like(scales, t)) ** 2
                # A sparse source's own events are too few to spare.
                others += like(np.where(self._sparse, np.inf, 0), t)
                heard = voice(others / max(len(scales) - 1, 1))
                ends *= like(heard.T[:, None, :], ends)
            return [(ends if weight is None else ends * like(weight, ends)) @ terms.mT]

        # A product of two powers of u is another power, so three rows give them all.
        (ends,) = rows.mean(kernel, Adaptive._bulk * len(scales))
        ends /= ends[:, 1:2, 1:2]
        powers, exponents = (
            np.hstack([ends[:, 1, 1:], ends[:, 2, 2:]]),
            np.arange(-1, degree + 2),
        )
        products = powers[:, exponents + exponents[:, None]]
        products[:, 0] = products[:, :, 0] = ends[:, 0]

        slopes, broad_roughness, self._rules = _tables(degree)
        steepness = slopes @ products @ slopes.T
        self._mean = products[:, 0, 1]
        self._variance = products[:, 0, 0] - self._mean**2 + _RIDGE
        self._target, self._noise = -products[:, 1] @ slopes.T, steepness / rows.worth
        self._roughness = steepness - self._target[:, :, None] * self._target[:, None]
        self._gram = products[:, :-1, :-1] + _RIDGE * np.eye(degree + 2)
        self._gram += (_RIDGE + 2 / rows.worth) * broad_roughness
        self._sharp = self._solve(np.full(len(scales), _LEAST_SMOOTHING))
        # A short sample shows peaks that are not there.
        self._limit = min(max(rows.worth / len(scales) / 2, 3), _SHARPEST)
        self._strength = np.vecdot(self._sharp[1], self._sharp[1])
        # The mean of −g′ for a source of unit variance: 1 if it is Gaussian.
        self.sharpness = np.minimum(self._strength, self._limit) * scales**2

    def _solve(self, smoothing: Floats) -> tuple[Floats, Floats]:
        """Return orthonormal functions, simplest first, and g's share of each."""
        metric = self._gram + smoothing[:, None, None] * self._roughness
        basis = np.linalg.inv(np.linalg.cholesky(metric))
        shares = np.vecdot(basis, self._target[:, None])
        # Shrink the finer shares by their sampling noise.
        noise = np.vecdot(basis @ self._noise, basis)[:, _PLAIN:]
        fine = shares[:, _PLAIN:]
        fine *= 1 - 2 * noise / np.maximum(fine**2 + 1e-30, 2 * noise)
        return basis, shares

    def experts(self, smoothing: float) -> Experts:
        """Return the shapes; with `smoothing` up to 1, weak ones lose their detail."""
        basis, shares = self._sharp
        if smoothing:
            # Fisher information over a Gaussian's, not counting far tails.
            strength = np.maximum(self._strength * np.minimum(self._variance, 1), 1)
            weak, power = self._weak
            extra = 2 * _LEAST_SMOOTHING + weak / strength**power
            basis, shares = self._solve(_LEAST_SMOOTHING + smoothing * extra)
        shares = shares.copy()
        # Flat tails would let a sparse source ignore the few rows that define it.
        shares[self._sparse, _PLAIN:] = 0
        shares /= np.maximum(np.vecdot(shares, shares) / self._limit, 1)[:, None]
        fall = np.clip(_FALL / self._variance, _LEAST_FALL, 1)
        shares = _bound_tails(basis @ self._rules.T, shares, fall)
        density = Adaptive()
        density.location_ = self._location
        density.coefficients_ = (shares[:, None] @ basis)[:, 0]
        density.coefficients_[:, 0] = np.minimum(density.coefficients_[:, 0], 0)
        return Experts(self._directions, self._scales, np.ones(len(shares)), density)

    def describe(self, rows: Rows, smoothing: float) -> tuple[Experts, Array]:
        """Return the shapes, or others under which new rows would be clearly likelier.

        Also say which sources the rows cannot tell from a Gaussian.
        """
        experts = self.experts(smoothing)
        density, weights = experts.density, experts.weights
        assert isinstance(density, Adaptive)
        shapes = density.coefficients_
        line = np.c_[-np.ones_like(weights), self._mean] / self._variance[:, None]
        gaussians = np.pad(line, [(0, 0), (0, FULL)])
        # Akaike's correction, for the shape's terms and for the search of its filter.
        chance = (FULL + _SEARCH * len(shapes)) / rows.worth

        def kernel(block: Array, weight: Array = None) -> list[Array]:
            values = density.log_density(project(block, experts.filters))
            return [column_sums(values, weight)]

        def gains() -> Floats:
            entropies = (1 + np.log(2 * np.pi * self._variance)) / 2
            (means,) = rows.mean(kernel, experts.width)
            return means - log_normalisers(density, weights) + entropies

        gain, ratios = gains(), variances(density, weights) / self._variance
        matched = shapes.copy()
        weak, worse = np.abs(gain) < chance, gain < chance
        shapes[worse], gain[worse] = gaussians[worse], 0
        if (off := np.maximum(ratios, 1 / ratios) > _MISPLACED).any():
            before, filters = shapes.copy(), experts.filters[off]
            means = mean_statistics(rows, filters, self._location[off], FULL)
            roughness = (_LEAST_SMOOTHING + 2 / rows.worth) * _tables(FULL)[1]
            for k, own in zip(np.flatnonzero(off), means, strict=True):
                # At the rows, where `score` looks, g stays near that of score matching.
                tie = self._gram[k] / (matched[k] @ self._gram[k] @ matched[k])
                own, cost = own + tie @ matched[k], roughness + tie
                shapes[k] = likeliest(gaussians[k], own, cost, rows.worth)
            shares = np.interp(gains() - gain - chance, _CLEAR_GAIN, [0, 1])
            shapes += (1 - shares)[:, None] * (before - shapes)
            weak &= shares == 0
        return experts, weak
