"""Fit an overcomplete product of experts: random batches first, then L-BFGS."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice

import numpy as np

from skscore._core.data.arrays import Floats, project, to_numpy, unit_rows
from skscore._core.data.rows import Rows
from skscore._core.experts.densities import Density, WidthMixture
from skscore._core.experts.objective import score_matching
from skscore._core.experts.product import Experts
from skscore._core.optimize.solvers import (
    Annealer,
    Preconditioner,
    Progress,
    lbfgs,
    new_memory,
)
from skscore._core.overcomplete import frame

# More rows than this no longer tighten the default tolerance.
_ENOUGH_ROWS = 2**18
_MOST_TILTS = 12
# So many rows show typical responses, and unit values this close count as the same.
_FEW, _SAME = 1024, 0.02
# Default tolerances, in units of 1/√n_rows. Both are about a fifth of the gradient's
# sampling error, which free widths make the larger.
_SHARE, _FREE_SHARE = 0.25, 0.6


def random_directions(n_filters: int, rank: int, rng: np.random.Generator) -> Floats:
    """Return unit filters that cover all directions about evenly."""
    return unit_rows(np.linalg.qr(rng.standard_normal((n_filters, rank))).Q)


def initial_experts(rows: Rows, directions: Floats, density: Density) -> Experts:
    """Give all filters the one weight that minimises J, which is quadratic in it."""
    ones = scales = np.ones(len(directions))
    if isinstance(density, WidthMixture):
        density = density._with(np.ones((len(ones), len(density.rates))))
    if frame.learns_widths(density):
        scales = 4 * ones
    experts = Experts(directions, scales, ones, density)
    loss, _, by_weights, *_ = score_matching(rows.subsample(_FEW), experts)
    linear, quadratic = 2 * loss - by_weights.sum(), 2 * (by_weights.sum() - loss)
    return frame.with_weights(experts, ones * max(abs(linear / quadratic), 1e-9))


def count_stuck(rows: Rows, experts: Experts) -> int:
    """Count the filters that repeat another, if most have one response to most rows.

    J piles filters on such planes. Other repeats only say that fewer would do.
    """
    units = experts.directions
    repeats = np.abs(np.triu(units @ units.T, 1)).max(axis=0) > 1 - _SAME
    if not repeats.any() or len(rows) < _FEW:
        return 0
    y = to_numpy(project(rows.subsample(_FEW).data, units))
    return int(repeats.sum()) * bool(np.median(abs(y - np.median(y, axis=0))) < _SAME)


def _batch_size(experts: Experts) -> int:
    # The noise in a filter's gradient grows with the rank, and so do the batches.
    return max(16 * experts.directions.shape[1], 1024)


def _balanced(rows: Rows, experts: Experts, n_rows: int) -> frame.Balance:
    balance = frame.Balance(experts, n_rows)
    if balance.tilt is not None:
        frame.evaluate(rows, balance, experts)
        balance.adjust(1)
    return balance


def _descend(
    experts: Experts,
    batches: Iterable[Rows],
    paces: list[float],
    dtype: str,
    n_rows: int,
) -> Iterator[tuple[Experts, float]]:
    """Take a step on each batch; yield the result, and the batch's loss before it."""
    # Momentum that is cut short would count the first batches more than the last.
    annealer = Annealer(momentum=0.8 if len(paces) >= 30 else 0.0)
    stiff, balance = frame.Frame(experts.directions.shape[1], dtype), None
    for pace, batch in zip(paces, batches, strict=False):
        balance = balance or _balanced(batch, experts, n_rows)
        gradient = frame.evaluate(batch, balance, experts).gradient
        balance.adjust(0.3)
        uphill = stiff.preconditioner(experts)(gradient)
        # Sharp experts need shorter steps.
        rate = pace / max(experts.scales.mean(), 1) ** (1 / 3)
        step = annealer.step(uphill, float(experts.weights.sum()), len(batch), rate)
        step /= np.maximum(frame.relative_lengths(experts, step) / 0.3, 1)[:, None]
        experts = frame.move(experts, step)
        # A filter that fades before it has found its place never comes back.
        floor = pace * experts.weights.mean() * (1 if balance.tilt is None else 0.5)
        weights = np.maximum(experts.weights, floor) / (1 + balance.excess) ** 0.5
        experts = frame.with_weights(experts, weights)
        yield experts, balance.loss


