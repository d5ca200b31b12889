"""Minimise J over any vector of parameters."""

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from skscore._core.data.arrays import Floats, column_dots
from skscore._core.data.rows import Rows
from skscore._core.linear.moments import reciprocal
from skscore._core.optimize.solvers import Evaluation, Progress, lbfgs, new_memory
from skscore._core.parametric.sandwich import NOTHING, sandwich, scaled_eigh

if TYPE_CHECKING:
    from skscore._core.parametric.formula import Formula

# Up to this many parameters, matrices over them are kept in full.
MAX_FULL = 500
# So many rows give a Hessian, and with it the errors, to a percent or two.
_SOME = 8192
# A subsample on which the fit takes more iterations has no minimum to offer.
_PATIENCE = 200
# J weighs a column by its precision. Beyond this ratio of deviations, steps that suit
# the narrowest would fling the parameters of the widest away, unless they are Newton's.
_LIKE_UNITS = 3
# The share by which a symmetric start is disturbed: far above rounding, yet small.
_NUDGE = 0.01
# Of a sum whose parts cancel, rounding leaves less than this share.
_CANCELLED = 1e-12


class Measured(NamedTuple):
    """Means over rows at one point."""

    theta: Floats
    loss: float
    gradient: Floats
    loss_size: float  # root mean square of the rows' losses
    outer: Floats  # of the rows' gradients; its diagonal alone beyond MAX_FULL

    def idle(self) -> Floats:
        """Return each parameter's share in changes that move no row's loss."""
        if self.outer.ndim == 1:
            return 1.0 * (self.outer == 0)
        values, vectors, _ = scaled_eigh(self.outer)
        return np.square(vectors[:, values < NOTHING]).sum(axis=1)


def _inverse(matrix: Floats) -> Callable[[Floats], Floats]:
    """Return the pseudo-inverse of a matrix, or a diagonal, whatever its units."""
    if matrix.ndim == 1:
        return lambda vector: vector * reciprocal(matrix)
    values, vectors, scale = scaled_eigh(matrix)
    kept = np.abs(values) > NOTHING
    half = scale[:, None] * vectors[:, kept] / np.sqrt(np.abs(values[kept]))
    return lambda vector: half @ (vector @ half)


def _nudge(theta: Floats) -> Floats:
    draws = np.random.default_rng(0).uniform(0.5, 1, len(theta))
    return _NUDGE * draws * np.where(theta, np.abs(theta), 1)


