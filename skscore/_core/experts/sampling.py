"""Sample a product of experts on white coordinates, and find its normaliser.

Many chains run as the rows of one array, and share step sizes that tune themselves.
"""

from dataclasses import dataclass
from functools import partial
from math import lgamma, log, pi

import numpy as np
from scipy.special import logsumexp

from skscore._core.data.arrays import Floats
from skscore._core.data.blocks import map_blocks
from skscore._core.experts.product import Experts, log_density, score_function

# Chains start from a Student's t, whose tails cover those of most models.
_START_DEGREES = 4.0


@dataclass(frozen=True)
class _Target:
    """The model to the power `beta`, times the start to the power 1 − `beta`."""

    experts: Experts
    beta: float = 1.0

    def log_start(self, z: Floats) -> Floats:
        nu, rank = _START_DEGREES, z.shape[1]
        constant = lgamma((nu + rank) / 2) - lgamma(nu / 2) - rank / 2 * log(2 * pi)
        return constant - (nu + rank) / 2 * np.log1p(np.vecdot(z, z) / 2)

    def log_model(self, z: Floats) -> Floats:
        return log_density(z, [self.experts])

    def log_density(self, z: Floats) -> Floats:
        return self.beta * self.log_model(z) + (1 - self.beta) * self.log_start(z)

    def gradient(self, z: Floats) -> Floats:
        gradient = score_function(z, [self.experts])
        if self.beta == 1:
            return gradient
        pull = (_START_DEGREES + z.shape[1]) / (2 + np.vecdot(z, z))
        return self.beta * gradient - (1 - self.beta) * pull[:, None] * z


def _leapfrog(state: Floats, target: _Target, n_steps: int) -> Floats:
    """Map rows (step, position, momentum) to (log density, end point, momentum)."""
    step, (z, momentum) = state[:, :1], np.hsplit(state[:, 1:], 2)
    with np.errstate(over="ignore", invalid="ignore"):  # such paths are rejected
        momentum = momentum + step / 2 * target.gradient(z)
        for index in range(n_steps):
            z = z + step * momentum
            momentum += (step if index + 1 < n_steps else step / 2) * target.gradient(z)
        return np.hstack([target.log_density(z)[:, None], z, momentum])


class _Chains:
    """Hamiltonian Monte Carlo, with a move along the radius after each path."""

    def __init__(self, n_chains: int, rank: int, rng: np.random.Generator) -> None:
        radii = np.sqrt(2 / rng.chisquare(_START_DEGREES, (n_chains, 1)))
        self.z = (radii * rng.standard_normal((n_chains, rank))).astype(np.float32)
        self.step, self.stretch, self._rng = 0.3, rank**-0.5, rng

    def _accept(self, proposal: Floats, log_ratio: Floats) -> tuple[Floats, float]:
        accepted = np.log(self._rng.random(len(proposal))) < log_ratio
        self.z = np.where(accepted[:, None], proposal, self.z)
        return accepted, float(accepted.mean())

    def advance(self, target: _Target, longest: int, tuning: float) -> None:
        """Move every chain, and the step sizes by `tuning` towards good acceptance."""
        (n_chains, rank), rng = self.z.shape, self._rng
        width = len(target.experts.weights)
        here = map_blocks(target.log_density, self.z, width)
        # Steps of many sizes serve both the sharp middle and the wide tails.
        steps = self.step * np.exp(rng.uniform(-1, 0.5, (n_chains, 1)))
        momentum = rng.standard_normal(self.z.shape, dtype=np.float32)
        n_steps = min(int(1.5 / self.step) + 1, longest)
        state = np.hstack([steps, self.z, momentum], dtype=np.float32)
        end = map_blocks(
            partial(_leapfrog, target=target, n_steps=n_steps), state, width
        )
        there, (z, final) = end[:, 0], np.hsplit(end[:, 1:], 2)
        with np.errstate(over="ignore", invalid="ignore"):
            kinetic = (np.vecdot(final, final) - np.vecdot(momentum, momentum)) / 2
            accepted, rate = self._accept(z, there - here - kinetic)
        self.step *= np.exp(tuning * (rate - 0.75))
        here = np.where(accepted, there, here)

        # A path keeps its energy, so alone it would cross heavy tails very slowly.
        logs = self.stretch * rng.standard_normal(n_chains, dtype=np.float32)
        z = self.z * np.exp(logs)[:, None].astype(np.float32)
        there = map_blocks(target.log_density, z, width)
        _, rate = self._accept(z, there - here + rank * logs)
        self.stretch = min(self.stretch * np.exp(tuning * (rate - 0.45)), 2.0)


def draw(experts: Experts, n_samples: int, rng: np.random.Generator) -> Floats:
    """Return draws from the experts' product."""
    rank, target = experts.directions.shape[1], _Target(experts)
    chains = _Chains(min(max(n_samples, 32), max(2**15 // rank, 256)), rank, rng)
    for index in range(100):
        chains.advance(target, 32, tuning=1 if index < 60 else 0.2)
    draws = np.empty((n_samples, rank))
    for first in range(0, n_samples, len(chains.z)):
        for _ in range(5):
            chains.advance(target, 32, tuning=0)
        draws[first : first + len(chains.z)] = chains.z[: n_samples - first]
    return draws


def log_normaliser(experts: Experts, rng: np.random.Generator) -> tuple[float, float]:
    """Return log ∫ q and its standard error, by annealed importance sampling."""
    rank = experts.directions.shape[1]
    chains = _Chains(max(2**12 // rank, 256), rank, rng)
    target, log_weights = _Target(experts, 0.0), np.zeros(len(chains.z))
    pace = 0.0
    while target.beta < 1:
        gap = target.log_model(chains.z) - target.log_start(chains.z)
        beta = min(target.beta + pace, 1.0)
        log_weights += (beta - target.beta) * gap
        target = _Target(experts, beta)
        chains.advance(target, 8, tuning=0.3)
        # Every stage adds about the same small variance to the weights.
        pace = min(max(0.02 / float(gap.std()), 2e-4), 0.01)
    log_mean = logsumexp(log_weights) - log(len(log_weights))
    error = np.exp(log_weights - log_mean).std(ddof=1) / len(log_weights) ** 0.5
    return float(log_mean), float(error)
