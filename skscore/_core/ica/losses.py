"""The two losses of complete ICA, minimised in relative steps W ← (I + E) W.

Lengths are measured by the likelihood's curvature, so that sampling error alone
moves the filters by about 1/√n_rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from skscore._core.data.arrays import Floats
from skscore._core.data.rows import Rows
from skscore._core.experts.objective import likelihood, score_matching
from skscore._core.experts.product import Experts
from skscore._core.ica.curvature import likelihood_blocks, matching_blocks
from skscore._core.optimize.solvers import Evaluation, Memory, lbfgs

# J has no minimum in a free scale once enough rows lie on a filter's zero plane, as
# some always do in a short sample.
_SCALE_RANGE = (0.25, 50.0)
# Shapes up to twice as sharp as a Gaussian are little biased by sensor noise. Those
# beyond a hundred times have too little noise in them to matter.
_PENALISED_RANGE = (2, 100)
# A step moves no filter by more than half its length, so none can reach another.
_LONGEST_STEP = 0.5
# Peaks sharper than this are those of ties, which no new shape would fit better.
_SHARPEST_USEFUL = 15


@dataclass(frozen=True)
class Goal:
    """What a stage minimises, and how exactly."""

    matching: bool  # J, or else minus the log-likelihood
    stretch: Floats | None  # maps filters to the coordinates of J, unless the default
    tol: float | None


@dataclass(frozen=True)
class _Evaluation(Evaluation):
    by_likelihood: Floats  # that loss's gradient, where J is checked against it


def excess_correlation(experts: Experts, rows: Rows) -> tuple[Floats, float]:
    """Return the sources' correlations, and the share that chance does not explain.

    Chance is allowed twice its usual sum of squares, and more among few sources.
    """
    rank = len(experts.scales)
    correlations = experts.directions @ experts.directions.T - np.eye(rank)
    chance = 2 * (rank * (rank - 1) + 6) / rows.worth
    total = float(np.vdot(correlations, correlations))
    return correlations, 1 - chance / max(total, chance)


class Loss:
    """A loss near `start`, whose density is fixed, or learnt with this sharpness."""

    def __init__(
        self,
        rows: Rows,
        some: Rows,
        goal: Goal,
        start: Experts,
        sharpness: Floats | None,
    ) -> None:
        rank, self.learnt = len(start.scales), sharpness is not None
        self.rows, self.start, self.matching = rows, start, goal.matching
        self.sharpness = (
            np.full(rank, _PENALISED_RANGE[0]) if sharpness is None else sharpness
        )
        self.stretch, (low, high) = np.eye(rank), _SCALE_RANGE
        self.bounds = low, min(max(len(rows) / rank / 2, 2), high)
        if self.learnt:
            # In the sources' own coordinates, J is free of the whitening's noise.
            self.stretch, self.bounds = np.linalg.inv(start.filters), (0.0, np.inf)
        if goal.stretch is not None:
            self.stretch = goal.stretch
        excess = np.clip(self.sharpness, *_PENALISED_RANGE) - _PENALISED_RANGE[0]
        self.stiffness = np.minimum.outer(excess, excess)
        share = excess_correlation(start, rows)[1]
        self.metric = likelihood_blocks(some, start, self.stiffness * share)
        self.blocks = self.metric
        if self.matching:
            self.blocks = matching_blocks(some, start, self.stretch)

    def _penalty(self, experts: Experts) -> tuple[float, Floats | float]:
        """Return the cost of correlation beyond chance, and its gradient.

        Sharp shapes would otherwise cancel sensor noise by mixing the sources.
        """
        correlations, share = excess_correlation(experts, self.rows)
        if not share:
            return 0.0, 0.0
        units, squares = experts.directions, correlations**2
        cost = float(np.vdot(self.stiffness, squares)) / 4
        pulls = self.stiffness * share + 8 * cost * (1 - share) / squares.sum()
        gradient = share * pulls * correlations @ units
        gradient -= np.vecdot(gradient, units)[:, None] * units
        return cost * share**2, gradient / experts.scales[:, None]

    def _relative(self, experts: Experts, by_filters: Floats) -> Floats:
        """Return the gradient in E; learnt shapes have their own scales already."""
        filters, scales, (low, high) = experts.filters, experts.scales, self.bounds
        gradient = by_filters @ filters.T
        if self.learnt:
            np.fill_diagonal(gradient, 0)
            return gradient
        # Whatever a step adds to the length of a filter at a bound is taken away.
        by_scales = np.diag(gradient)
        held = np.where(by_scales > 0, scales <= low, scales >= high)
        return gradient - (held * by_scales / scales**2)[:, None] * filters @ filters.T

    def evaluate(self, experts: Experts, batch: Rows | None = None) -> _Evaluation:
        cost, by_cost = self._penalty(experts)
        if self.matching:
            found = score_matching(
                self.rows, experts, self.stretch, likelihood=self.learnt
            )
            other = found.likelihood
            if self.learnt:
                other = self._relative(experts, other + by_cost)
            return _Evaluation(
                found.loss, self._relative(experts, found.filters), other
            )
        loss, by_filters = likelihood(batch or self.rows, experts)
        gradient = self._relative(experts, by_filters + by_cost)
        return _Evaluation(loss + cost, gradient, gradient)

    def move(self, experts: Experts, step: Floats) -> Experts:
        filters = experts.filters + step @ experts.filters
        norms = np.sqrt(np.vecdot(filters, filters))
        scales = norms.clip(*self.bounds)
        return replace(experts, directions=filters / norms[:, None], scales=scales)

    @staticmethod
    def longest(experts: Experts, step: Floats) -> float:
        variances = experts.scales**2
        return float((step**2 @ variances / variances).max() ** 0.5 / _LONGEST_STEP)

    def blur(self, experts: Experts) -> float:
        """Return the most that a source has taken in, over its peak's variance."""
        change = experts.filters - self.start.filters
        moved = np.vecdot(change, change) / self.start.scales**2
        return float((moved * np.minimum(self.sharpness, _SHARPEST_USEFUL)).max())

    def minimise(self, memory: Memory) -> Iterator[tuple[Experts, float, float]]:
        """Yield each point, its loss, and the length of the Newton step from there.

        With learnt shapes, J is followed only while it leads to within a standard
        error of the likelihood's minimum, which no collapse can.
        """
        length = self.metric.length
        for experts, found in lbfgs(
            self.evaluate,
            self.move,
            lambda _: self.blocks.solve,
            self.start,
            longest=self.longest,
            eps=float(np.finfo(self.rows.dtype).eps),
            memory=memory,
        ):
            step = self.blocks.solve(found.gradient)
            if self.matching and self.learnt:
                other = self.metric.solve(found.by_likelihood)
                # A Newton step foretells where it leads to about half its length.
                doubt = min(length(step), length(other)) / 2
                if not length(step - other) - doubt <= self.rows.worth**-0.5:
                    return
            yield experts, found.loss, length(step)
