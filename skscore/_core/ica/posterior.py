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

from skscore._core.data.arrays import Floats
from skscore._core.experts.product import Experts, Product

# Nodes are 0.025 apart where G has detail, and a twentieth of their size far from it.
_CORE, _SPACING, _HALF = 0.5, 0.05, 160
_NODES = _CORE * np.sinh(_SPACING * np.arange(-_HALF, _HALF + 1))
_WIDTHS, _READINGS = np.gradient(_NODES), _NODES[::2]
_GAPS = _NODES - _READINGS[:, None]
# Newton's method finds a tilt in so many steps, and the sources agree in as many.
_STEPS = 8
# The log of a mass too small to count, yet not so small that `exp` slows down.
_NOTHING = -80


def _masses(logs: Floats) -> Floats:
    """Return the shares of the nodes, which lie along the last axis."""
    logs = np.maximum(logs - logs.max(axis=-1, keepdims=True), _NOTHING)
    masses = np.exp(logs, dtype=np.float32) * _WIDTHS
    return masses / masses.sum(axis=-1, keepdims=True)


def _prior(experts: Experts, unknown: Floats) -> tuple[Experts, list[Floats]]:
    """Return experts of about unit variance, and their G, g and g′ at the nodes.

    A wide one is tilted by a Gaussian. A narrow one is stretched, by as much as the
    noise leaves of its source `unknown`, since under weak noise its peak is right.
    """
    t = np.tile(_NODES, (len(experts.scales), 1)) + np.reshape(
        experts.density._middle, (-1, 1)
    )
    value, g, g1 = (terms.T for terms in experts.density.evaluate(t.T, 0, 1, 2))
    unit = experts.scales[:, None]
    s, (lean, bend) = t / unit, np.zeros((2, *unit.shape))
    for _ in range(_STEPS):
        masses = _masses(value - (lean + bend * s / 2) * s)
        mean, square = (np.vecdot(masses, a)[:, None] for a in (s, s * s))
        spread = np.vecdot(masses, (s * s - square) ** 2)[:, None]
        lean += mean / np.maximum(square, 1)
        bend = np.maximum(bend + 2 * square * (square - 1) / spread, 0)
    value = value - (lean + bend * s / 2) * s
    terms = [value, g - (lean + bend * s) / unit, g1 - bend / unit**2]
    scales = experts.scales * np.minimum(square[:, 0], 1) ** (unknown / 2)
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
