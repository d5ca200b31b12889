"""Operations on large square matrices that need few temporaries."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.linalg import lapack

from skscore._core.data.arrays import Floats

Indices = NDArray[np.intp]

# A strip of so many rows stays in cache while it is transposed.
STRIP = 256


def rows_of(matrix: sparse.csr_array) -> Indices:
    """Return the row of each stored entry."""
    return np.arange(matrix.shape[0]).repeat(matrix.indptr[1:] - matrix.indptr[:-1])


def strips(size: int) -> list[slice]:
    """Cut the rows of a matrix, so that temporaries stay in cache."""
    return [slice(first, first + STRIP) for first in range(0, size, STRIP)]


def reordered(matrix: Floats, order: Indices) -> Floats:
    """Return the rows and columns of `matrix` in this `order`."""
    result = np.empty((len(order),) * 2, matrix.dtype)
    for strip in strips(len(order)):
        matrix[order[strip]].take(order, axis=1, out=result[strip], mode="clip")
    return result


def exceeds(matrix: Floats, floor: float) -> bool:
    """Say whether every eigenvalue of a symmetric matrix is above `floor`."""
    lowered = matrix.copy()
    lowered.flat[:: len(matrix) + 1] -= floor
    return not lapack.dpotrf(lowered.T, overwrite_a=True, clean=False)[1]


def mirrored(matrix: Floats) -> Floats:
    """Copy the lower triangle over the upper, in place."""
    for strip in strips(len(matrix)):
        matrix[strip, strip.stop :] = matrix[strip.stop :, strip].T
        corner = matrix[strip, strip]
        np.copyto(corner, corner.T, where=~np.tri(len(corner), dtype=bool))
    return matrix
