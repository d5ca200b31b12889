"""Normalise and sample one-dimensional densities, whatever their G."""

import numpy as np

from skscore._core.arrays import Floats
from skscore.densities import Density


def _masses(density: Density, weights: Floats, step: float) -> tuple[Floats, Floats]:
    """Return nodes, and the log of the mass of exp(αG) that each stands for."""
    # Under s = sinh(t) even power tails fall exponentially, and then equal steps
    # in t give an error that falls exponentially too.
    t = np.arange(-30, 30 + step / 2, step)
    nodes = np.sinh(t)
    with np.errstate(over="ignore", divide="ignore"):
        values = density.log_density(np.tile(nodes, (len(weights), 1)).T)
    return nodes, values * weights + np.log(step * np.cosh(t))[:, None]


def log_normalisers(density: Density, weights: Floats) -> Floats:
    """Return log ∫ exp(α_k G_k(s)) ds for each component."""
    _, masses = _masses(density, weights, step=0.03)
    peaks = masses.max(axis=0)
    return peaks + np.log(np.exp(masses - peaks).sum(axis=0))


def draw_sources(
    density: Density, weights: Floats, n_samples: int, rng: np.random.Generator
) -> Floats:
    """Draw from each exp(α_k G_k) by inverting its distribution function."""
    nodes, masses = _masses(density, weights, step=0.01)
    masses = np.exp(masses - masses.max(axis=0))
    below = (np.cumsum(masses, axis=0) - masses / 2) / masses.sum(axis=0)
    levels = rng.random((len(weights), n_samples))
    for row, cdf in zip(levels, below.T, strict=True):
        row[:] = np.interp(row, cdf, nodes)
    return levels.T
