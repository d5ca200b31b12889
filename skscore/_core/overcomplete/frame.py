"""Steps in the parameters of an overcomplete model, one row an expert.

The first columns are a step in V, whose rows are √α_k w_k for unit filters w_k.
The Gaussian part of the model is then VᵀV. J is about ten times stiffer along
steps that change that matrix than along all others, and the preconditioner evens
this out. Any further columns are √α_k times a step in the log of the expert's scale
and of its mixture's shares.
"""

from dataclasses import replace

import numpy as np

from skscore._core.data.arrays import Floats, inverse_root, unit_rows
from skscore._core.data.rows import Rows
from skscore._core.experts.densities import Density, StudentT, WidthMixture
from skscore._core.experts.objective import Gradient, score_matching
from skscore._core.experts.product import Experts
from skscore._core.optimize.solvers import Evaluation, Preconditioner

_STIFF_SHARE = 0.12
# J has no minimum in a free width once some rows lie on a filter's zero plane.
_SCALE_RANGE = (0.5, 20.0)
# An expert's term of J has a standard error near α scale^1.5 / √n_rows, and a search of
# all directions finds about this many times √rank of them in noise.
_OPTIMISM = 2


def learns_widths(density: Density) -> bool:
    """Say whether each expert has a width of its own."""
    return isinstance(density, StudentT | WidthMixture)


def _least_weight(experts: Experts) -> float:
    """Return the weight that keeps experts with power tails normalisable.

    Each falls as |y|^(−4α). Leaving along any d dimensions crosses at least
    m − n + d of m filters in general position, so 4α > n/m is enough. Along any one
    line, the tail is also kept no heavier than Cauchy's.
    """
    if not learns_widths(experts.density):
        return 1e-12 * experts.weights.max()
    n_filters, rank = experts.directions.shape
    return max((1.1 * rank + 3) / n_filters, 2 / (n_filters - rank + 1)) / 4


class Balance:
    """Keeps R = −mean[x·ψ] at the rank, by a Lagrange multiplier on J.

    That is where likelihood puts a model's overall scale. Given free widths, J alone
    fits the faintest rows, where ψ is large, and leaves the rest far too improbable.
    """

    def __init__(self, experts: Experts, n_rows: int) -> None:
        self.n_rows = n_rows
        self.tilt = 0.0 if learns_widths(experts.density) else None
        self.excess = 0.0  # R over the rank, less 1, at the last evaluation
        self.loss = self._wanted = 0.0  # the plain J there, and the tilt it calls for

    def observe(self, experts: Experts, found: Gradient) -> None:
        """Note which tilt would balance this point."""
        assert self.tilt is not None
        # If all weights are multiplied by c, J becomes c × linear + c² × square.
        untilted = found.loss - self.tilt * found.inward
        square = experts.weights @ found.weights - found.loss
        c = experts.directions.shape[1] / found.inward
        self._wanted = -(untilted - square + 2 * c * square) / found.inward
        self.excess = 1 / c - 1

    def adjust(self, share: float) -> None:
        """Move the tilt this share of the way to the one last observed."""
        if self.tilt is not None:
            self.tilt += share * float(self._wanted - self.tilt)


def _penalised(experts: Experts, found: Gradient, n_rows: int) -> Gradient:
    """Add to J what its sampling noise alone would give experts of these widths."""
    density, weights, scales = experts.density, experts.weights, experts.scales
    costs = _OPTIMISM * (experts.directions.shape[1] / n_rows) ** 0.5 * scales**1.5
    if isinstance(density, WidthMixture):
        rates = np.power(density.rates, 1.5)
        found = found._replace(shares=found.shares + np.outer(weights * costs, rates))
        costs = costs * (density.shares_ @ rates)
    return found._replace(
        loss=found.loss + float(weights @ costs),
        filters=found.filters + (1.5 * costs / scales**2)[:, None] * experts.pulls,
        weights=found.weights + costs,
    )


