"""Fit complete ICA: `separate_roughly`, then the stages that `CompleteSolver` lists."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count, islice

import numpy as np

from skscore._core.data.arrays import Floats
from skscore._core.data.rows import Rows, Sampler
from skscore._core.experts.densities import Adaptive
from skscore._core.experts.product import Experts
from skscore._core.ica.description import describe
from skscore._core.ica.losses import Goal, Loss, excess_correlation
from skscore._core.ica.shapes import FULL, SIMPLE, Shapes
from skscore._core.ica.silence import favour_loud
from skscore._core.ica.start import separate_roughly, smallest_sample
from skscore._core.optimize.solvers import Annealer, Progress, new_memory

# Default tolerances in standard errors: a third adds only 5% to the error, but
# data with far fewer values than `_LONG` is cheap to finish more exactly.
_FINE, _COARSE, _LONG = 0.05, 1 / 3, 10**6
# Newton steps need fewer iterations than this, unless the loss is flat.
_PATIENCE = 10
# Shapes are stale once a source takes in others by this share of its peak's variance.
_STALE = 0.15
# Steps on batches settle in so many passes, or by so many rows a source.
_EPOCHS, _ROWS_A_SOURCE = 8, 8000
# Shapes have more detail than a direction has, and need so many times the rows.
_MANY = 4
# Shapes are learnt so many times during those steps, each time after a pass or two.
_RUNS = 4
# Symmetric steps change the covariance, and are about five times as stiff as turns.
_SYMMETRIC_SHARE = 0.2
_LIKELIHOOD = Goal(matching=False, stretch=None, tol=None)


class CompleteSolver:
    """A fit from `experts`, which are an earlier fit's if `warm`."""

    def __init__(
        self, rows: Rows, experts: Experts, axes: Floats, *, warm: bool
    ) -> None:
        self.learnt = isinstance(experts.density, Adaptive)
        self.start, self.outliers = separate_roughly(
            rows, experts.directions, axes, weigh=self.learnt, turn=not warm
        )
        self.first = replace(experts, directions=self.start.directions)
        self.even = self.start.sampler
        self.sampler = favour_loud(self.even) if self.learnt else self.even
        self.rows, self.size = self.sampler.rows, smallest_sample(self.sampler.rank)
        self.few = self.even.rows.subsample(self.size)  # for quantiles
        self.some = self.sampler.draw(self.size)  # for curvature
        self.many = self.even.draw(_MANY * self.size)  # for shapes
        length = min(len(self.rows) * self.sampler.rank / _LONG, 1)
        self.enough = max(_FINE, _COARSE * length)

    def stages(self, goal: Goal) -> Iterator[Progress[Experts]]:
        """Yield the iterates of each stage in turn, until one converges."""
        experts, sizes = self.first, self.start.sizes
        # Approach by likelihood. Simple shapes come first, as they hide no mixture.
        steps = [(size, SIMPLE) for size in sizes[:1]]
        for size, degree in steps + [(size, FULL) for size in sizes[1:-1]]:
            sample = self.sampler.draw(size)
            iterates = self.run(sample, experts, _LIKELIHOOD, degree)
            for progress in islice(iterates, _PATIENCE):
                yield progress._replace(converged=False)
            experts = progress.point
            # Sources that depend on each other give a flat loss, with shallow minima.
            if self.learnt and excess_correlation(experts, sample)[1]:
                experts = self.anneal(experts)
                break
        if goal.stretch is not None:
            goal = replace(goal, stretch=self.start.root @ goal.stretch)
        # Finish on all rows. Where J has no sound minimum, the likelihood does.
        yield from self.run(self.rows, experts, goal, FULL)
        if goal.matching and self.learnt:
            yield from self.run(self.rows, experts, replace(goal, matching=False), FULL)

    def describe(self, experts: Experts, cells: Floats, coarse: bool) -> Experts:
        """Return an iterate for the rows as given, silence included."""
        if not self.learnt:
            return experts.blurred(cells)
        many, few = self.many, self.few
        if self.even.rows is not self.start.plain:
            rows = self.start.plain
            # Without the rows that alone span it, a direction would have no width.
            if not len(self.start.spare):
                rows = replace(rows, weights=(~self.outliers).astype("f4"))
            many, few = Sampler(rows).draw(_MANY * self.size), rows.subsample(self.size)
        dependence = excess_correlation(experts, self.even.rows)[1]
        directions, root = self.start.completed(experts.directions)
        n_rows = self.even.rows.worth
        return describe(many, few, directions, root, cells, dependence, coarse, n_rows)

    def loss(self, rows: Rows, experts: Experts, goal: Goal, degree: int) -> Loss:
        """Return the loss near `experts`, under shapes that are learnt there."""
        if not self.learnt:
            return Loss(rows, self.some, goal, experts, None)
        quiet = self.sampler is not self.even
        sample = min(self.even.draw(len(rows)) if quiet else rows, self.many, key=len)
        shapes = Shapes(
            sample, self.few, experts.directions, degree, to_unmix=True, quiet=quiet
        )
        return Loss(
            rows, self.some, goal, shapes.experts(goal.matching), shapes.sharpness
        )

    def run(
        self, rows: Rows, experts: Experts, goal: Goal, degree: int
    ) -> Iterator[Progress[Experts]]:
        """Minimise in rounds, between which shapes and curvature are renewed.

        Rounds end by the default tolerance, so a tighter one changes no shape.
        """
        error, memory = rows.worth**-0.5, new_memory()
        enough = error * (self.enough if degree == FULL else 2 * _FINE)
        for n_round in count(1):
            # After many rounds the loss has many minima, so exactness gains nothing.
            # Filters and shapes could also chase each other for ever.
            late = n_round >= _PATIENCE
            enough = error * _COARSE if late else enough
            tol = enough if goal.tol is None else goal.tol
            loss = self.loss(rows, experts, goal, degree)
            for index, (experts, value, norm) in enumerate(loss.minimise(memory)):
                ripe = norm <= max(enough, tol) or index >= _PATIENCE
                stale = (
                    ripe and not (late and self.learnt) and loss.blur(experts) > _STALE
                )
                done = norm <= tol and not stale
                yield Progress(experts, value, norm, done)
                if done:
                    return
                if stale:
                    break
            else:
                return

    def anneal(self, start: Experts) -> Experts:
        """Cross a flat loss by steps on random batches, and keep only a gain."""
        rank, size = self.sampler.rank, smallest_sample(0)
        n_steps = min(_EPOCHS * len(self.rows), _ROWS_A_SOURCE * rank) // size
        if len(self.rows) < _RUNS * size:
            return start
        batches = self.rows.near().batches(size, np.random.default_rng(0))
        annealer, experts, losses = Annealer(), start, []
        for paces in np.array_split(np.linspace(1, 0, n_steps, endpoint=False), _RUNS):
            losses.append(loss := self.loss(self.rows, experts, _LIKELIHOOD, FULL))
            experts = loss.start
            for pace, batch in zip(paces, batches, strict=False):
                gradient = loss.evaluate(experts, batch).gradient
                uphill = gradient - (1 - _SYMMETRIC_SHARE) * (gradient + gradient.T) / 2
                step = annealer.step(uphill, rank, size, pace)
                experts = loss.move(experts, step / max(loss.longest(experts, step), 1))
        first = losses[0]
        end = replace(first.start, directions=experts.directions)
        return min(first.start, end, key=lambda point: first.evaluate(point).loss)
