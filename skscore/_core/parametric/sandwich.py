"""The covariance of an estimate that minimises a mean over rows."""

import numpy as np
from scipy.linalg import qr

from skscore._core.data.arrays import Floats
from skscore._core.linear.moments import reciprocal

# Ten times what rounding makes of a zero eigenvalue, as a share of the largest. A real
# one can be little more, as with a quadratic in calendar years.
NOTHING = 1e-14


def scaled_eigh(matrix: Floats) -> tuple[Floats, Floats, Floats]:
    """Decompose a matrix, scaled to an even diagonal and norm 1; add the scale."""
    scale = reciprocal(np.sqrt(np.abs(np.diag(matrix))))
    values, vectors = np.linalg.eigh(matrix * scale * scale[:, None])
    largest = np.abs(values).max(initial=1)
    return values / largest, vectors, scale / np.sqrt(largest)


def sandwich(hessian: Floats, outer: Floats) -> Floats:
    """Return A⁻¹BA⁻¹ for the Hessian A and the rows' mean `outer` gradient B.

    A parameter that the data leaves open has an infinite variance, and NaN beside it.
    """
    # A change that leaves the density as it is changes no row's loss.
    values, vectors, scale = scaled_eigh(outer)
    shares = vectors[:, values < NOTHING]
    idle = np.where(scale > 0, scale, 1)[:, None] * shares
    own = np.abs(np.diag(hessian))
    shares = shares[:, np.vecdot(idle.T, idle.T @ hessian) <= 0.05 * own @ idle**2]
    undetermined = np.abs(shares).max(axis=1, initial=0) > 1e-3

    # Hold one parameter of each such change fixed, and the rest have errors.
    free = np.ones(len(scale), dtype=bool)
    if shares.size:
        free[qr(shares.T, mode="r", pivoting=True)[1][: shares.shape[1]]] = False
    half = np.zeros((len(free), 0))
    if free.any():
        values, vectors, scale = scaled_eigh(hessian[np.ix_(free, free)])
        flat = values < NOTHING
        undetermined[free] |= (np.abs(vectors[:, flat]) > 0.05).any(axis=1)
        half = np.zeros((len(free), np.count_nonzero(~flat)))
        half[free] = scale[:, None] * vectors[:, ~flat] / np.sqrt(values[~flat])
    bread = half @ half.T
    covariance = bread @ outer @ bread
    covariance = (covariance + covariance.T) / 2
    covariance[undetermined] = covariance[:, undetermined] = np.nan
    covariance[undetermined, undetermined] = np.inf
    return covariance