def _last_and_mean(steps: Iterator[tuple[Experts, float]]) -> tuple[Experts, float]:
    losses = []
    for step in steps:
        losses.append(step[1])
    return step[0], float(np.mean(losses))


def _anneal(
    rows: Rows, experts: Experts, rng: np.random.Generator
) -> Iterator[Progress[Experts]]:
    """Descend on random batches, at a pace that falls to zero, in ten runs."""
    rank, size = experts.directions.shape[1], _batch_size(experts)
    if len(rows) < 4 * size:
        return
    n_seen = min(max(7000 * rank, min(2 * len(rows), 8 * _ENOUGH_ROWS)), 12 * len(rows))
    run = max(n_seen // (10 * size), 1)
    paces = np.linspace(1, 0, 10 * run, endpoint=False).tolist()
    steps = _descend(experts, rows.batches(size, rng), paces, rows.dtype, len(rows))
    for _ in range(10):
        experts, loss = _last_and_mean(islice(steps, run))
        yield Progress(experts, loss, float("nan"), False)


def continue_stream(
    rows: Rows, experts: Experts, n_seen: int, rng: np.random.Generator
) -> tuple[Experts, float]:
    """Pass once over `rows`, which follow `n_seen` others; also return their J."""
    rank, size = experts.directions.shape[1], _batch_size(experts)
    n_steps = max(len(rows) // size, 1)
    # A stream has no known end, so the pace falls as that of a running mean.
    seen = n_seen + size * np.arange(n_steps)
    paces = (1 / (1 + seen / (800 * rank))).tolist()
    batches = rows.batches(size, rng)
    return _last_and_mean(
        _descend(experts, batches, paces, rows.dtype, n_seen + len(rows))
    )


def solve_overcomplete(
    rows: Rows, experts: Experts, tol: float | None, rng: np.random.Generator | None
) -> Iterator[Progress[Experts]]:
    """Minimise J from `experts`. Without `rng`, take no random batches."""
    if tol is None:
        # A share of the gradient's sampling error. A small model has one minimum
        # and is worth finding exactly. A large one, or one with free widths, has
        # many that score alike.
        share = _SHARE * min(experts.directions.size**0.5 / 100, 1)
        if frame.learns_widths(experts.density):
            share = _FREE_SHARE
        tol = share / np.sqrt(min(len(rows), _ENOUGH_ROWS))
    if rng is not None:
        for progress in _anneal(rows.near(), experts, rng):
            experts = progress.point
            yield progress

    def precondition(point: Experts) -> Preconditioner:
        return frame.Frame(point.directions.shape[1], "float64").preconditioner(point)

    balance = _balanced(rows.subsample(8192), experts, len(rows))
    for attempt in range(_MOST_TILTS + 1):
        iterates = lbfgs(
            partial(frame.evaluate, rows, balance),
            frame.move,
            precondition,
            experts,
            longest=lambda point, step: frame.relative_lengths(point, step).max() / 0.5,
            eps=float(np.finfo(rows.dtype).eps),
            memory=new_memory(),
        )
        for index, (experts, found) in enumerate(iterates):
            gradient = found.gradient
            # The root mean square of the gradient, relative to J per dimension. Its
            # sampling error grows with the sharpness of the experts.
            square = np.vdot(gradient, precondition(experts)(gradient)) / gradient.size
            size = np.sqrt(square * experts.weights.mean()) / np.mean(experts.scales)
            norm = float(size * experts.directions.shape[1] / abs(balance.loss))
            # Bounds on the weights can put the balance out of reach.
            balanced = abs(balance.excess) < 0.02 or attempt == _MOST_TILTS
            yield Progress(experts, balance.loss, norm, norm <= tol and balanced)
            if norm <= tol or (index >= 25 and not balanced):
                break
        else:
            return
        balance.adjust(1)