def evaluate(rows: Rows, balance: Balance, experts: Experts) -> Evaluation:
    """Return the tilted J and its gradient, which is zero where a bound blocks it."""
    found = score_matching(rows, experts, tilt=balance.tilt)
    balance.loss = found.loss
    if balance.tilt is not None:
        balance.loss -= balance.tilt * found.inward
        found = _penalised(experts, found, balance.n_rows)
        balance.observe(experts, found)
    loss, by_filters, by_weights, by_shares, *_ = found
    roots = np.sqrt(experts.weights)[:, None]
    by_filters *= experts.scales[:, None] / roots
    by_scales = np.vecdot(by_filters, experts.directions)
    by_weights[(by_weights > 0) & (experts.weights <= _least_weight(experts))] = 0
    along = 2 * roots * by_weights[:, None] - by_scales[:, None]
    columns = [by_filters + along * experts.directions]
    if learns_widths(experts.density):
        low, high = _SCALE_RANGE
        held = np.where(by_scales > 0, experts.scales <= low, experts.scales >= high)
        columns.append(np.where(held, 0, by_scales)[:, None])
    if isinstance(experts.density, WidthMixture):
        shares = experts.density.shares_
        columns.append(
            shares * (by_shares - np.vecdot(by_shares, shares)[:, None]) / roots
        )
    return Evaluation(loss, np.hstack(columns))


def relative_lengths(experts: Experts, step: Floats) -> Floats:
    """Return how far `step` moves each expert, as a share of its size."""
    return np.sqrt(np.vecdot(step, step) / experts.weights)


def move(experts: Experts, step: Floats) -> Experts:
    """Turn each filter, and multiply all that must stay positive."""
    rank, density, scales = experts.directions.shape[1], experts.density, experts.scales
    step = step / np.sqrt(experts.weights)[:, None]
    growth = np.vecdot(step[:, :rank], experts.directions)
    turned = step[:, :rank] + (1 - growth)[:, None] * experts.directions
    if learns_widths(density):
        scales = np.clip(scales * np.exp(step[:, rank]), *_SCALE_RANGE)
    if isinstance(density, WidthMixture):
        density = density._with(density.shares_ * np.exp(step[:, rank + 1 :]) + 1e-12)
    moved = Experts(unit_rows(turned), scales, experts.weights, density)
    return with_weights(moved, experts.weights * np.exp(2 * growth))


def with_weights(experts: Experts, weights: Floats) -> Experts:
    """Return the experts with these weights, or the least that are allowed."""
    return replace(experts, weights=np.maximum(weights, _least_weight(experts)))


class Frame:
    """Follows the stiff directions as the filters move."""

    def __init__(self, rank: int, dtype: str) -> None:
        self._root, self._taken = np.eye(rank, dtype=dtype), 0

    def preconditioner(self, experts: Experts) -> Preconditioner:
        """Return the preconditioner, cheaply if `experts` is near the last point."""
        dtype, rank = self._root.dtype, len(self._root)
        share = experts.weights / experts.weights.mean()
        frame = (share[:, None] * experts.directions).astype(dtype) @ self._root
        gram = frame.T @ frame
        error = gram - np.eye(rank, dtype=dtype)
        # Near the last point, one Newton-Schulz step makes the columns orthonormal.
        if self._taken > 0 and np.linalg.norm(error, axis=0).max() < 0.25:
            mend = np.eye(rank, dtype=dtype) - error / 2
        else:
            mend = inverse_root(gram.astype(np.float64)).astype(dtype)
        self._taken += 1
        self._root, frame = self._root @ mend, frame @ mend
        # Weak filters take short steps, or noise would scatter them.
        roots = np.sqrt(share).astype(dtype)[:, None]

        def precondition(gradient: Floats) -> Floats:
            scaled = gradient.astype(dtype) * roots
            stiff = frame.T @ scaled[:, :rank]
            scaled[:, :rank] -= frame @ ((stiff + stiff.T) * ((1 - _STIFF_SHARE) / 2))
            return scaled * roots

        return precondition
