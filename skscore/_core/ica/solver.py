"""Fit complete ICA: L-BFGS in rounds, on a growing share of the rows.

Densities and curvature are fixed within a round, and renewed between rounds.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import NamedTuple, Self

import numpy as np

from skscore._core.data.arrays import Floats
from skscore._core.data.rows import Rows
from skscore._core.experts.densities import Adaptive, Density
from skscore._core.experts.product import Experts
from skscore._core.ica.curvature import Blocks
from skscore._core.ica.extremes import mute_outliers, settle_tails
from skscore._core.ica.learning import Shapes
from skscore._core.ica.placement import dependence, place_sources
from skscore._core.ica.relative import (
    Likelihood,
    Objective,
    RelativeSteps,
    ScoreMatching,
)
from skscore._core.optimize.solvers import (
    Annealer,
    Progress,
    lbfgs,
    new_memory,
    newton_step,
)

# Below this ratio of one gradient to the last, a step is safe to take untested.
_FAST = 0.35
_ROUND_LENGTH = 10
_MOST_ROUNDS = 12


class _Samples(NamedTuple):
    """The rows, and subsamples for what needs less precision than the gradient."""

    rows: Rows
    many: Rows  # for densities
    some: Rows  # for curvature
    few: Rows  # for quantiles

    @classmethod
    def of(cls, rows: Rows, rank: int) -> Self:
        many = rows.subsample(max(16384, 64 * rank))
        some = many.subsample(max(8192, 32 * rank))
        rows = many if len(many) == len(rows) else rows
        return cls(rows, many, some, some.subsample(max(2048, 32 * rank)))


class _Round(NamedTuple):
    start: Experts
    objective: Objective
    steps: RelativeSteps
    density: Density  # the one to report


@dataclass(frozen=True)
class _Problem:
    samples: _Samples
    objective: Objective
    steps: RelativeSteps
    whiten: bool
    misfit: float  # how far the sources are from independent

    def new_round(self, rows: Rows, experts: Experts) -> _Round:
        """Learn the densities of the sources as they now are, unless they are fixed."""
        objective, steps = self.objective, self.steps
        if not isinstance(experts.density, Adaptive):
            return _Round(experts, objective, steps, experts.density)
        placement = place_sources(self.samples.few, experts.directions)
        shapes = Shapes(min(rows, self.samples.many, key=len), placement)
        matching = isinstance(objective, ScoreMatching)
        # Sources that fall silent together share a sharp peak, which says nothing
        # of their directions and would drown what does.
        least = (3 if matching else 0.1) * self.misfit
        start = end = shapes.experts(smooth=matching, least=least)
        if matching or self.misfit:
            end = shapes.experts(smooth=self.misfit > 0)
        if isinstance(objective, ScoreMatching):
            if self.whiten:
                # In the sources' own coordinates, J is free of the whitening's noise.
                objective = replace(objective, stretch=np.linalg.inv(start.filters))
            else:
                steps = replace(steps, lowest=start.scales, highest=start.scales)
        return _Round(start, objective, steps, end.density)

    def default_goal(self) -> float:
        """Return the gradient, in standard errors, that ends a default fit."""
        n_rows, rank = len(self.samples.rows), len(self.steps.free)
        if not self.whiten:
            return 0.01
        # Small fits are cheap to finish. And where many sources depend on one
        # another, the loss has many minima that are as good.
        goal = 0.2 * min(n_rows * rank / 1e6, 1)
        return max(0.02, goal, 0.5 * min(rank / 32, 1) if self.misfit else 0)

    def is_stale(self, start: Experts, experts: Experts, blocks: Blocks) -> bool:
        """Say whether the sources have changed enough to learn their shapes again."""
        moved = (experts.filters - start.filters) @ np.linalg.inv(start.filters)
        blur = np.vecdot(moved, moved)
        if not self.misfit:
            return bool(np.max(blur * np.minimum(blocks.sharpness, 15)) > 0.15)
        # Among few dependent sources, each new shape opens the way to another step.
        limit = 0.3 + 3 * self.misfit if len(blur) > 16 else 0.1
        return bool(blur.max() > limit**2)


def _set_up(
    rows: Rows, experts: Experts, objective: Objective, whiten: bool
) -> tuple[_Problem, Experts]:
    rank = len(experts.scales)
    samples = _Samples.of(rows, rank)
    placement = place_sources(samples.few, experts.directions)
    misfit = dependence(samples.some, placement)
    if not isinstance(experts.density, Adaptive):
        # With free scales J has no minimum once enough rows lie on a filter's zero
        # plane, and a short sample always has such a plane.
        highest = min(max(len(rows) / rank / 2, 2), 50)
        steps = RelativeSteps(np.ones((rank, rank), dtype=bool), 0.25, highest)
        return _Problem(samples, objective, steps, whiten, misfit), experts

    muted = mute_outliers(rows, samples.some, placement)
    if muted is not rows:
        samples = _Samples.of(muted, rank)
        (covariance,) = samples.many.mean(lambda block: [block.T @ block])
        objective = replace(objective, covariance=covariance)
    if isinstance(objective, ScoreMatching):
        unit = float(np.mean(np.diag(objective.stretch) ** 2))
        objective = replace(objective, repulsion=15 * misfit * unit)
    directions, settled = settle_tails(samples.rows, placement)
    steps = RelativeSteps(~settled & ~np.eye(rank, dtype=bool))
    problem = _Problem(samples, objective, steps, whiten, misfit)
    return problem, replace(experts, directions=directions)


def _anneal(problem: _Problem, directions: Floats) -> Floats:
    """Cross the flat loss of dependent sources by steps on random batches."""
    (rows, _, some, few), rank = problem.samples, len(directions)
    steps = RelativeSteps(problem.steps.free & ~np.eye(rank, dtype=bool))
    size = max(2048, 16 * rank)
    rows = rows.near()
    n_steps = min(8 * len(rows), 8000 * rank) // size
    annealer, batches = Annealer(), rows.batches(size, np.random.default_rng(0))
    for index, batch in zip(range(n_steps), batches, strict=False):
        if index % -(-n_steps // 4) == 0:
            experts = Shapes(some, place_sources(few, directions)).experts(smooth=True)
        gradient = steps.evaluate(Likelihood(np.eye(rank)), batch, experts).gradient
        # Symmetric steps change the covariance, and are much stiffer than turns.
        uphill = (gradient - 0.4 * (gradient + gradient.T)) * steps.free
        step = annealer.step(uphill, rank, size, pace=1 - index / n_steps)
        experts = steps.move_safely(experts, step)
        directions = experts.directions
    return directions


class _Search:
    """Rounds of L-BFGS, each of which inherits what the last learnt of the loss."""

    def __init__(self, problem: _Problem) -> None:
        self.problem = problem
        self.memory = new_memory()
        self.n_rounds = 0
        self.stalled = False  # whether no step lowers the loss
        self.ratio = 1.0  # of the latest gradient to the one before

    def run(
        self, rows: Rows, experts: Experts, tol: float, *, exact: bool
    ) -> Iterator[Progress[Experts]]:
        """Iterate until the gradient is below `tol`, or the round has gone stale.

        Unless `exact`, a last step that is sure to get there goes untested.
        """
        problem = self.problem
        start, objective, steps, density = problem.new_round(rows, experts)
        self.n_rounds += 1
        learnt = isinstance(density, Adaptive)
        final = learnt and self.n_rounds > _MOST_ROUNDS
        if final:
            # Filters and shapes are chasing each other. Fix the shapes and their
            # widths, which leaves one bounded loss to minimise.
            steps = replace(steps, lowest=start.scales, highest=start.scales)
        some = min(rows, problem.samples.some, key=len)
        slack = 3 if problem.misfit or some is rows else 1
        blocks = objective.curvature(some, start, slack)
        precondition = blocks.inverse(steps.free)
        iterates = lbfgs(
            partial(steps.evaluate, objective, rows),
            steps.move,
            lambda _: precondition,
            start,
            longest=steps.longest,
            eps=float(np.finfo(rows.dtype).eps),
            memory=self.memory,
        )
        first = before = np.nan
        for index, (experts, (loss, gradient)) in enumerate(iterates):
            # Scaled like this, sampling noise makes each square about 1 / len(rows).
            squares = np.abs(gradient * precondition(gradient)) / blocks.noise
            norm = float(squares.mean() ** 0.5)
            if index:
                self.ratio = max(norm / before, 0.12)
            if not exact and self.ratio < _FAST and norm * self.ratio <= tol:
                yield Progress(replace(experts, density=density), loss, norm, False)
                step = newton_step(gradient, self.memory, precondition)
                experts = steps.move_safely(experts, step)
                loss, norm = loss + np.vdot(gradient, step) / 2, norm * self.ratio
            done, before = norm <= tol, norm
            first = first if index else norm
            # Dependent sources go through many rounds, which need not be finished.
            far_enough = problem.misfit > 0 and norm < first / 4
            ripe = done or far_enough or index >= _ROUND_LENGTH
            stale = ripe and not final and problem.is_stale(start, experts, blocks)
            converged = done and not (stale and learnt)
            yield Progress(replace(experts, density=density), loss, norm, converged)
            if done or stale:
                return
        self.stalled = len(rows) == len(problem.samples.rows)


def solve_complete(
    rows: Rows,
    experts: Experts,
    objective: Objective,
    *,
    whiten: bool,
    tol: float | None,
    first_size: int | None,
) -> Iterator[Progress[Experts]]:
    """Minimise `objective` from a rough start that took `first_size` rows to find.

    Without `first_size` the start is a finished fit, and all rows are used at once.
    """
    problem, experts = _set_up(rows, experts, objective, whiten)
    rows, rank = problem.samples.rows, len(experts.scales)
    size = first_size or len(rows)
    plenty = len(rows) >= max(8192, 64 * rank)
    if first_size and plenty and problem.misfit > 0.03 and rank > 16:
        experts = replace(experts, directions=_anneal(problem, experts.directions))
        size = 2000 * rank

    search = _Search(problem)
    for share in (512, 64, 8):
        if len(rows) // share >= 1.5 * size:
            part = rows.thinned(share)
            iterates = search.run(part, experts, 0.6 / len(part) ** 0.5, exact=False)
            for progress in islice(iterates, _ROUND_LENGTH):
                experts = progress.point
                yield progress._replace(converged=False)
            del part, iterates  # before the next copy of the rows is made

    rows, exact = rows.cached(), tol is not None or not whiten
    if tol is None:
        tol = problem.default_goal() / len(rows) ** 0.5
    while not search.stalled:
        for progress in search.run(rows, experts, tol, exact=exact):
            experts = progress.point
            yield progress
