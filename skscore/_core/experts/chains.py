"""Hamiltonian Monte Carlo that knows no model.

Many chains run as the rows of one array, and share step sizes that tune themselves.
"""

from functools import partial
from typing import Protocol

import numpy as np

from skscore._core.data.arrays import Floats, squared_lengths
from skscore._core.data.blocks import map_blocks

# The most leaps in a path. More would mend little that more paths do not.
_LONGEST = 24


class Target(Protocol):
    """A density of rows whose deviations are about 1."""

    @property
    def width(self) -> int:
        """The number of columns that its functions work on."""

    def log_density(self, v: Floats) -> Floats:
        """Return the log-density, less a constant."""

    def gradient(self, v: Floats) -> Floats:
        """Return its gradient, with zeros for the columns that stay."""

    def stretched(self, v: Floats, logs: Floats) -> tuple[Floats, Floats]:
        """Return the rows grown by these log factors, and the log Jacobians."""


def _leapfrog(state: Floats, target: Target, n_steps: int) -> Floats:
    """Map rows (step, position, momentum) to (log density, end point, momentum)."""
    step, (v, momentum) = state[:, :1], np.hsplit(state[:, 1:], 2)
    with np.errstate(over="ignore", invalid="ignore"):  # such paths are rejected
        momentum = momentum + step / 2 * target.gradient(v)
        for index in range(n_steps):
            v = v + step * momentum
            momentum += (step if index + 1 < n_steps else step / 2) * target.gradient(v)
        return np.hstack([target.log_density(v)[:, None], v, momentum])


class Chains:
    """The positions `v`, of which the first `rank` columns move."""

    def __init__(self, v: Floats, rank: int, rng: np.random.Generator) -> None:
        self.v, self._rank, self._rng = v, rank, rng
        self._step, self._stretch = 0.3, rank**-0.5

    def _accept(self, proposal: Floats, log_ratio: Floats) -> tuple[Floats, float]:
        accepted = np.log(self._rng.random(len(proposal))) < log_ratio
        self.v = np.where(accepted[:, None], proposal, self.v)
        return accepted, float(accepted.mean())

    def advance(self, target: Target, tuning: float) -> None:
        """Move every chain, and the step sizes by `tuning` towards good acceptance."""
        n_chains, dtype, rng = len(self.v), self.v.dtype, self._rng
        here = map_blocks(target.log_density, self.v, target.width)
        # Steps of many sizes serve both the sharp middle and the wide tails.
        steps = self._step * np.exp(rng.uniform(-1, 0.5, (n_chains, 1)))
        momentum = rng.standard_normal(self.v.shape, dtype=dtype)
        momentum[:, self._rank :] = 0
        n_steps = min(int(1.5 / self._step) + 1, _LONGEST)
        state = np.hstack([steps, self.v, momentum], dtype=dtype)
        end = map_blocks(
            partial(_leapfrog, target=target, n_steps=n_steps), state, target.width
        )
        there, (v, final) = end[:, 0], np.hsplit(end[:, 1:], 2)
        with np.errstate(over="ignore", invalid="ignore"):
            kinetic = (squared_lengths(final) - squared_lengths(momentum)) / 2
            accepted, rate = self._accept(v, there - here - kinetic)
            self._step *= np.exp(tuning * (rate - 0.75))
            here = np.where(accepted, there, here)

            # A path keeps its energy, so alone it would change all sizes very slowly.
            logs = float(self._stretch) * rng.standard_normal(n_chains, dtype=dtype)
            v, jacobians = target.stretched(self.v, logs)
            there = map_blocks(target.log_density, v, target.width)
            _, rate = self._accept(v, there - here + jacobians)
        self._stretch = min(self._stretch * np.exp(tuning * (rate - 0.45)), 2.0)

    def draw(self, target: Target, n_rounds: int) -> Floats:
        """Return so many positions of each chain, far enough apart to be unrelated."""
        rounds = np.empty((n_rounds, *self.v.shape), self.v.dtype)
        for positions in rounds:
            for _ in range(5):
                self.advance(target, tuning=0)
            positions[:] = self.v
        return rounds
