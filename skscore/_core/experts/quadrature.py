"""Normalise and sample one-dimensional densities, whatever their G."""

import numpy as np
from scipy.special import logsumexp, softmax

from skscore._core.data.arrays import Floats
from skscore._core.experts.densities import Density

# Nodes end near 1e38, beyond which even a tail of |s|^−1.15 holds next to nothing.
_REACH = 4.5
# Nodes are twice this apart near the middle, which resolves the sharpest learnt peak.
_STEP = 0.015


def grid(step: float = _STEP) -> tuple[Floats, Floats]:
    """Return nodes around zero, and the log of the width that each stands for."""
    # Nodes that spread faster and faster reach even power tails in a few hundred
    # steps, and equal steps in t give an error that falls exponentially.
    t = np.arange(-_REACH, _REACH + step / 2, step)
    inner = 2 * np.sinh(t)
    return np.sinh(inner), np.log(2 * np.cosh(inner) * np.cosh(t) * step)


def _masses(density: Density, weights: Floats, step: float) -> tuple[Floats, Floats]:
    """Return nodes, and the log of the mass of exp(αG) that each stands for."""
    nodes, log_widths = grid(step)
    nodes = np.tile(nodes, (len(weights), 1)).T + density._middle
    with np.errstate(over="ignore", divide="ignore"):
        values = density.log_density(nodes)
    return nodes, values * weights + log_widths[:, None]


def log_normalisers(density: Density, weights: Floats) -> Floats:
    """Return log ∫ exp(α_k G_k(s)) ds for each component."""
    _, masses = _masses(density, weights, _STEP)
    return logsumexp(masses, axis=0)


def variances(density: Density, weights: Floats) -> Floats:
    """Return the variance of each exp(α_k G_k)."""
    nodes, masses = _masses(density, weights, _STEP)
    shares = softmax(masses, axis=0)
    return (shares * (nodes - (shares * nodes).sum(axis=0)) ** 2).sum(axis=0)


def draw_sources(
    density: Density, weights: Floats, n_samples: int, rng: np.random.Generator
) -> Floats:
    """Draw from each exp(α_k G_k) by inverting its distribution function."""
    nodes, masses = _masses(density, weights, step=0.002)
    masses = softmax(masses, axis=0)
    below = np.cumsum(masses, axis=0) - masses / 2
    # Sorting and shuffling cost less than a search for each level.
    levels = np.sort(rng.random((len(weights), n_samples)))
    for row, cdf, own in zip(levels, below.T, nodes.T, strict=True):
        row[:] = np.interp(row, cdf, own)
    return rng.permuted(levels, axis=1, out=levels).T
