"""Fit an overcomplete product of experts: random batches first, then L-BFGS.

Steps are taken in V, whose rows are √α_k w_k for unit filters w_k. The Gaussian
part of the model is then VᵀV. J is about ten times stiffer along steps that change
that matrix than along all others, and the preconditioner evens this out.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from skscore._core.arrays import Floats, inverse_root, unit_rows
from skscore._core.blocks import Rows
from skscore._core.experts import Experts
from skscore._core.objective import score_matching
from skscore._core.solvers import (
    Annealer,
    Evaluation,
    Preconditioner,
    Progress,
    lbfgs,
    new_memory,
)
from skscore.densities import Density

_STIFF_SHARE = 0.12
# More rows than this no longer tighten the default tolerance.
_ENOUGH_ROWS = 2**20


def random_directions(n_filters: int, rank: int, rng: np.random.Generator) -> Floats:
    """Return unit filters that cover all directions about evenly."""
    frame = np.linalg.qr(rng.standard_normal((n_filters, rank))).Q
    return unit_rows(frame)


def initial_experts(rows: Rows, directions: Floats, density: Density) -> Experts:
    """Give all filters the one weight that minimises J, which is quadratic in it."""
    ones = np.ones(len(directions))
    experts = Experts(directions, ones, ones, density)
    loss, _, by_weights = score_matching(rows.subsample(1024), experts)
    linear, quadratic = 2 * loss - by_weights.sum(), 2 * (by_weights.sum() - loss)
    return replace(experts, weights=ones * max(abs(linear / quadratic), 1e-9))


def _evaluate(rows: Rows, experts: Experts) -> Evaluation:
    loss, by_filters, by_weights = score_matching(rows, experts)
    roots = np.sqrt(experts.weights)
    along = 2 * roots * by_weights - np.vecdot(by_filters, experts.directions) / roots
    return Evaluation(
        loss, by_filters / roots[:, None] + along[:, None] * experts.directions
    )


def _relative_lengths(experts: Experts, step: Floats) -> Floats:
    return np.sqrt(np.vecdot(step, step) / experts.weights)


def _move(experts: Experts, step: Floats) -> Experts:
    """Turn each filter and scale its weight, which therefore stays positive."""
    step = step / np.sqrt(experts.weights)[:, None]
    growth = np.vecdot(step, experts.directions)
    step += (1 - growth)[:, None] * experts.directions
    weights = experts.weights * np.exp(2 * growth)
    weights = np.maximum(weights, 1e-12 * weights.max())
    return replace(experts, directions=unit_rows(step), weights=weights)


def _frame_root(experts: Experts) -> Floats:
    """Return the symmetric R for which ``pulls @ R`` has orthonormal columns."""
    return inverse_root(experts.pulls.T @ experts.pulls)


def _preconditioner(experts: Experts, frame: Floats) -> Preconditioner:
    dtype = frame.dtype
    # Weak filters take short steps, or noise would scatter them.
    share = np.sqrt(experts.weights / experts.weights.mean()).astype(dtype)[:, None]

    def precondition(gradient: Floats) -> Floats:
        scaled = gradient.astype(dtype) * share
        stiff = frame.T @ scaled
        scaled -= frame @ ((stiff + stiff.T) * ((1 - _STIFF_SHARE) / 2))
        return scaled * share

    return precondition


def _anneal(
    rows: Rows, experts: Experts, rng: np.random.Generator
) -> Iterator[Progress[Experts]]:
    """Take momentum steps on random batches, with a length that falls to zero."""
    rank = experts.directions.shape[1]
    # The noise in a filter's gradient grows with the rank, and so do the batches.
    size = max(16 * rank, 1024)
    if len(rows) < 4 * size:
        return
    n_seen = min(max(7000 * rank, 2 * min(len(rows), _ENOUGH_ROWS)), 12 * len(rows))
    n_steps = n_seen // size
    root = _frame_root(experts).astype(rows.dtype)
    annealer, losses = Annealer(n_steps, size), []
    for index, batch in zip(range(n_steps), rows.batches(size, rng), strict=False):
        loss, gradient = _evaluate(batch, experts)
        frame = experts.pulls.astype(rows.dtype) @ root
        # One Newton-Schulz step follows the root as the filters move.
        mend = 1.5 * np.eye(rank, dtype=rows.dtype) - 0.5 * (frame.T @ frame)
        root = root @ mend
        uphill = _preconditioner(experts, frame @ mend)(gradient)
        step = annealer.step(uphill, float(experts.weights.sum()))
        step /= np.maximum(_relative_lengths(experts, step) / 0.3, 1)[:, None]
        experts = _move(experts, step)
        # A filter that fades before it has found its place never comes back.
        floor = annealer.remaining * experts.weights.mean()
        experts = replace(experts, weights=np.maximum(experts.weights, floor))

        losses.append(loss)
        if (n_steps - index - 1) % -(-n_steps // 10) == 0:
            yield Progress(experts, float(np.mean(losses)), float("nan"), False)
            losses.clear()


def solve_overcomplete(
    rows: Rows, experts: Experts, tol: float | None, rng: np.random.Generator | None
) -> Iterator[Progress[Experts]]:
    """Minimise J from `experts`. Without `rng`, take no random batches."""
    if tol is None:
        # A share of the gradient's sampling error. A small model has one minimum
        # and is worth finding exactly; a large one has many that score alike.
        share = 0.25 * min(np.sqrt(experts.directions.size) / 100, 1)
        tol = share / np.sqrt(min(len(rows), _ENOUGH_ROWS))
    if rng is not None:
        for progress in _anneal(rows, experts, rng):
            experts = progress.point
            yield progress

    def precondition(point: Experts) -> Preconditioner:
        return _preconditioner(point, point.pulls @ _frame_root(point))

    for point, (loss, gradient) in lbfgs(
        partial(_evaluate, rows),
        _move,
        precondition,
        experts,
        longest=lambda point, step: _relative_lengths(point, step).max() / 0.5,
        eps=float(np.finfo(rows.dtype).eps),
        memory=new_memory(),
    ):
        # The root mean square of the gradient, relative to J per dimension.
        square = np.vdot(gradient, precondition(point)(gradient)) / gradient.size
        size = np.sqrt(square * point.weights.mean())
        norm = float(size * point.directions.shape[1] / abs(loss))
        yield Progress(point, loss, norm, norm <= tol)
