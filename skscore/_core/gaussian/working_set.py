"""The penalised loss in some entries of K, with all others held at zero."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from skscore._core.data.arrays import Floats
from skscore._core.gaussian.square import Indices, rows_of

# Each call of `improve` starts its conjugate directions anew, so it must be long
# enough for the worst-conditioned S that does not count as singular.
_MOST_STEPS = 2000
# A full product does so many terms in the time of one sparse term.
_DENSE_ADVANTAGE = 50
# Sparse terms are stored, so they are limited to so many for each entry of S.
_MOST_TERMS = 8


def _product_on_pairs(
    S: Floats, pattern: sparse.csr_array, slots: Indices, pair_of: Indices
) -> Callable[[Floats], Floats]:
    """Return the map from the pairs of K to the same pairs of (KS + SK) / 2.

    `slots` holds where each pair (i, j) and its mirror (j, i) are stored.
    """
    size, degrees = len(S), np.diff(pattern.indptr)
    rows, columns = rows_of(pattern), pattern.indices
    terms = np.square(degrees, dtype=np.float64).sum()
    if terms > size**2 * min(size / _DENSE_ADVANTAGE, _MOST_TERMS):
        places, full = rows * size + columns, np.zeros((size, size))
        first, second = places[slots.T.copy()]

        def multiply(values: Floats) -> Floats:
            full.ravel()[places] = values[pair_of] / 2
            product = full @ S
            return product.take(first) + product.take(second)

        return multiply

    # An entry of KS needs only the entries of S that its row of K picks out.
    rows, counts = rows[slots.ravel()], degrees[rows[slots.ravel()]]
    starts = np.append(0, counts.cumsum())
    partners = (pattern.indptr[rows] - starts[:-1]).repeat(counts)
    partners += np.arange(starts[-1])
    places = (columns[slots.ravel()] * np.intp(size)).repeat(counts)
    places += columns.take(partners)
    index = np.int32 if terms < 2**30 else np.intp
    layout = pair_of.astype(index).take(partners), starts[::2].astype(index)
    return sparse.csr_array((S.take(places) / 2, *layout), (len(slots),) * 2).__matmul__


class WorkingSet:
    """One value for each pair i ≤ j that `start` stores, zero or not."""

    def __init__(
        self, S: Floats, start: sparse.csr_array, alpha: float | Floats, shift: float
    ) -> None:
        rows, columns = rows_of(start), start.indices
        upper = np.flatnonzero(rows <= columns)
        slots = np.column_stack([upper, np.argsort(columns, kind="stable")[upper]])
        self._pair_of = np.empty(len(rows), dtype=np.intp)
        self._pair_of[slots] = np.arange(len(upper))[:, None]
        self._times_s = _product_on_pairs(S, start, slots, self._pair_of)
        self._start, self._rows, self._shift = start, rows, shift
        rows, columns = rows[upper], columns[upper]
        self._diagonal = 1.0 * (rows == columns)
        self._counts = 2 - self._diagonal  # how often each value stands in K
        penalty = alpha[rows, columns] if isinstance(alpha, np.ndarray) else alpha
        self._penalty = penalty * (1 - self._diagonal)
        self.values = start.data[upper]
        self._gradient = self._bend(self.values) - self._diagonal

    def _bend(self, step: Floats) -> Floats:
        """Return the change of the gradient over a step."""
        change = self._times_s(step)
        return change + self._shift * step if self._shift else change

    def _loss(self, values: Floats, gradient: Floats) -> float:
        terms = values * (gradient - self._diagonal) / 2 + self._penalty * np.abs(
            values
        )
        return float(terms @ self._counts)

    def _slope(self, values: Floats, gradient: Floats) -> Floats:
        """Return the penalised loss's shortest subgradient."""
        pull = np.minimum(np.maximum(-gradient, -self._penalty), self._penalty)
        return gradient + np.where(values, np.copysign(self._penalty, values), pull)

    def matrix(self) -> sparse.csr_array:
        """Return K, without its zeros."""
        entries, start = self.values[self._pair_of], self._start
        kept = np.flatnonzero(entries)
        layout = start.indices[kept], np.searchsorted(kept, start.indptr)
        return sparse.csr_array((entries[kept], *layout), start.shape)

    def inspect(self) -> tuple[float, float, float]:
        """Return the loss, the worst violation, and the worst among the zeros."""
        violations = np.abs(self._slope(self.values, self._gradient))
        return (
            self._loss(self.values, self._gradient),
            float(violations.max(initial=0)),
            float(violations[self.values == 0].max(initial=0)),
        )

    def drift(self) -> float:
        """Bound how far any entry of KS has moved since the start."""
        moves = np.abs(self.values[self._pair_of] - self._start.data)
        return float(np.bincount(self._rows, moves).max())

    def improve(self, tol: float, cap: float) -> None:
        """Take conjugate-gradient steps until `tol` is met, or a value passes `cap`."""
        values, gradient = self.values, self._gradient
        direction = last_slope = np.zeros_like(values)
        last_norm, tol = np.inf, max(tol, np.finfo(float).eps * values.max())
        for _ in range(_MOST_STEPS):
            slope = self._slope(values, gradient)
            if np.abs(slope).max() <= tol or values.max() > cap:
                break
            weighted = slope * self._counts
            norm = weighted @ slope
            # Polak and Ribière's rule forgets the past when the signs change much.
            memory = max(weighted @ (slope - last_slope) / last_norm, 0)
            direction = memory * direction * (values != 0) - slope
            if not (descent := -(weighted @ direction)) > 0:
                direction, descent = -slope, norm
            last_slope, last_norm = slope, norm
            values, gradient = self._step(values, gradient, direction, descent)
        self.values, self._gradient = values, gradient

    def _step(
        self, values: Floats, gradient: Floats, direction: Floats, descent: float
    ) -> tuple[Floats, Floats]:
        """Go to the lowest point of a line, with no value passing through zero."""
        bend = self._bend(direction)
        # A singular S has directions without curvature.
        length = descent / max((direction * self._counts) @ bend, 1e-9 * descent)
        moved = values + length * direction
        crossing = np.flatnonzero(moved * values * self._penalty < 0)
        if not len(crossing):
            return moved, gradient + length * bend
        moved[crossing] = 0
        new_gradient = self._bend(moved) - self._diagonal
        if self._loss(moved, new_gradient) < self._loss(values, gradient):
            return moved, new_gradient
        # Stopping where the first value reaches zero is sure to lower the loss.
        lengths = -values[crossing] / direction[crossing]
        moved = values + lengths.min() * direction
        moved[crossing[lengths.argmin()]] = 0
        return moved, gradient + lengths.min() * bend
