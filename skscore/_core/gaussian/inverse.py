"""The inverse of a sparse precision, and the repair of one that has none."""

from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import LinAlgError, eigvalsh, lapack

from skscore._core.data.arrays import Floats
from skscore._core.gaussian.square import Indices, mirrored, reordered, strips

# LAPACK inverts a matrix of this side in the time that one elimination takes to set up.
_SMALL = 400
# It does so many operations in the time of one by a sparse product.
_DENSE_ADVANTAGE = 60
# A stage that eliminates fewer features saves less than its copy of the result costs.
_FEWEST_GONE = 50
# A model whose variances are so many times the data's is as good as singular.
_MOST_VARIANCE = 100


class _Stage(NamedTuple):
    """Features that are gone: their slopes on the rest, and their own variances."""

    gone: Indices
    rest: Indices
    slopes: sparse.csr_array
    noise: Floats


def _unconnected(matrix: sparse.csr_array) -> Floats:
    """Mark features with few neighbours, of which no two share an edge."""
    size, degrees = matrix.shape[0], np.diff(matrix.indptr)
    chosen, blocked = np.zeros((2, size), dtype=bool)
    for node in np.argsort(degrees, kind="stable").tolist():
        # Beyond this, eliminating a feature costs more than it saves.
        if degrees[node] * _DENSE_ADVANTAGE > size:
            break
        if not blocked[node]:
            chosen[node] = True
            blocked[matrix.indices[matrix.indptr[node] : matrix.indptr[node + 1]]] = 1
    return chosen


def _extended(covariance: Floats, slopes: sparse.csr_array, noise: Floats) -> Floats:
    """Append features that are regressions on the others, plus this much `noise`."""
    old = len(covariance)
    result = np.empty((old + len(noise),) * 2)
    result[:old, :old] = covariance
    for strip in strips(len(noise)):
        rows = slopes[strip] @ covariance
        columns = np.ascontiguousarray(rows.T)
        result[old:, :old][strip], result[:old, old:][:, strip] = rows, columns
        result[old:, old:][strip.start :, strip] = slopes[strip.start :] @ columns
    mirrored(result[old:, old:])[np.diag_indices(len(noise))] += noise
    return result


class Definite:
    """A sparse positive definite K, factorised; any other raises `LinAlgError`.

    Features that share no edge are each a regression on the rest, plus independent
    noise. They are eliminated in stages, so that only a small core is dense.
    """

    def __init__(self, precision: sparse.csr_array, shift: float = 0.0) -> None:
        self.precision, self.shift = precision, shift  # what `repair` added
        self.log_det = 0.0
        self._stages: list[_Stage] = []
        matrix, core = precision, np.arange(precision.shape[0])
        while (
            len(core) > _SMALL and (gone := _unconnected(matrix)).sum() > _FEWEST_GONE
        ):
            pivots = matrix.diagonal()[gone]
            if pivots.min() <= 0:
                raise LinAlgError
            others = matrix[:, ~gone]
            slopes = others[gone]
            slopes.data /= -pivots.repeat(np.diff(slopes.indptr))
            matrix = others[~gone] + others[gone].T @ slopes
            self._stages.append(_Stage(core[gone], core[~gone], slopes, 1 / pivots))
            self.log_det += float(np.log(pivots).sum())
            core = core[~gone]
        self._factor, failed = lapack.dpotrf(
            matrix.toarray().T, overwrite_a=True, clean=False
        )
        if failed:
            raise LinAlgError
        self.log_det += 2 * float(np.log(self._factor.diagonal()).sum())

    @cached_property
    def covariance(self) -> Floats:
        """The inverse of K."""
        inverse, stages = self._factor, self._stages[::-1]
        if inverse.size:
            inverse = mirrored(lapack.dpotri(inverse, overwrite_c=True)[0].T)
        if not stages:
            return inverse
        place = np.argsort(np.concatenate([stages[0].rest, *(s.gone for s in stages)]))
        for _, rest, slopes, noise in stages:
            layout = place[rest][slopes.indices], slopes.indptr
            moved = sparse.csr_array((slopes.data, *layout), slopes.shape)
            inverse = _extended(inverse, moved, noise)
        return reordered(inverse, place)


def make_definite(precision: sparse.csr_array, correlation: Floats) -> Definite:
    """Return K, with its diagonal raised if it is not safely positive definite."""
    size = len(correlation)
    with suppress(LinAlgError):
        model = Definite(precision)
        if model.covariance.trace() <= _MOST_VARIANCE * size:
            return model
    # No direction has more variance in the data than the largest eigenvalue of S.
    widest = eigvalsh(correlation, subset_by_index=[size - 1] * 2)[0]
    shift = float(1 / widest - eigvalsh(precision.toarray(), subset_by_index=[0, 0])[0])
    return Definite(precision + shift * sparse.eye_array(size, format="csr"), shift)
