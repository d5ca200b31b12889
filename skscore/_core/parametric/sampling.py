"""Draw from a fitted formula, in the coordinates of its domain's chart.

Chains start from a standard normal, and are annealed to the formula. Resampling on the
way gives each mode its share, which the chains could not find by moving alone.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from skscore._core.data.arrays import Floats, inverse_root, squared_lengths
from skscore._core.experts.chains import Chains

if TYPE_CHECKING:
    from skscore._core.parametric.formula import Formula

# The fewest chains, and the most entries in all of them.
_FEWEST, _MOST_ENTRIES = 1024, 2**16
# The fewest chains that share one value of the given columns.
_SMALLEST_GROUP = 32
# Each stage narrows the chains severalfold, so no density of floats needs more stages.
_MOST_STAGES = 2000
# Paths after each resampling, and at the end, to part the copies of a chain.
_PATHS, _LAST_PATHS = 2, 15


@dataclass(frozen=True)
class _Target:
    """The formula to the power `beta`, times a standard normal to the rest of 1.

    A row is the position u, at ``centre + u @ root`` in the chart, then what is given.
    """

    formula: "Formula"
    theta: Floats
    centre: Floats
    root: Floats
    beta: float

    @property
    def width(self) -> int:
        return len(self.formula.modelled)

    def placed(self, v: Floats) -> Floats:
        return self.centre + v[:, : len(self.centre)] @ self.root

    def rows(self, v: Floats) -> Floats:
        rows, modelled = np.empty_like(v), self.formula.modelled
        rows[:, modelled], rows[:, ~modelled] = self.placed(v), v[:, len(self.centre) :]
        return rows

    def charted(self, v: Floats) -> Floats:
        return self.formula.each("charted", self.theta, self.rows(v))

    def log_density(self, v: Floats) -> Floats:
        normal = -squared_lengths(self.placed(v)) / 2
        own = self.charted(v)[:, 0]
        # A pole that rounding has reached would hold a chain for good.
        return np.where(
            own < np.inf, self.beta * own + (1 - self.beta) * normal, -np.inf
        )

    def gradient(self, v: Floats) -> Floats:
        pull = self.beta * self.charted(v)[:, 1:] - (1 - self.beta) * self.placed(v)
        gradient = np.zeros_like(v)
        gradient[:, : len(self.centre)] = pull @ self.root.T
        return gradient

    def stretched(self, v: Floats, logs: Floats) -> tuple[Floats, Floats]:
        v, rank = v.copy(), len(self.centre)
        v[:, :rank] *= np.exp(logs)[:, None]
        return v, rank * logs


def _rounded(target: _Target, chains: Chains) -> _Target:
    """Change to coordinates in which the target is round.

    The gradients tell the width of each mode, where the positions would tell how far
    apart the modes are.
    """
    rank, placed = len(target.centre), target.placed(chains.v)
    pulls = np.nan_to_num(target.gradient(chains.v)[:, :rank], posinf=0, neginf=0)
    # A flat density, cut off by its domain, has no gradient.
    flat = np.diag(1 / (chains.v[:, :rank].var(axis=0) + 1e-300))
    root = inverse_root(pulls.T @ pulls / len(pulls) + flat / 4) @ target.root
    centre = np.median(placed, axis=0)
    chains.v[:, :rank] = np.linalg.solve(root.T, (placed - centre).T).T
    return replace(target, centre=centre, root=root)


def _resampled(log_weights: Floats, rng: np.random.Generator) -> Floats:
    """Return the chains that go on: in each row's group, in proportion to weight."""
    n_groups, size = log_weights.shape
    below = np.cumsum(np.exp(log_weights), axis=1)
    below = below / below[:, -1:] + np.arange(n_groups)[:, None]
    levels = np.arange(n_groups * size).reshape(n_groups, size) + rng.random(
        (n_groups, 1)
    )
    return np.searchsorted(below.ravel(), levels.ravel() / size)


def _draw_groups(
    formula: "Formula",
    theta: Floats,
    given: Floats,
    size: int,
    count: int,
    rng: np.random.Generator,
) -> Floats:
    """Return `count` draws for each row of `given`, from `size` chains for each."""
    rank = len(formula.std)
    v = rng.standard_normal((len(given) * size, rank))
    chains = Chains(np.hstack([v, np.repeat(given, size, axis=0)]), rank, rng)
    target = _Target(formula, theta, np.zeros(rank), np.eye(rank), 0.0)
    for _ in range(_MOST_STAGES):
        gaps = (
            target.charted(chains.v)[:, 0]
            + squared_lengths(target.placed(chains.v)) / 2
        )
        gaps = np.where(np.isfinite(gaps), gaps, np.nan).reshape(-1, size)
        if np.isnan(gaps).all(axis=1).any():
            raise ValueError(
                "log_density is finite at none of the points that the domain's chart "
                "gives. A domain that is a surface must have a `chart` of its own."
            )
        gaps -= np.nanmax(gaps, axis=1, keepdims=True)
        # No chain's weight may be more than e times the median.
        pace = min(1 / (1e-300 - np.nanmedian(gaps, axis=1).min()), 1 - target.beta)
        chains.v = chains.v[_resampled(np.nan_to_num(pace * gaps, nan=-np.inf), rng)]
        done = pace == 1 - target.beta
        target = _rounded(
            replace(target, beta=1.0 if done else target.beta + pace), chains
        )
        for _ in range(_LAST_PATHS if done else _PATHS):
            chains.advance(target, tuning=1)
        if done:
            break
    else:
        raise ValueError("The fitted density cannot be normalised, so it has no draws.")
    rounds = chains.draw(target, -(-count // size))
    # Neighbours may be copies of one chain, so the draws are picked at random.
    by_group = np.hstack(list(rounds.reshape(len(rounds), len(given), size, -1)))
    picked = by_group[:, rng.permutation(by_group.shape[1])[:count]]
    rows = target.rows(np.vstack(list(picked)))
    v = rows[:, formula.modelled]
    rows[:, formula.modelled] = formula.each("geometry", theta, np.stack([v, v], 1))[
        :, 2
    ]
    return rows


def draw(
    formula: "Formula",
    theta: Floats,
    given: Floats,
    count: int,
    rng: np.random.Generator,
) -> Floats:
    """Return `count` whole rows for each row of `given`, which may have no columns."""
    fewest = max(_FEWEST, 8 * len(formula.std))
    most = max(_MOST_ENTRIES // len(formula.std), fewest)
    size = min(max(count, _SMALLEST_GROUP, fewest // len(given)), most)
    batches = np.array_split(given, -(-len(given) // (most // size)))
    with np.errstate(over="ignore", invalid="ignore"):
        return np.vstack(
            [_draw_groups(formula, theta, part, size, count, rng) for part in batches]
        )
