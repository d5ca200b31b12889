"""Choose a graph: a sparse precision K of standardised features with correlation S.

K minimises ½ tr(KSK) − tr K + Σ_{i≠j} alpha_ij |K_ij| (Lin, Drton and Shojaie 2016).
Each round solves for a working set of entries, then lets in those outside it that
break the optimality conditions.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skscore._core.data.arrays import Floats
from skscore._core.gaussian.square import Indices, exceeds, rows_of, strips
from skscore._core.gaussian.working_set import WorkingSet
from skscore._core.linear.moments import Moments
from skscore._core.optimize.solvers import Progress

# One penalty for all pairs, or a symmetric matrix of them.
Penalty = float | Floats

# A correlation with an eigenvalue below this counts as singular.
_SINGULAR = 1e-4
# With such a one, a diagonal of K above this, or above 2 / alpha, is running away.
# The least shift of S is its reciprocal.
_RUNAWAY = 100
# Zeros within this share of their penalty join the set, as they tend to break next.
_NEAR_MISS = 0.03
# The set at most doubles in a round, or takes in so many entries a feature.
_LEAST_ROOM = 4
# A round reduces the violation among the zeros by this factor.
_GAIN_PER_ROUND = 100
# A sparse product beats a dense one up to this share of entries.
_MOST_SPARSE = 0.05
# A feature's own share of variance must be so many rows' worth, for true edges to stand
# above the chance ones that it magnifies. Beyond the second, it magnifies little.
_TELLING_ROWS, _MOST_BLUR = 30, 0.2


class Solution(NamedTuple):
    """K, and what was added to the diagonal of S to find it."""

    precision: sparse.csr_array
    covariance_shift: float


def gaussian_loss(entries: Floats, products: Floats, diagonal: Floats) -> float:
    """Return J = ½ tr(KSK) − tr K, from entries of K and the same ones of KS."""
    return float(np.vdot(entries, products) / 2 - diagonal.sum())


def largest_alpha(correlation: Floats) -> float:
    """Return the smallest penalty that leaves no edge."""
    return float(np.abs(np.triu(correlation, 1)).max(initial=0))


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


def product_with(precision: sparse.csr_array, matrix: Floats) -> Floats:
    """Return ``precision @ matrix`` by the faster of the two products."""
    full = precision.nnz > _MOST_SPARSE * matrix.size
    return (precision.toarray() if full else precision) @ matrix


def _places_beyond(matrix: Floats, limit: Floats) -> Indices:
    """Return where a square matrix exceeds a limit in size, as flat indices."""
    found = [np.empty(0, dtype=np.intp)]
    for strip in strips(len(matrix)):
        beyond = np.abs(matrix[strip]) > (limit[strip] if limit.ndim else limit)
        found.append(np.flatnonzero(beyond) + strip.start * len(matrix))
    return np.concatenate(found)


def _typical_and_least(alpha: Penalty) -> tuple[float, float]:
    """Return a usual penalty, forbidding ones aside, and the least positive one."""
    if not isinstance(alpha, np.ndarray):
        return (alpha, alpha) if alpha < 1 else (0.0, 1.0)
    pairs = alpha[np.tri(len(alpha), k=-1, dtype=bool)]
    free = pairs[pairs < 1]
    typical = float(np.median(free)) if len(free) else 0.0
    return typical, float(pairs.min(where=pairs > 0, initial=1))


class Correlation:
    """S, and the problems that it poses for any penalty.

    Where a `refit` will take the values from the `exact` S, the `matrix` that chooses
    the edges is blurred.
    """

    def __init__(self, moments: Moments, *, refit: bool) -> None:
        self.exact = self.matrix = np.ascontiguousarray(moments.correlation)
        if refit:
            self.matrix = blur_copies(self.exact, moments.n_samples)
        self._single = self.matrix.astype(np.float32)

    @cached_property
    def is_singular(self) -> bool:
        return not exceeds(self.matrix, _SINGULAR)

    def solve(
        self, alpha: Penalty, tol: float, start: Solution | None = None
    ) -> Iterator[Progress[Solution]]:
        """Yield the result of each round.

        For a singular S and a small penalty there is no minimum. That shows as a
        diagonal that runs away, and only then, or if `start` needed it, is the
        diagonal of S raised.
        """
        size = len(self.matrix)
        layout = np.arange(size), np.arange(size + 1)
        identity = sparse.csr_array((np.ones(size), *layout), self.matrix.shape)
        precision, was_shifted = start or (identity, 0.0)
        typical, least = _typical_and_least(alpha)
        needed, margin = max(typical, 1 / _RUNAWAY), _NEAR_MISS * least
        shift = needed if was_shifted else 0.0
        cap = np.inf if shift else 2 / max(typical, 2 / _RUNAWAY)
        while True:
            widened, safe = self._widen(precision, alpha, margin)
            working = WorkingSet(self.matrix, widened, alpha, shift)
            while True:
                loss, worst, outside = working.inspect()
                yield Progress(Solution(precision, shift), loss, worst, worst <= tol)
                working.improve(max(tol, outside / _GAIN_PER_ROUND), cap)
                precision = working.matrix()
                if working.values.max() > cap:
                    cap = np.inf
                    if self.is_singular:
                        precision, shift = identity, needed
                        break
                if working.drift() >= safe:
                    break

    def _widen(
        self, precision: sparse.csr_array, alpha: Penalty, margin: float
    ) -> tuple[sparse.csr_array, float]:
        """Return K with the zeros that may enter, and how far the rest are from it."""
        size, entries = len(self.matrix), precision.data
        places = rows_of(precision) * size + precision.indices
        # float32 halves the time, where its rounding is far within the margin.
        rough = 100 * np.finfo(np.float32).eps * entries.max(initial=0) < margin
        S = self._single if rough else self.matrix
        rounded = entries.astype(S.dtype), precision.indices, precision.indptr
        product = product_with(sparse.csr_array(rounded, S.shape), S)
        product.ravel()[places] = np.nan
        limit = np.asarray(alpha - margin, S.dtype)
        # The gradient is the mean of KS and SK, so one of the two must be large.
        rows, columns = np.divmod(_places_beyond(product, limit), size)
        mirrored = product[columns, rows]
        limit = limit[rows, columns] if limit.ndim else limit
        excess = np.abs(product[rows, columns] + mirrored) / 2 - limit
        once = (rows < columns) | (np.abs(mirrored) <= limit)
        entering = np.flatnonzero(once & (excess > 0))
        room = max(len(entries), _LEAST_ROOM * size) // 2
        if len(entering) > room:
            bar = np.partition(excess[entering], -room)[-room]
            entering, margin = entering[excess[entering] >= bar], margin - float(bar)
        rows, columns = rows[entering], columns[entering]
        places = np.concatenate([places, rows * size + columns, columns * size + rows])
        order = np.argsort(places)
        rows, columns = np.divmod(places[order], size)
        values = np.concatenate([entries, np.zeros(2 * len(entering))])[order]
        starts = np.searchsorted(rows, np.arange(size + 1))
        return sparse.csr_array((values, columns, starts), shape=S.shape), margin
