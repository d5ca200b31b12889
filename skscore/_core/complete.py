"""Fit complete ICA: L-BFGS on relative steps, over a growing share of the rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from skscore._core.arrays import Floats, unit_rows
from skscore._core.blocks import Rows
from skscore._core.curvature import (
    Blocks,
    invert_blocks,
    likelihood_blocks,
    score_matching_blocks,
)
from skscore._core.experts import Experts
from skscore._core.objective import likelihood, score_matching
from skscore._core.solvers import Evaluation, Progress, lbfgs, new_memory

P = dict(tol=0.05, level=0.5, curv=8192, round=10, grow=4)


@dataclass(frozen=True)
class Likelihood:
    """Minus the log-likelihood."""

    def gradient(self, rows: Rows, experts: Experts) -> tuple[float, Floats]:
        return likelihood(rows, experts)[:2]

    def curvature(self, rows: Rows, experts: Experts) -> Blocks:
        return likelihood_blocks(rows, experts)


@dataclass(frozen=True)
class ScoreMatching:
    """J, in the coordinates where white filters are multiplied by `stretch`."""

    stretch: Floats

    def gradient(self, rows: Rows, experts: Experts) -> tuple[float, Floats]:
        return score_matching(rows, experts, self.stretch)[:2]

    def curvature(self, rows: Rows, experts: Experts) -> Blocks:
        return score_matching_blocks(rows, experts, self.stretch)


Objective = Likelihood | ScoreMatching
Bounds = tuple[float, float]


def _evaluate(
    objective: Objective, rows: Rows, bounds: Bounds, experts: Experts
) -> Evaluation:
    loss, by_filters = objective.gradient(rows, experts)
    directions, scales = experts.directions, experts.scales
    gradient = scales[:, None] * by_filters @ directions.T
    by_scales = np.diag(gradient).copy()
    gradient -= by_scales[:, None] * (directions @ directions.T)
    blocked = np.where(by_scales > 0, scales <= bounds[0], scales >= bounds[1])
    np.fill_diagonal(gradient, np.where(blocked, 0.0, by_scales))
    return Evaluation(loss, gradient)


def _move(bounds: Bounds, experts: Experts, step: Floats) -> Experts:
    mixer = step.copy()
    np.fill_diagonal(mixer, 1.0)
    scales = np.clip(experts.scales * np.exp(np.diag(step)), *bounds)
    directions = unit_rows(mixer @ experts.directions)
    return replace(experts, directions=directions, scales=scales)


def _longest(experts: Experts, step: Floats) -> float:
    return float(np.sqrt(np.vecdot(step, step).max()) / 0.5)


def solve_complete(
    rows: Rows, experts: Experts, objective: Objective, tol: float | None, size: int
) -> Iterator[Progress[Experts]]:
    """Minimise `objective` from `experts`, on `size` rows at first."""
    if tol is None:
        tol = P["tol"] / np.sqrt(len(rows))
    # With free scales J has no minimum once enough rows lie on a filter's zero
    # plane, and a short sample always has such a plane.
    bounds = 0.25, float(np.clip(len(rows) / len(experts.scales) / 2, 2, 50))
    memory = new_memory()
    few = rows.subsample(P["curv"])
    while True:
        size = len(rows) if 2 * size > len(rows) else size
        whole = size == len(rows)
        part = rows.subsample(size)
        goal = tol if whole else P["level"] / np.sqrt(size)
        iterates = lbfgs(
            partial(_evaluate, objective, part, bounds),
            partial(_move, bounds),
            lambda point: precondition,
            experts,
            longest=_longest,
            eps=float(np.finfo(rows.dtype).eps),
            memory=memory,
        )
        for index, (experts, (loss, gradient)) in enumerate(iterates):
            if index % P["round"] == 0:
                own, shared = objective.curvature(
                    few if len(few) < size else part, experts
                )
                precondition = invert_blocks(own, shared)
            squares = np.abs(gradient * precondition(gradient) / shared)
            norm = float(np.sqrt(squares.mean(axis=1).max()))
            yield Progress(experts, loss, norm, whole and norm <= tol)
            if norm <= goal or (not whole and index > 50):
                break
        if whole:
            return
        size *= P["grow"]
