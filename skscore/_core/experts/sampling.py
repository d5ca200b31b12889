"""Sample a product of experts on white coordinates, and find its normaliser.

The chains start from exact draws of a square model, whose constant is known.
"""

from dataclasses import dataclass, replace
from math import log

import numpy as np
from scipy.linalg import qr
from scipy.special import logsumexp, ndtr

from skscore._core.data.arrays import Floats, like, unit_rows
from skscore._core.experts.chains import Chains
from skscore._core.experts.densities import StudentT
from skscore._core.experts.product import Experts, Product, log_density, score_function
from skscore._core.experts.quadrature import draw_sources, log_normalisers

# Beyond so many deviations, chains move in the log of a response. A power tail is then
# an exponential one, which they can cross.
_KNEE = 1.0
# The largest response whose square float32 holds, with room for a scale.
_FARTHEST = 1e16
# Student's t, the heaviest density on offer, has an integral from a weight of 1/4.
_LEAST_WEIGHT = 0.27
# With this weight it has seven degrees, and about unit variance.
_ROUND_WEIGHT = 2
# Each stage of annealing adds about this deviation to the log weights, unless that
# would take over 5000 stages or under 100.
_NOISE, _PACES = 0.02, (2e-4, 0.01)
# What float32 and the quadrature leave uncertain in each dimension.
_ROUNDING = 1e-5
# Chains lag behind tails that open late, which lowers the estimate by up to its own
# deviation. The stated error covers both.
_LAG = 1.5


@dataclass(frozen=True)
class _Target:
    """Experts on the responses y of `basis`, as a density of v: y = sinh(basis v)."""

    product: Product
    basis: Floats

    @property
    def width(self) -> int:
        return max(len(part.weights) for part in self.product)

    def responses(self, v: Floats) -> Floats:
        return _KNEE * np.sinh(v @ like(self.basis.T / _KNEE, v))

    def positions(self, y: Floats) -> Floats:
        return np.arcsinh(y / _KNEE) @ like(_KNEE * np.linalg.inv(self.basis).T, y)

    def log_density(self, v: Floats) -> Floats:
        y = self.responses(v)
        return log_density(y, self.product) + _log_stretch(y)

    def gradient(self, v: Floats) -> Floats:
        y = self.responses(v)
        stretch = np.sqrt(1 + (y / _KNEE) ** 2)
        pull = score_function(y, self.product) * stretch + y / (_KNEE**2 * stretch)
        return pull @ like(self.basis, v)

    def stretched(self, v: Floats, logs: Floats) -> tuple[Floats, Floats]:
        y = self.responses(v)
        moved = y * np.exp(logs)[:, None]
        jacobians = y.shape[1] * logs + _log_stretch(y) - _log_stretch(moved)
        return self.positions(moved), jacobians


def _log_stretch(y: Floats) -> Floats:
    return np.log1p((y / _KNEE) ** 2).sum(axis=1) / 2


class _Chains(Chains):
    """Chains that start from a square model near the `experts`."""

    def __init__(self, experts: Experts, count: int, rng: np.random.Generator) -> None:
        rank, weights = experts.directions.shape[1], experts.weights
        order = qr(experts.directions.T * weights**0.5, pivoting=True)[2][:rank]
        self.basis, ones = experts.directions[order], np.ones(rank)
        self.model = self._on_basis(experts)
        # Few filters, or repeated ones, leave long tails along the axes of the
        # strongest, which take over the weights of the rest. Many make the model nearly
        # round. The start is the one that gives the higher bound on the normaliser.
        lumped = weights @ unit_rows(self.model.directions) ** 2
        strongest = Experts(
            self.basis,
            experts.scales[order],
            np.maximum(lumped, _LEAST_WEIGHT),
            experts.density._select(order, ones),
        )
        even = Experts(np.eye(rank), ones, _ROUND_WEIGHT * ones, StudentT())
        self.start, self.log_start, y = max(
            (self._begin(start, count, rng) for start in (strongest, even)),
            key=lambda found: found[1] + self.gap(found[0], found[2]).mean(),
        )
        super().__init__(self.target(0).positions(y).astype(np.float32), rank, rng)

    def _on_basis(self, experts: Experts) -> Experts:
        directions = np.linalg.solve(self.basis.T, experts.directions.T).T
        return replace(experts, directions=directions)

    def _begin(
        self, start: Experts, count: int, rng: np.random.Generator
    ) -> tuple[Experts, float, Floats]:
        """Return a square model on the basis, its log normaliser, and draws of y."""
        log_constant = log_normalisers(start.density, start.weights).sum()
        log_constant -= np.linalg.slogdet(start.filters).logabsdet
        sources = draw_sources(start.density, start.weights, count, rng)
        start = self._on_basis(start)
        y = sources.clip(-_FARTHEST, _FARTHEST) @ np.linalg.inv(start.filters).T
        return start, float(log_constant), y

    def gap(self, start: Experts, y: Floats) -> Floats:
        """Return the log of the model over `start`, at these responses."""
        return log_density(y, [self.model]) - log_density(y, [start])

    def target(self, beta: float) -> _Target:
        """Return the model to the power `beta`, times the start to the rest of 1."""
        parts = (self.model, beta), (self.start, 1 - beta)
        product = [replace(part, weights=part.weights * p) for part, p in parts if p]
        return _Target(product, self.basis)


def draw(experts: Experts, n_samples: int, rng: np.random.Generator) -> Floats:
    """Return draws from the experts' product."""
    rank = experts.directions.shape[1]
    chains = _Chains(experts, min(max(n_samples, 32), max(2**15 // rank, 256)), rng)
    target = chains.target(1)
    for index in range(100):
        chains.advance(target, tuning=1 if index < 60 else 0.2)
    rounds = chains.draw(target, -(-n_samples // len(chains.v)))
    draws = rounds.reshape(-1, rank)[:n_samples].astype(np.float64)
    return target.responses(draws) @ np.linalg.inv(target.basis).T


def log_normaliser(experts: Experts, rng: np.random.Generator) -> tuple[float, float]:
    """Return log ∫ q and its standard error, by annealed importance sampling."""
    rank = experts.directions.shape[1]
    chains = _Chains(experts, max(2**12 // rank, 256), rng)
    target, log_weights = chains.target(0), np.zeros(len(chains.v))
    beta = pace = 0.0
    while beta < 1:
        gap = chains.gap(chains.start, target.responses(chains.v))
        last, beta = beta, min(beta + pace, 1.0)
        log_weights += (beta - last) * gap
        chains.advance(target := chains.target(beta), tuning=0.3)
        pace = float(np.clip(_NOISE / (gap.std() + _ROUNDING), *_PACES))
    log_mean = logsumexp(log_weights) - log(len(log_weights))
    # The chains may miss the rare large weights, which the upper logs foretell.
    spread = np.ptp(np.quantile(log_weights, ndtr([0, 2]))) / 2
    variance = max(np.exp(log_weights - log_mean).var(), np.expm1(spread**2))
    error = _LAG * np.sqrt(variance / len(log_weights)) + _ROUNDING * rank
    return chains.log_start + float(log_mean), float(error)
