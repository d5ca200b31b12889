"""Minimise J over any vector of parameters, and judge how sure the result is."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import qr

from skscore._core.data.arrays import Floats, column_dots, column_sums
from skscore._core.data.rows import Rows
from skscore._core.linear.moments import reciprocal
from skscore._core.optimize.solvers import Evaluation, Progress, lbfgs, new_memory

# Up to this many parameters, their covariances are kept in full.
MAX_FULL = 500

# Maps parameters and rows to each row's loss, followed by its gradient.
RowFunction = Callable[[Floats, Floats], Floats]


class Measured(NamedTuple):
    """Means over rows at one point."""

    theta: Floats
    loss: float
    gradient: Floats
    loss_size: float  # root mean square of the rows' losses
    outer: Floats  # of the rows' gradients; its diagonal alone beyond MAX_FULL


def measure(function: RowFunction, rows: Rows, theta: Floats) -> Measured:
    """Pass over the rows once; the loss is NaN if anything is not finite."""

    def kernel(block: Floats) -> list[Floats]:
        both = function(theta, block)
        losses, gradients = both[:, 0], both[:, 1:]
        with np.errstate(all="ignore"):
            full = len(theta) <= MAX_FULL
            outer = (
                gradients.T @ gradients if full else column_dots(gradients, gradients)
            )
            return [column_sums(both), losses @ losses, outer]

    with np.errstate(invalid="ignore"):
        means, square, outer = rows.mean(kernel, width=max(len(theta), 16))
    loss = (
        float(means[0]) if np.isfinite(outer).all() and np.isfinite(square) else np.nan
    )
    return Measured(theta, loss, means[1:], float(np.sqrt(square)), outer)


def _scaled_eigh(matrix: Floats) -> tuple[Floats, Floats, Floats]:
    """Decompose a matrix after scaling it to a unit diagonal; return the scale too."""
    scale = reciprocal(np.sqrt(np.abs(np.diag(matrix))))
    return *np.linalg.eigh(matrix * scale * scale[:, None]), scale


def _inverse(matrix: Floats) -> Callable[[Floats], Floats]:
    """Return the pseudo-inverse of a matrix, or a diagonal, whatever its units."""
    if matrix.ndim == 1:
        return lambda vector: vector * reciprocal(matrix)
    values, vectors, scale = _scaled_eigh(matrix)
    kept = np.abs(values) > 1e-12
    half = scale[:, None] * vectors[:, kept] / np.sqrt(np.abs(values[kept]))
    return lambda vector: half @ (vector @ half)


class Minimiser:
    """L-BFGS, preconditioned by the spread of the rows' gradients.

    That spread has the units and the correlations of the Hessian, and costs no
    further derivatives. Where it is not enough, the Hessian takes over.
    """

    def __init__(self, function: RowFunction, rows: Rows, n_parameters: int) -> None:
        self._function, self._rows = function, rows
        # A Hessian takes one pass a parameter, so it is taken on these rows.
        self._some = rows.subsample(max(8192, 400_000 // n_parameters))
        self._hessian: Floats | None = None

    def solve(self, theta: Floats, tol: float | None) -> Iterator[Progress[Measured]]:
        """Yield the iterates from `theta`, on a subsample first if rows are many."""
        rows, size = self._rows, len(theta)
        if tol is None:
            tol = (1e-4 if len(self._some) == len(rows) else 1e-2) / len(rows) ** 0.5
        # From the first subsample on, Newton steps are as good as a larger one.
        sizes = rows.schedule(max(4096, 50 * size))[:1]
        for few in map(rows.subsample, sizes):
            iterates = self._iterate(few, theta, 0.1 / len(few) ** 0.5)
            for _, progress in zip(range(200), iterates, strict=False):
                theta = progress.point.theta
                yield progress._replace(converged=False)
                if progress.converged:
                    break
            if size <= MAX_FULL and len(self._some) < len(rows):
                self._hessian = self._differences(self._last, self._some)
        yield from self._iterate(rows, theta, tol)

    def _iterate(
        self, rows: Rows, theta: Floats, tol: float
    ) -> Iterator[Progress[Measured]]:
        latest = here = measure(self._function, rows, theta)

        def evaluate(theta: Floats) -> Evaluation:
            nonlocal latest
            if theta is not latest.theta:
                latest = measure(self._function, rows, theta)
            return Evaluation(latest.loss, latest.gradient)

        def precondition(_: Floats) -> Callable[[Floats], Floats]:
            return newton or (lambda gradient: here.loss_size * inverse(gradient))

        def longest(_: Floats, step: Floats) -> float:
            # No step may change the rows' losses by much more than their size.
            pushed = here.outer @ step if here.outer.ndim == 2 else here.outer * step
            return float(np.sqrt(abs(step @ pushed))) / (2 * (here.loss_size or 1.0))

        memory, newton = new_memory(), None
        if self._hessian is not None:
            newton = _inverse(self._hessian)
        iterates = lbfgs(
            evaluate,
            np.add,
            precondition,
            theta,
            longest=longest,
            eps=2.0**-52,
            memory=memory,
            unit=0.0,
        )
        for count, _ in enumerate(iterates, start=1):
            self._last = here = latest
            if np.isnan(here.loss):
                yield Progress(here, here.loss, np.nan, False)
                return
            inverse = _inverse(here.outer)
            norm = float(
                np.sqrt(abs(here.gradient @ inverse(here.gradient)) / len(theta))
            )
            yield Progress(here, here.loss, norm, norm <= tol)
            # Slow progress has now cost as much as a Hessian does.
            if len(theta) <= MAX_FULL and count % max(len(theta), 10) == 0:
                newton = _inverse(
                    self._differences(here, min(rows, self._some, key=len))
                )
                memory.clear()

    def _differences(self, point: Measured, rows: Rows) -> Floats:
        """Return the Hessian, by forward differences of the exact gradient."""
        theta = point.theta
        spreads = np.sqrt(np.diag(point.outer))
        base, hessian = (
            measure(self._function, rows, theta),
            np.zeros((len(theta),) * 2),
        )
        for index in np.flatnonzero(spreads):
            # Parameters have no known unit. A step is right if it moves the gradient
            # by about a millionth of that gradient's spread over rows.
            step = 1e-6 * (abs(theta[index]) or 1.0)
            for _ in range(8):
                moved = theta.copy()
                moved[index] += max(step, 1e3 * np.spacing(abs(theta[index])))
                change = measure(self._function, rows, moved).gradient - base.gradient
                hessian[index] = change / (moved[index] - theta[index])
                size = np.nan_to_num(abs(change[index]) / spreads[index], nan=1.0)
                if 1e-9 <= size <= 1e-4:
                    break
                step *= 1e-6 / np.clip(size, 1e-12, 1.0)
        return np.nan_to_num(hessian + hessian.T) / 2

    def standard_errors(self) -> tuple[Floats, NDArray[np.bool_]]:
        """Return the sandwich errors, and which parameters the data leaves open."""
        point = self._last
        if len(point.theta) > MAX_FULL:
            return np.full(len(point.theta), np.nan), point.outer == 0
        hessian = (
            self._differences(point, self._some)
            if self._hessian is None
            else self._hessian
        )
        # A change that leaves the density as it is changes no row's loss.
        values, vectors, scale = _scaled_eigh(point.outer)
        idle = np.where(scale > 0, scale, 1)[:, None] * vectors[:, values < 1e-10]
        own = np.abs(np.diag(hessian))
        idle = idle[:, np.vecdot(idle.T, idle.T @ hessian) <= 0.05 * own @ idle**2]
        shares = np.abs(idle) / np.where(scale > 0, scale, 1)[:, None]
        undetermined = shares.max(axis=1, initial=0) > 1e-3

        # Hold one parameter of each such change fixed, and the rest have errors.
        free = np.ones(len(scale), dtype=bool)
        if idle.size:
            pivots = qr((shares * np.sign(idle)).T, mode="r", pivoting=True)[1]
            free[pivots[: idle.shape[1]]] = False
        errors = np.full(len(scale), np.inf)
        if free.any():
            values, vectors, scale = _scaled_eigh(hessian[np.ix_(free, free)])
            flat = values < 1e-9
            undetermined[free] |= (np.abs(vectors[:, flat]) > 0.05).any(axis=1)
            half = scale[:, None] * vectors[:, ~flat] / np.sqrt(values[~flat])
            bread = half @ half.T
            variances = np.vecdot(bread @ point.outer[np.ix_(free, free)], bread)
            errors[free] = np.sqrt(np.maximum(variances, 0) / len(self._rows))
        errors[undetermined] = np.inf
        return errors, undetermined