class Minimiser:
    """L-BFGS, preconditioned by the Hessian or by the spread of the rows' gradients.

    If ψ is linear in the parameters, the Hessian is cheap and constant, and one step
    ends the fit. Otherwise the spread serves for as long as it can: it has the units
    and the correlations of the Hessian, and costs no further derivatives.
    """

    last: Measured

    def __init__(self, formula: "Formula", rows: Rows) -> None:
        # Whole weights count repeats. Others are taken for those of a sampling design,
        # whose size means nothing, and whose squares spread the gradient.
        weights = rows.weights
        self._sampled = weights is not None and bool(np.any(weights % 1))
        if weights is not None and self._sampled:
            rows = replace(rows, weights=weights * (rows.worth / rows.total))
        self._formula, self._rows, self._some = formula, rows, rows
        self._full = formula.size <= MAX_FULL
        self._exact = self._full and formula.is_linear
        self._unlike = formula.disparity > _LIKE_UNITS and not self._exact
        if self._full:
            formula.prepare("information" if self._exact else "bend")
        size = max(_SOME, 50 * formula.size)
        if len(rows) > 2 * size and not self._exact:
            self._some = rows.subsample(size)
        self._hessian: Floats | None = None
        self._active = np.ones(formula.size, dtype=bool)

    def _mean(
        self, function: Callable[[Floats, Floats], list[Floats]], rows: Rows
    ) -> list[Floats]:
        """Average what `function` sums over a block of rows and their weights."""

        def kernel(block: Floats, weights: Floats | None = None) -> list[Floats]:
            weights = np.ones(len(block)) if weights is None else weights
            if not weights.all():  # such rows may hold anything, so another stands in
                block = np.where(weights[:, None] > 0, block, spare)
            with np.errstate(all="ignore"):
                return function(block, weights)

        if rows.weights is not None:
            spare = rows.take(np.array([rows.weights.argmax()])).data
        with np.errstate(invalid="ignore"):
            return rows.mean(kernel, width=max(self._formula.size // 4, 16))

    def _measure(self, rows: Rows, theta: Floats) -> Measured:
        """Pass over the rows once; the loss is NaN if anything is not finite."""

        def sums(block: Floats, weights: Floats) -> list[Floats]:
            both = self._formula.each("loss_and_gradient", theta, block)
            both[:, 1:][:, ~self._active] *= 0
            means = weights @ both
            if rows.weights is not None:
                both *= (weights if self._sampled else np.sqrt(weights))[:, None]
            losses, slopes = both[:, 0], both[:, 1:]
            outer = slopes.T @ slopes if self._full else column_dots(slopes, slopes)
            return [means, losses @ losses, outer]

        means, square, outer = self._mean(sums, rows)
        finite = np.isfinite(outer).all() and np.isfinite(square)
        loss = float(means[0]) if finite else np.nan
        return Measured(theta, loss, means[1:], float(np.sqrt(square)), outer)

    def _inform(self, theta: Floats, rows: Rows) -> Floats:
        """Return the Hessian of a linear model, and hold the terms that cancel.

        One that is constant on the domain, as xᵀx on a sphere, leaves only rounding.
        """
        (found,) = self._mean(
            lambda *part: [self._formula.information(theta, *part)], rows
        )
        sizes, information = found[0], found[1:]
        self._active = ~(np.diag(information) < _CANCELLED * sizes)
        return self._cleaned(information)

    def _take_hessian(self, theta: Floats, rows: Rows) -> Floats:
        (hessian,) = self._mean(
            lambda *part: [self._formula.hessian(theta, *part)], rows
        )
        return self._cleaned(hessian)

    def _cleaned(self, hessian: Floats) -> Floats:
        hessian = np.nan_to_num(hessian, posinf=0, neginf=0)
        return (hessian + hessian.T) / 2 * np.outer(self._active, self._active)

    def use_newton(self, theta: Floats) -> None:
        """Step by the Hessian at `theta`, which is the surer guide near a minimum."""
        self._hessian = self._take_hessian(theta, self._some)

    def solve(self, theta: Floats, tol: float | None) -> Iterator[Progress[Measured]]:
        """Yield the iterates from `theta`, rough ones first where that helps."""
        rows, some = self._rows, self._some
        if tol is None:
            tol = (1e-4 if some is rows else 1e-2) / rows.worth**0.5
        if self._exact:
            self._hessian = self._inform(theta, rows)
        elif self._full and not self._formula.is_real:
            # At the start itself, a term may cancel only by symmetry.
            self._inform(theta + _nudge(theta), some)
        if some is rows and not self._unlike:
            start = self._off_symmetry(self._measure(rows, theta))
        else:
            yield from self._approach(theta)
            if self._full:
                self.use_newton(self.last.theta)
            start = self._measure(rows, self.last.theta)
        for progress in self._iterate(rows, start, tol):
            # Under a wrong formula, other units lead to another point.
            if self._unlike and progress.point is not start:
                self._hessian = None
            yield progress

    def _approach(self, theta: Floats) -> Iterator[Progress[Measured]]:
        """Fit roughly, on a subsample, and with unlike columns counting alike."""
        rough, some = copy(self), self._some
        if self._unlike:
            rough._formula = self._formula.moved(self._formula.mean, self._formula.std)
        start = rough._off_symmetry(rough._measure(some, theta))
        iterates = rough._iterate(some, start, 0.1 / len(some) ** 0.5)
        for progress in islice(iterates, _PATIENCE):
            self.last = progress.point
            if progress.converged:
                break
            yield progress

    def _off_symmetry(self, start: Measured) -> Measured:
        """Leave a start, such as zeros, at which some parameters have no effect.

        The gradient along them is zero there, and may stay so for good.
        """
        if self._exact or np.isnan(start.loss) or not (idle := start.idle()).any():
            return start
        nudge = _nudge(start.theta) * (idle > _NUDGE)
        moved = self._measure(self._some, start.theta + nudge)
        # The shares add up to the number of such changes.
        freed = not np.isnan(moved.loss) and moved.idle().sum() < idle.sum() - 0.5
        return moved if freed else start

    def _iterate(
        self, rows: Rows, start: Measured, tol: float
    ) -> Iterator[Progress[Measured]]:
        latest = here = start
        size = len(start.theta)

        def evaluate(theta: Floats) -> Evaluation:
            nonlocal latest
            if theta is not latest.theta:
                latest = self._measure(rows, theta)
            return Evaluation(latest.loss, latest.gradient)

        def reach() -> float:
            # A flat density has no losses to go by.
            return here.loss_size or self._formula.usual_loss

        def precondition(_: Floats) -> Callable[[Floats], Floats]:
            return newton or (lambda gradient: reach() * inverse(gradient))

        def longest(_: Floats, step: Floats) -> float:
            # No step may change the rows' losses by much more than their size.
            pushed = here.outer @ step if self._full else here.outer * step
            return 0 if self._exact else np.sqrt(abs(step @ pushed)) / (2 * reach())

        memory = new_memory()
        newton = None if self._hessian is None else _inverse(self._hessian)
        iterates = lbfgs(
            evaluate,
            np.add,
            precondition,
            start.theta,
            longest=longest,
            eps=2.0**-52,
            memory=memory,
            unit=0.0,
        )
        for count, _ in enumerate(iterates, start=1):
            self.last = here = latest
            if np.isnan(here.loss):
                yield Progress(here, here.loss, np.nan, False)
                return
            inverse = _inverse(here.outer)
            norm = float(np.sqrt(abs(here.gradient @ inverse(here.gradient)) / size))
            yield Progress(here, here.loss, norm, norm <= tol)
            # Slow progress has now cost as much as a Hessian does.
            if self._full and not self._exact and count % max(size, 10) == 0:
                newton = _inverse(self._take_hessian(here.theta, self._some))
                memory.clear()

    def covariance(self) -> tuple[Floats | None, Floats]:
        """Return that of the estimate, and which parameters the data leaves open."""
        if not self._full:
            return None, self.last.outer == 0
        hessian = self._hessian
        if hessian is None:
            hessian = self._take_hessian(self.last.theta, self._some)
        covariance = sandwich(hessian, self.last.outer) / self._rows.total
        return covariance, np.isinf(np.diag(covariance))
