"""A step of the refit for features that their neighbours almost determine.

A sweep moves one feature at a time, and a near copy holds it in place. The entries
of W among all such features are therefore moved together.
"""

import numpy as np
from scipy import sparse

from skscore._core.data.arrays import Floats
from skscore._core.gaussian.square import Indices

# With less of its variance left than this, a feature slows the sweeps tenfold.
_TIGHT = 0.1
# A step solves for the edges and variances of those features; so many take 0.1 s.
_MOST_ENTRIES = 2000


def tight_features(graph: sparse.csr_array, residuals: Floats) -> Indices:
    """Return those with the least variance given their neighbours."""
    tight = np.argsort(residuals)[: np.count_nonzero(residuals < _TIGHT)]
    counts = np.diff(sparse.tril(graph[tight][:, tight], format="csr").indptr)
    return tight[counts.cumsum() <= _MOST_ENTRIES]


def newton_step(W: Floats, features: Indices, fixed: Floats) -> None:
    """Raise log det W in the entries among `features` that are not marked `fixed`."""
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
