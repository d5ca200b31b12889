"""Estimate clean rows from noisy ones, with a product of experts as the prior.

A posterior is a function of the experts on white coordinates and of the noise's
precision along each, which returns the map from noisy rows to their posterior means.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from skscore._core.data.arrays import Array, Floats, like, to_numpy
from skscore._core.experts.product import Experts, Product
from skscore._core.linear.whitening import affine_map

Posterior = Callable[[Product, Floats], Callable[[Floats], Floats]]

_MOST_STEPS = 50
# A row is done when its step is this share of the posterior's deviation.
_TOLERANCE = 0.02
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(5)


def _spring(experts: Experts, y: Floats, variance: Floats) -> tuple[Floats, Floats]:
    """Return −g at `y`, and its slope, both averaged over an error of this variance."""
    reach = y * y
    reach += variance
    np.sqrt(reach, out=reach)
    if experts.density._mixes_gaussians:
        # The usual variational bound: a spring that matches g at ±reach.
        stiffness = experts.density.evaluate(reach, 1)[0] / reach
        stiffness *= -1
        return stiffness * y, stiffness
    # Any other shape takes Gauss-Hermite quadrature on five points.
    deviation, pull, slope, secant = (
        np.sqrt(variance),
        *np.zeros((3, *y.shape), y.dtype),
    )
    for node, weight in zip(
        _NODES.tolist(), (_WEIGHTS / _WEIGHTS.sum()).tolist(), strict=True
    ):
        g, g1 = experts.density.evaluate(y + node * deviation, 1, 2)
        pull -= weight * g
        slope -= weight * g1
        secant -= weight * node * g
    # Where G is flat or convex, the slope alone would allow a step without limit.
    least = np.maximum(secant / deviation, np.abs(pull) / (reach + 1))
    return pull, np.maximum(slope, least)


def _posterior_mean(noisy: Floats, trust: Floats, product: Product) -> Floats:
    """Run conjugate gradients on each white row; `trust` is the noise's precision."""
    filters, pulls = (
        [like(getattr(part, name), noisy) for part in product]
        for name in ("filters", "pulls")
    )
    squares = [w * w for w in filters]
    bends = [w * p for w, p in zip(filters, pulls, strict=True)]
    weights = [like(part.weights, noisy) for part in product]

    result, active = np.empty_like(noisy), np.arange(len(noisy))
    z = noisy * (trust / (trust + 1))
    spread = np.ones_like(z) / (trust + 1)
    direction, last_descent, last_gain = (
        np.zeros_like(z),
        np.zeros_like(z),
        np.ones_like(z[:, 0]),
    )
    for _ in range(_MOST_STEPS):
        springs = [
            _spring(part, z @ w.T, spread @ w2.T + 1e-20)
            for part, w, w2 in zip(product, filters, squares, strict=True)
        ]
        gradient = trust * (z - noisy) + sum(
            s[0] @ p for s, p in zip(springs, pulls, strict=True)
        )
        spread = 1 / (
            trust + sum(s[1] @ b for s, b in zip(springs, bends, strict=True))
        )
        descent = -gradient * spread
        carried = np.maximum(np.vecdot(gradient, last_descent - descent), 0) / last_gain
        direction = descent + carried[:, None] * direction
        last_descent, last_gain = descent, 1e-30 - np.vecdot(gradient, descent)

        curvature = 1e-30 + (direction * direction) @ trust
        for (_, stiffness), w, weight in zip(springs, filters, weights, strict=True):
            curvature += (stiffness * (direction @ w.T) ** 2) @ weight
        step = direction * (-np.vecdot(gradient, direction) / curvature)[:, None]
        result[active] = z = z + step
        going = np.vecdot(step, step / spread) > _TOLERANCE**2 * z.shape[1]
        if not going.any():
            break
        state = active, noisy, z, spread, direction, last_descent, last_gain
        active, noisy, z, spread, direction, last_descent, last_gain = (
            a[going] for a in state
        )
    return result


def variational(product: Product, trust: Floats) -> Callable[[Floats], Floats]:
    """Return the mean of the nearest Gaussian with independent white coordinates.

    The most probable row would be worse, as it collapses onto the experts' peaks.
    """
    return lambda noisy: _posterior_mean(noisy, like(trust, noisy), product)


def denoiser(
    mean: Floats,
    mixing: Floats,
    rank: int,
    product: Product,
    noise_std: float,
    posterior: Posterior | None,
    dtype: str,
) -> Callable[[Array], Array]:
    """Return the kernel that denoises rows, whose covariance is mixing @ mixing.T.

    Without a `posterior` the prior is Gaussian, and the kernel is one product.
    """
    axes, deviations, _ = np.linalg.svd(mixing, full_matrices=False)
    axes, deviations = axes[:, :rank], deviations[:rank]
    decoder = axes * deviations
    # Beyond these limits the answer no longer changes, but float32 would overflow.
    trust = np.clip(deviations / max(noise_std, 1e-6 * deviations[-1]), 1e-3, 1e6) ** 2
    if posterior is None:
        change = affine_map(mean, axes / -(trust + 1) @ axes.T, dtype)
        return lambda block: block + change(block)
    white = [replace(part, directions=part.directions @ decoder) for part in product]
    solve, encode = (
        posterior(white, trust),
        affine_map(mean, (axes / deviations).T, dtype),
    )

    def kernel(block: Array) -> Array:
        noisy = to_numpy(encode(block))
        change = solve(noisy) - noisy
        return block + like(like(change, noisy) @ like(decoder, noisy).T, block)

    return kernel
