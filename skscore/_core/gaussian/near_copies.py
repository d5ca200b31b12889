"""Features that their neighbours almost determine, in the choice and in the refit."""

import numpy as np
from scipy import sparse

from skscore._core.data.arrays import Floats
from skscore._core.gaussian.square import Indices, strips

# A feature's own share of variance must be so many rows' worth, for true edges to stand
# above the chance ones that it magnifies. Beyond the second, it magnifies little.
_TELLING_ROWS, _MOST_BLUR = 30, 0.2
# With less of its variance left than this, a feature slows the sweeps tenfold.
_TIGHT = 0.1
# A step solves for the edges and variances of those features; so many take 0.1 s.
_MOST_ENTRIES = 2000


def blur_copies(correlation: Floats, n_samples: float) -> Floats:
    """Return S as if noise kept every feature some way from its nearest other.

    The difference of two near copies is magnified in K, and so are its chance
    correlations, which would then pass any penalty that true edges pass.
    """
    nearest = np.empty(len(correlation))
    for strip in strips(len(correlation)):
        sizes = np.abs(correlation[strip])
        np.fill_diagonal(sizes[:, strip], 0)
        nearest[strip] = sizes.max(axis=1)
    closest = np.sqrt(1 - min(_TELLING_ROWS / n_samples, _MOST_BLUR))
    if nearest.max(initial=0) <= closest:
        return correlation
    kept = np.sqrt(closest / np.maximum(nearest, closest))
    blurred = correlation * kept * kept[:, None]
    np.fill_diagonal(blurred, 1)
    return blurred


def tight_features(graph: sparse.csr_array, residuals: Floats) -> Indices:
    """Return those with the least variance given their neighbours."""
    tight = np.argsort(residuals)[: np.count_nonzero(residuals < _TIGHT)]
    counts = np.diff(sparse.tril(graph[tight][:, tight], format="csr").indptr)
    return tight[counts.cumsum() <= _MOST_ENTRIES]


def newton_step(W: Floats, features: Indices, fixed: Floats) -> None:
    """Raise log det W in the entries among `features` that are not marked `fixed`.

    A sweep moves one feature at a time, and a near copy holds it in place.
    """
    units = np.zeros((len(W), len(features)))
    units[features, np.arange(len(features))] = 1
    K = np.linalg.solve(W, units)[features]
    C, gradient = np.linalg.inv(K), np.where(fixed, 0, K)
    # Without constraints the step is C G C. One multiplier holds each fixed entry.
    i, j = np.nonzero(np.triu(fixed))
    effects = C[i][:, i] * C[j][:, j] + C[i][:, j] * C[j][:, i]
    multipliers = np.zeros_like(K)
    multipliers[i, j] = np.linalg.solve(effects, (C @ gradient @ C)[i, j])
    step = np.where(fixed, 0, C @ (gradient - multipliers - multipliers.T) @ C)
    step = (step + step.T) / 2
    # So damped, no step can leave the positive definite matrices.
    length = np.sqrt(abs(np.vdot(K @ step, step @ K)))
    W[np.ix_(features, features)] += step / (1 + length)
