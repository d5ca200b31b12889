"""A sparse precision K of standardised features, whose correlation is S.

K minimises ½ tr(KSK) − tr K + alpha Σ_{i≠j} |K_ij| (Lin, Drton and Shojaie 2016).
Each round solves for a working set of entries, then lets in those outside it that
break the optimality conditions.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.linalg import eigvalsh, lapack

from skscore._core.data.arrays import Floats
from skscore._core.optimize.solvers import Progress

Indices = NDArray[np.intp]

# A correlation with an eigenvalue below this counts as singular.
_SINGULAR = 1e-4
_STEPS_PER_ROUND = 300
# Where those steps do not suffice, up to this many entries are solved for directly.
_MOST_DIRECT = 1200


class Solution(NamedTuple):
    """K, and what was added to the diagonal of S to find it."""

    precision: sparse.csr_array
    covariance_shift: float


def _exceeds(matrix: Floats, floor: float) -> bool:
    """Say whether every eigenvalue of a symmetric matrix is above `floor`."""
    shifted = matrix.copy()
    shifted.flat[:: len(matrix) + 1] -= floor
    return lapack.dpotrf(shifted.T, overwrite_a=True, clean=False)[1] == 0


def gaussian_loss(entries: Floats, products: Floats, diagonal: Floats) -> float:
    """Return J = ½ tr(KSK) − tr K, from entries of K and the same ones of KS."""
    return float(np.vdot(entries, products) / 2 - diagonal.sum())


def largest_alpha(correlation: Floats) -> float:
    """Return the smallest penalty that leaves no edge."""
    return float(np.abs(np.triu(correlation, 1)).max(initial=0))


def _is_dense(precision: sparse.csr_array) -> bool:
    """Say whether so many entries cost as much as a full matrix."""
    degrees = np.diff(precision.indptr).astype(np.float64)
    return bool(degrees @ degrees > 8 * len(degrees) ** 2)


def _times_s(
    correlation: Floats, pattern: sparse.csr_array, rows: Indices
) -> Callable[[Floats], Floats]:
    """Return the map from the entries of K in `pattern` to the same entries of KS."""
    size, columns = len(correlation), pattern.indices
    if _is_dense(pattern):
        places, full = rows * size + columns, np.zeros((size, size))

        def multiply(entries: Floats) -> Floats:
            full.ravel()[places] = entries
            return (full @ correlation).take(places)

        return multiply

    # Each row of K meets only the block of S that its own entries pick out.
    counts = np.diff(pattern.indptr)[rows]
    starts = np.concatenate([[0], np.cumsum(counts)])
    partners = np.arange(starts[-1]) - np.repeat(
        starts[:-1] - pattern.indptr[rows], counts
    )
    values = correlation.take(
        np.repeat(columns * np.intp(size), counts) + columns[partners]
    )
    return sparse.csr_array(
        (values, partners, starts), shape=(len(rows),) * 2
    ).__matmul__


def _violation(entries: Floats, gradient: Floats, penalty: Floats) -> float:
    """Return how far the entries are from meeting the optimality conditions."""
    slack = np.abs(gradient + penalty * np.sign(entries)) - penalty * (entries == 0)
    return float(slack.max(initial=0))


def _solve_directly(
    S: Floats, i: Indices, j: Indices, entries: Floats, alpha: float
) -> Floats:
    """Take Newton steps in the entries K_ij, i ≤ j, dropping each that reaches zero."""
    hessian = sum(
        (a[:, None] == b) * S[np.ix_(c, d)]
        for a, b, c, d in [(i, i, j, j), (j, j, i, i), (i, j, j, i), (j, i, i, j)]
    )
    # A diagonal entry stands in K once, and the others twice.
    share = np.where(i == j, 0.5, 1.0)
    hessian *= np.outer(share, share)
    pull = np.where(i == j, 1.0, -2 * alpha * np.sign(entries))
    entries = entries.copy()
    for _ in range(min(30, 20_000 // len(entries))):
        kept = np.flatnonzero(entries)
        _, goal, failed = lapack.dposv(hessian[np.ix_(kept, kept)], pull[kept])
        if failed:
            break
        crossing = (goal * entries[kept] < 0) & (i != j)[kept]
        reach = np.where(
            crossing, entries[kept] / np.where(crossing, entries[kept] - goal, 1), 1
        )
        entries[kept] += reach.min() * (goal - entries[kept])
        if not crossing.any():
            break
        entries[kept[reach.argmin()]] = 0
    return entries


def _solve_within(
    correlation: Floats,
    start: sparse.csr_array,
    alpha: float,
    shift: float,
    tol: float,
    cap: float,
) -> sparse.csr_array:
    """Improve the stored entries by accelerated proximal steps, with restarts."""
    rows = np.repeat(np.arange(len(correlation)), np.diff(start.indptr))
    mirror = np.argsort(start.indices, kind="stable")
    diagonal = (rows == start.indices).astype(np.float64)
    penalty, times_s = alpha * (1 - diagonal), _times_s(correlation, start, rows)

    def gradient_at(entries: Floats) -> Floats:
        product = times_s(entries)
        return (product + product[mirror]) / 2 + shift * entries - diagonal

    entries, gradient = start.data, gradient_at(start.data)
    ahead, gradient_ahead, run, curvature = entries, gradient, 0, 2.0
    for index in range(_STEPS_PER_ROUND):
        trial = ahead - gradient_ahead / curvature
        bound = penalty / curvature
        trial -= np.minimum(np.maximum(trial, -bound), bound)
        new_gradient, step = gradient_at(trial), trial - ahead
        bend, length = step @ (new_gradient - gradient_ahead), step @ step
        if bend > curvature * length:
            curvature = 1.2 * bend / length
            continue
        advance = trial - entries
        run = 0 if step @ advance < 0 else run + 1
        momentum = run / (run + 3)
        # The loss is quadratic, so the gradient ahead needs no product of its own.
        ahead = trial + momentum * advance
        gradient_ahead = new_gradient + momentum * (new_gradient - gradient)
        entries, gradient, curvature = trial, new_gradient, 0.98 * curvature
        if index % 4 == 3 and (
            _violation(entries, gradient, penalty) <= tol or entries.max() > cap
        ):
            break
    else:
        upper = np.flatnonzero((rows <= start.indices) & (entries != 0))
        if len(upper) <= _MOST_DIRECT:
            i, j = rows[upper], start.indices[upper]
            shifted = correlation + shift * np.eye(len(correlation))
            solved = _solve_directly(shifted, i, j, entries[upper], alpha)
            entries = np.zeros_like(entries)
            entries[upper] = entries[mirror[upper]] = solved
    return sparse.csr_array((entries, start.indices, start.indptr), shape=start.shape)


class Correlation:
    """S, and the problems that it poses for any penalty."""

    def __init__(self, matrix: Floats) -> None:
        self.matrix = np.ascontiguousarray((matrix + matrix.T) / 2)
        self._singular = len(matrix) > 0 and not _exceeds(self.matrix, _SINGULAR)

    def solve(
        self, alpha: float, tol: float, start: Solution | None = None
    ) -> Iterator[Progress[Solution]]:
        """Yield the result of each round.

        For a singular S and a small penalty there is no minimum. That shows as a
        diagonal that runs away, and only then is the diagonal of S raised.
        """
        size = len(self.matrix)
        identity = sparse.csr_array(
            (np.ones(size), np.arange(size), np.arange(size + 1)), shape=(size, size)
        )
        precision = identity if start is None else start.precision
        shift, cap = 0.0, min(2 / alpha, 100) if self._singular else np.inf
        while True:
            if precision.data.max(initial=0) > cap:
                shift, cap = max(alpha, 0.01), np.inf
                precision = identity if start is None else start.precision
            loss, worst, outside, working = self._inspect(precision, alpha, shift)
            yield Progress(Solution(precision, shift), loss, worst, worst <= tol)
            goal = max(tol / 2, outside / 20)
            precision = _solve_within(self.matrix, working, alpha, shift, goal, cap)
            precision.eliminate_zeros()

    def _inspect(
        self, precision: sparse.csr_array, alpha: float, shift: float
    ) -> tuple[float, float, float, sparse.csr_array]:
        """Return the loss, the worst violation, that of zeros, and a working set."""
        size, entries = len(self.matrix), precision.data
        rows = np.repeat(np.arange(size), np.diff(precision.indptr))
        places, diagonal = rows * size + precision.indices, rows == precision.indices
        product = product_with(precision, self.matrix)
        doubled = (product + product.T).ravel()
        products = doubled[places] / 2 + shift * entries
        gradient, penalty = products - diagonal, alpha * ~diagonal
        loss = gaussian_loss(entries, products, entries[diagonal])
        loss += penalty @ np.abs(entries)

        doubled[places] = 0
        np.abs(doubled, out=doubled)
        outside = max(float(doubled.max(initial=0)) / 2 - alpha, 0.0)
        # Near misses come along, as they tend to break the conditions next.
        entering = np.flatnonzero(doubled > 1.8 * alpha)
        room = max(len(entries), 6 * size)
        if len(entering) > room:
            pulls = doubled[entering]
            entering = entering[pulls >= np.partition(pulls, -room)[-room]]
        places = np.concatenate([places, entering])
        order = np.argsort(places, kind="stable")
        rows, columns = np.divmod(places[order], max(size, 1))
        values = np.concatenate([entries, np.zeros(len(entering))])[order]
        working = sparse.csr_array(
            (values, columns, np.searchsorted(rows, np.arange(size + 1))),
            shape=(size, size),
        )
        return (
            float(loss),
            max(outside, _violation(entries, gradient, penalty)),
            outside,
            working,
        )


def product_with(precision: sparse.csr_array, matrix: Floats) -> Floats:
    """Return ``precision @ matrix`` by the faster of the two products."""
    full = precision.nnz > matrix.size / 20
    return (precision.toarray() if full else precision) @ matrix


def make_definite(
    precision: sparse.csr_array, correlation: Floats
) -> tuple[Floats, float]:
    """Return K as a positive definite array, and what that added to its diagonal."""
    dense, size = precision.toarray(), len(correlation)
    if size == 0 or _exceeds(dense, 0.01 / size):
        return dense, 0.0
    # No direction has more variance in the data than the largest eigenvalue of S.
    widest = eigvalsh(correlation, subset_by_index=[size - 1] * 2)[0]
    shift = float(1 / widest - eigvalsh(dense, subset_by_index=[0, 0])[0])
    dense.flat[:: size + 1] += shift
    return dense, shift


def invert_definite(matrix: Floats) -> tuple[Floats, float]:
    """Return the inverse of a positive definite matrix, and its log-determinant."""
    if matrix.size == 0:
        return matrix, 0.0
    factor = lapack.dpotrf(matrix.T)[0]
    log_det = 2 * float(np.log(np.diag(factor)).sum())
    half = lapack.dpotri(factor, overwrite_c=True)[0]
    inverse = half + half.T
    inverse.flat[:: len(matrix) + 1] /= 2
    return inverse, log_det
