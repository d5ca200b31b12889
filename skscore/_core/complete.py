"""Fit complete ICA: L-BFGS in rounds, on a growing share of the rows.

Densities and curvature are fixed within a round, and renewed between rounds.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from skscore._core.arrays import Floats
from skscore._core.blocks import Rows
from skscore._core.curvature import invert_blocks
from skscore._core.experts import Experts
from skscore._core.extremes import mute_outliers, settle_tails
from skscore._core.learning import Shapes
from skscore._core.placement import dependence, place_sources
from skscore._core.relative import Likelihood, Objective, RelativeSteps, ScoreMatching
from skscore._core.solvers import Annealer, Memory, Progress, lbfgs, new_memory
from skscore.densities import Adaptive, Density

# Sizes of the gradient, in standard errors, that end the search by default. Where
# many sources depend on one another, the loss has many minima that are as good.
_TIGHT, _LOOSE = 0.04, 0.6
# How far a filter may move, relative to its length, before its density is stale.
_DRIFT = 0.1
_ROUND_LENGTH = 10


class _Samples(NamedTuple):
    """The rows, and subsamples for what needs less precision than the gradient."""

    rows: Rows
    many: Rows  # for densities
    some: Rows  # for curvature
    few: Rows  # for quantiles

    @classmethod
    def of(cls, rows: Rows) -> Self:
        many = rows.subsample(16384)
        some = many.subsample(8192)
        rows = many if len(many) == len(rows) else rows
        return cls(rows, many, some, some.subsample(2048))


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
        smooth_start, smooth_end = isinstance(objective, ScoreMatching), self.misfit > 0
        start = end = shapes.experts(smooth=smooth_start)
        if smooth_end != smooth_start:
            end = shapes.experts(smooth=smooth_end)
        if isinstance(objective, ScoreMatching):
            if self.whiten:
                # In the sources' own coordinates, J is free of the whitening's noise.
                objective = replace(objective, stretch=np.linalg.inv(start.filters))
            else:
                steps = replace(steps, lowest=start.scales, highest=start.scales)
        return _Round(start, objective, steps, end.density)

    def is_enough(self, errors: float, before: float) -> bool:
        """Say whether a gradient of so many standard errors ends a default fit."""
        rank = len(self.steps.free)
        loose = _LOOSE * min(rank / 32, 1) ** 2 if self.misfit and self.whiten else 0
        # While steps still cut the gradient fast, a few more cost little.
        return errors <= _TIGHT or loose >= errors > 0.3 * before


def _set_up(
    rows: Rows, experts: Experts, objective: Objective, whiten: bool
) -> tuple[_Problem, Experts]:
    samples, rank = _Samples.of(rows), len(experts.scales)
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
        samples = _Samples.of(muted)
    if isinstance(objective, ScoreMatching):
        unit = float(np.mean(np.diag(objective.stretch) ** 2))
        objective = replace(objective, repulsion=15 * misfit * unit)
        if muted is not rows:
            (covariance,) = samples.many.mean(lambda block: [block.T @ block])
            objective = replace(objective, covariance=covariance)
    directions, settled = settle_tails(samples.rows, placement)
    steps = RelativeSteps(~settled & ~np.eye(rank, dtype=bool))
    problem = _Problem(samples, objective, steps, whiten, misfit)
    return problem, replace(experts, directions=directions)


def _anneal(problem: _Problem, directions: Floats) -> Floats:
    """Cross the flat loss of dependent sources by steps on random batches."""
    (rows, _, some, few), rank = problem.samples, len(directions)
    steps = RelativeSteps(problem.steps.free & ~np.eye(rank, dtype=bool))
    size = max(2048, 16 * rank)
    n_steps = min(8 * len(rows), 8000 * rank) // size
    annealer, batches = (
        Annealer(n_steps, size),
        rows.batches(size, np.random.default_rng(0)),
    )
    for index, batch in zip(range(n_steps), batches, strict=False):
        if index % -(-n_steps // 4) == 0:
            experts = Shapes(some, place_sources(few, directions)).experts(smooth=True)
        gradient = steps.evaluate(Likelihood(), batch, experts).gradient
        # Symmetric steps change the covariance, and are much stiffer than turns.
        step = annealer.step(
            (gradient - 0.4 * (gradient + gradient.T)) * steps.free, rank
        )
        experts = steps.move(experts, step / max(steps.longest(experts, step), 1))
        directions = experts.directions
    return directions


def _iterate(
    current: _Round, rows: Rows, some: Rows, memory: Memory
) -> Iterator[tuple[Experts, float, float, float]]:
    """Yield each iterate, its loss, its gradient's size, and how far it has moved."""
    start, objective, steps, _ = current
    own, shared = objective.curvature(min(rows, some, key=len), start)
    precondition = invert_blocks(own, shared, steps.free)
    back = np.linalg.inv(start.filters)
    for experts, (loss, gradient) in lbfgs(
        partial(steps.evaluate, objective, rows),
        steps.move,
        lambda _: precondition,
        start,
        longest=steps.longest,
        eps=float(np.finfo(rows.dtype).eps),
        memory=memory,
    ):
        # Scaled like this, sampling noise makes each entry about 1 / len(rows).
        squares = np.abs(gradient * precondition(gradient) / shared)
        moved = experts.filters @ back - np.eye(len(back))
        drift = np.vecdot(moved, moved).max() ** 0.5
        yield experts, loss, float(squares.mean() ** 0.5), float(drift)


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
    size, stale = first_size or len(rows), _DRIFT
    if problem.misfit > 0.03 and rank > 16 and len(rows) >= max(8192, 64 * rank):
        stale += 3 * problem.misfit
        if first_size:
            experts = replace(experts, directions=_anneal(problem, experts.directions))
            size = 2000 * rank
    learnt, memory = isinstance(experts.density, Adaptive), new_memory()

    while True:
        whole = 3 * size > len(rows)
        if whole:
            rows = rows.cached()
        part = rows if whole else rows.subsample(size)
        current, before = problem.new_round(part, experts), np.inf
        iterates = _iterate(current, part, problem.samples.some, memory)
        for index, (experts, loss, norm, drift) in enumerate(iterates):
            errors = norm * len(part) ** 0.5
            if not whole:
                done = errors <= _LOOSE
            else:
                done = problem.is_enough(errors, before) if tol is None else norm <= tol
            before = errors
            converged = whole and done and not (learnt and drift > stale)
            yield Progress(
                replace(experts, density=current.density), loss, norm, converged
            )
            if done or (index >= _ROUND_LENGTH and (drift > _DRIFT or not whole)):
                break
        else:
            if whole:
                return
        size = min(8 * size, len(rows))
