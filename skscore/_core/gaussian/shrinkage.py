"""How far to shrink the correlations of few rows before a refit, and towards what.

They move towards those of one common factor. Moving them towards zero would lose
that factor, and with it the variance of any sum of features.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from skscore._core.data.arrays import Floats
from skscore._core.gaussian.square import rows_of

# With so many rows for each neighbour, shrinking gains under 1 / 400 nats a feature.
_AMPLE_ROWS = 100
# An edge was chosen for looking strong, so it holds more noise than one given in
# advance: the square of the two standard errors that it takes to stand out.
_SELECTION_NOISE = 4
# A factor that matters has twice the variance of the next, and is found to 2%.
_POWER_STEPS = 6
# Real data has heavy tails, which about double the sampling variance of a loading.
_LOADING_NOISE = 2
# A feature that is left under this share of the mean variance is shrunk less.
_USUAL_SPREAD = 0.5
# A feature keeps this share of its variance given its neighbours. With less, the
# likelihood may have no maximum, and the sweeps towards it crawl.
_LEAST_RESIDUAL = 1e-3
# Added to every variance, so that no regression is exactly singular.
_JITTER = 1e-9


def common_factor(correlation: Floats, n_samples: float) -> Floats:
    """Return the loadings of the first principal component, less their noise."""
    size = len(correlation)
    # Unlike a fixed vector, this start follows the order and signs of the features.
    axis = correlation[np.einsum("ij,ij->i", correlation, correlation).argmax()]
    for _ in range(_POWER_STEPS):
        axis = correlation @ (axis / np.linalg.norm(axis))
    variance = float(np.linalg.norm(axis))
    # What the features do not share adds this much to the component's variance.
    unshared = (1 + size / n_samples) * max(1 - variance / size, 0)
    sizes = np.abs(axis) / variance * max(variance - unshared, 0) ** 0.5
    noise = _LOADING_NOISE * np.mean((1 - sizes**2) ** 2) / n_samples
    if noise:
        sizes += noise / max(sizes.var(), noise) * (sizes.mean() - sizes)
    return np.sign(axis) * np.minimum(sizes, (1 - _LEAST_RESIDUAL) ** 0.5)


def choose_shrinkage(
    graph: sparse.csr_array,
    regress: Callable[[Floats], Floats],
    loadings: Floats,
    n_samples: float,
) -> tuple[Floats, Floats]:
    """Return the share to shrink each feature by, and what to add to its variance.

    The share is that of noise in the regressions of features on their neighbours.
    `regress` returns those, as rows of K, given what to add to each variance.
    """
    rows, columns = rows_of(graph), graph.indices
    degrees, own = np.diff(graph.indptr) - 1.0, 1 - loadings**2
    crowding = float(degrees @ degrees / degrees.sum() / n_samples)
    scarcity = 1 - 1 / max(_AMPLE_ROWS * crowding, 1)
    # A feature may have more neighbours than there are rows, so this needs a ridge.
    ridge = scarcity * crowding / 2 * own + _JITTER
    entries = regress(ridge)
    variances = 1 / entries[rows == columns]
    squares = (entries * variances[rows]) ** 2
    from_ridge = np.bincount(rows, squares * ridge[columns])
    residuals = np.maximum(variances - from_ridge, 0)
    signal = (squares * own[columns])[rows != columns].sum()
    noise = scarcity * _SELECTION_NOISE * (degrees @ residuals) / n_samples
    share = float(noise / (noise + signal)) if noise else 0.0
    # A near copy is known more exactly than the rest, and their share would swamp it.
    left = residuals / own
    usual = max(_USUAL_SPREAD * left[degrees > 0].mean(), _JITTER)
    shares = share * np.minimum(left / usual, 1)
    # The ridge spoils the fit of an exact copy, though by less than this.
    surely_left = np.maximum(residuals - from_ridge, 0) + shares * own
    return shares, np.maximum(_LEAST_RESIDUAL - surely_left, _JITTER)
