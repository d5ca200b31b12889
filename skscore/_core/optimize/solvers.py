"""Minimisers that know nothing of the model. Each yields its iterates."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from skscore._core.data.arrays import Floats

Point = TypeVar("Point")
Preconditioner = Callable[[Floats], Floats]
# Recent steps, the changes of gradient that they caused, and their products.
Memory = deque[tuple[Floats, Floats, float]]


@dataclass(frozen=True)
class Evaluation:
    """A loss, and its gradient in the coordinates in which steps are taken."""

    loss: float
    gradient: Floats


Found = TypeVar("Found", bound=Evaluation)


class Progress(NamedTuple, Generic[Point]):
    """What an estimator learns of one iteration."""

    point: Point
    loss: float
    gradient_norm: float
    converged: bool


def new_memory() -> Memory:
    """Return an empty L-BFGS memory."""
    return deque(maxlen=10)


def newton_step(
    gradient: Floats, memory: Memory, precondition: Preconditioner
) -> Floats:
    """Return the step of L-BFGS, by the two-loop recursion."""
    direction, shares = -gradient, []
    for step, change, product in reversed(memory):
        shares.append(np.vdot(step, direction) / product)
        direction -= shares[-1] * change
    direction = precondition(direction)
    if memory:
        _, change, product = memory[-1]
        direction *= product / np.vdot(change, precondition(change))
    for (step, change, product), share in zip(memory, shares[::-1], strict=True):
        direction += (share - np.vdot(change, direction) / product) * step
    return direction


def _line_search(
    evaluate: Callable[[Point], Found],
    move: Callable[[Point, Floats], Point],
    point: Point,
    here: Found,
    step: Floats,
    eps: float,
    unit: float,
) -> tuple[Point, Found, Floats] | None:
    """Shorten `step` until the loss falls enough; return None if it never does."""
    for _ in range(12):
        slope = float(np.vdot(here.gradient, step))
        if not slope < 0:
            return None
        moved = move(point, step)
        there = evaluate(moved)
        change = there.loss - here.loss
        if max(abs(change), -slope) < 30 * eps * (unit + abs(here.loss)):
            # Rounding hides so small a change; the slopes at both ends still show it.
            change = (slope + float(np.vdot(there.gradient, step))) / 2
        if change < 1e-4 * slope:
            return moved, there, step
        parabola = slope / (2 * (slope - change)) if np.isfinite(change) else 0.0
        step = step * min(max(parabola, 0.1), 0.5)
    return None


def lbfgs(
    evaluate: Callable[[Point], Found],
    move: Callable[[Point, Floats], Point],
    precondition: Callable[[Point], Preconditioner],
    point: Point,
    *,
    longest: Callable[[Point, Floats], float],
    eps: float,
    memory: Memory,
    unit: float = 1.0,
) -> Iterator[tuple[Point, Found]]:
    """Yield the start and each better point, until no step lowers the loss.

    Parameters
    ----------
    evaluate, move : callable
        The loss at a point, and the point that a step leads to.
    precondition : callable
        Gives an approximate inverse Hessian at a point.
    point : object
        The start.
    longest : callable
        A step's length as a multiple of the longest that is safe to try.
    eps : float
        The relative rounding error of the loss.
    memory : deque
        Changed in place, so that it can carry over to a similar problem.
    unit : float, default=1.0
        The size of the terms that may cancel in the loss.
    """
    here = evaluate(point)
    yield point, here
    while True:
        step = newton_step(here.gradient, memory, precondition(point))
        step /= max(longest(point, step), 1.0)
        found = _line_search(evaluate, move, point, here, step, eps, unit)
        if found is None:
            if not memory:
                return
            memory.clear()
            continue
        point, there, step = found
        change = there.gradient - here.gradient
        product = float(np.vdot(step, change))
        if product > 0:
            memory.append((step, change, product))
        here = there
        yield point, here


class Annealer:
    """Turns noisy gradients from random batches into steps with momentum."""

    def __init__(self, momentum: float = 0.8) -> None:
        self._momentum, self._taken, self._power = momentum, 0, 0.0
        self._velocity: Floats | float = 0.0

    def step(
        self, uphill: Floats, squared_size: float, n_rows: int, pace: float
    ) -> Floats:
        """Return the step from a point of this size; `pace` runs from 1 to 0."""
        self._velocity = uphill + self._momentum * (self._velocity - uphill)
        self._taken += 1
        # Dividing by the recent size of the gradient frees the step of all units.
        latest = float(np.vdot(uphill, uphill)) / squared_size
        self._power += (latest - self._power) / min(self._taken, 20)
        rate = 0.01 * pace * (n_rows / (self._power or 1.0)) ** 0.5
        return -rate * (uphill + self._momentum * (self._velocity - uphill))
