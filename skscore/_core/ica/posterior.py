"""The posterior mean of independent sources, by expectation propagation.

Each source sees the noisy row, and what the other sources make of it, as one reading
with a Gaussian error. That error is the same for all rows, so the source's own
posterior mean is one curve, which a table holds. Readings are of G's argument.

Under strong noise little matters but the prior's covariance, which score matching
leaves wrong wherever the model is. So the prior is first brought to the data's.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import logsumexp

from skscore._core.data.arrays import Floats
from skscore._core.experts.densities import Adaptive
from skscore._core.experts.product import Experts, Product

# Nodes are 0.025 apart where G has detail, and a twentieth of their size far from it.
_CORE, _SPACING, _HALF = 0.5, 0.05, 160
_NODES = _CORE * np.sinh(_SPACING * np.arange(-_HALF, _HALF + 1))
_WIDTHS, _READINGS = np.gradient(_NODES), _NODES[::2]
_GAPS = _NODES - _READINGS[:, None]
# The sources agree in so many steps, and a tilt is found in so many.
_STEPS, _TILT_STEPS = 8, 16
# Keeps a variance positive where nearly all the mass is at one or two nodes.
_RIDGE = 1e-6
# The log of a mass too small to count, yet not so small that `exp` slows down.
_NOTHING = -80


def _masses(logs: Floats) -> Floats:
    """Return the shares of the nodes, which lie along the last axis."""
    logs = np.maximum(logs - logs.max(axis=-1, keepdims=True), _NOTHING)
    masses = np.exp(logs, dtype=np.float32) * _WIDTHS
    return masses / masses.sum(axis=-1, keepdims=True)


def _tilts(value: Floats, s: Floats) -> tuple[Floats, Floats]:
    """Return a and b ≥ 0 that standardise exp(G − a s − b s²/2), and its variance then.

    They minimise its log integral plus b/2, by Newton steps that halve on failure.
    """
    terms = np.stack([s, (s * s - 1) / 2], axis=1)
    best, trial, step = np.zeros((3, len(s), 2))
    least, variance = np.full(len(s), np.inf), np.ones(len(s))
    for _ in range(_TILT_STEPS):
        logs = value - (trial[:, None] @ terms)[:, 0]
        masses, loss = _masses(logs), logsumexp(logs, axis=1, b=_WIDTHS)
        means = np.vecdot(terms, masses[:, None])
        centred = terms - means[..., None]
        curvature = centred * masses[:, None] @ centred.mT + _RIDGE * np.eye(2)
        held = (trial[:, 1] == 0) & (means[:, 1] < 0)
        curvature[held] *= np.eye(2)
        newton = np.linalg.solve(curvature, means[..., None])[..., 0]
        better = loss < least
        best[better], least[better] = trial[better], loss[better]
        variance[better] = 2 * means[better, 1] + 1
        step = np.where(better[:, None], newton, step / 2)
        trial = np.maximum(best + step, [-np.inf, 0])
    return best, variance


def _prior(experts: Experts, unknown: Floats) -> tuple[Experts, list[Floats]]:
    """Return experts of about unit variance, and their G, g and g′ at the nodes.

    A wide one is tilted by a Gaussian, and a narrow one is stretched. A learnt peak is
    right under weak noise, so it is stretched by as much as the noise leaves `unknown`.
    """
    density, unit = experts.density, experts.scales[:, None]
    t = np.tile(_NODES, (len(unit), 1)) + np.reshape(density._middle, (-1, 1))
    value, g, g1 = (terms.T for terms in density.evaluate(t.T, 0, 1, 2))
    tilts, variance = _tilts(value, s := t / unit)
    a, b = np.hsplit(tilts, 2)
    terms = [value - (a + b * s / 2) * s, g - (a + b * s) / unit, g1 - b / unit**2]
    share = unknown if isinstance(density, Adaptive) else 1
    scales = experts.scales * np.clip(variance, _RIDGE, 1) ** (share / 2)
    return replace(experts, scales=scales), terms


def _shifts(value: Floats, g: Floats, g1: Floats, precision: float) -> Floats:
    """Return how far one source's posterior mean lies from each reading."""
    logs = value - precision / 2 * _GAPS**2
    best = logs.argmax(axis=1)
    gap, bend = _NODES[best] - _READINGS, precision - np.minimum(g1[best], 0)
    # A posterior that falls between the nodes is narrow enough to be Gaussian.
    narrow = bend * _WIDTHS[best] ** 2 > 1
    peak = gap + (g[best] - precision * gap) / bend
    return np.where(narrow, peak, np.vecdot(_masses(logs), _GAPS))


def propagate(product: Product, trust: Floats) -> Callable[[Floats], Floats]:
    """Return the posterior mean of white rows, under noise of precision `trust`."""
    units = product[0].directions
    experts, prior = _prior(product[0], units**2 @ (1 / (trust + 1)))
    filters, springs = experts.filters, experts.scales**-2.0
    # A Gaussian covers the directions that the filters leave out, or nearly so.
    covered, axes = np.linalg.eigh(units.T @ units)
    rest = np.diag(trust) + axes * np.maximum(1 - covered, 0) @ axes.T
    # The other sources reach each one as Gaussians, whose means `forces` move.
    covariance = np.linalg.inv(rest + units.T @ units)
    back = filters @ covariance
    coupling = back @ filters.T
    variances = coupling.diagonal().copy()
    np.fill_diagonal(coupling, 0)
    gains = (np.vecdot(back @ rest, back) + coupling**2 @ springs) / variances
    coupling /= gains
    table = np.array(list(map(_shifts, *prior, gains / variances))) / variances[:, None]
    slopes = np.diff(table) / np.diff(_READINGS)
    middle, sources = experts.density._middle, np.arange(len(filters))

    def solve(noisy: Floats) -> Floats:
        alone = noisy * trust @ back.T / gains
        forces = np.zeros_like(alone)
        for _ in range(_STEPS):
            readings = alone + forces @ coupling
            t = readings - middle
            places = (np.arcsinh(t / _CORE) / _SPACING + _HALF) / 2
            at = places.clip(0, _HALF - 1).astype(np.intp)
            slope = slopes[sources, at]
            wanted = table[sources, at] + slope * (t - _READINGS[at])
            step = wanted + springs * readings - forces
            # Each row takes the share of its step that leaves the least to do.
            effect = step - (slope + springs) * (step @ coupling)
            gain, size = (np.vecdot(a, effect / springs) for a in (step, effect))
            forces += np.minimum(abs(gain) / (size + 1e-300), 1)[:, None] * step
        return noisy * trust @ covariance + forces @ back

    return solve
