"""The Hessian of complete ICA, as it would be if the sources were independent.

A step E adds E_ij times filter j to filter i. Below, t is the filters' response,
the argument of G.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skscore._core.data.arrays import Array, Floats, column_dots, column_sums, project
from skscore._core.data.rows import Rows
from skscore._core.experts.product import Experts
from skscore._core.optimize.solvers import Preconditioner


class Blocks(NamedTuple):
    """At independence only E_ij and E_ji interact, in the 2×2 block::

    [[own[i, j], shared[i, j]], [shared[i, j], own[j, i]]]
    """

    own: Floats
    shared: Floats
    noise: Floats  # variance of one row's gradient, over the curvature
    sharpness: Floats  # −mean[g′] of each source

    def inverse(self, free: NDArray[np.bool_]) -> Preconditioner:
        """Return the inverse Hessian, with each block first made positive definite."""
        own, shared = self.own, self.shared
        alone = np.maximum(np.abs(np.diag(own)), 0.1 * np.abs(np.diag(shared)))
        least = (own + own.T - np.hypot(own - own.T, 2 * shared)) / 2
        own = own + np.maximum(np.abs(least), 0.02 * np.abs(shared)) - least
        shared = shared * (free & free.T)
        determinant = own * own.T - shared**2
        direct, crossed = own.T / determinant, -shared / determinant
        np.fill_diagonal(direct, 1 / alone)
        np.fill_diagonal(crossed, 0)
        return lambda gradient: direct * gradient + crossed * gradient.T


def _bend_sums(bend: Array, t: Array) -> list[Array]:
    return [bend.T @ (t * t), column_sums(bend)]


def _steadied(
    products: Floats, means: Floats, variances: Floats, slack: float
) -> Floats:
    """Keep mean[bend_i t_j²] within a factor `slack` of its value at independence.

    It is noisy on a subsample, and under heavy tails one row can decide it.
    """
    independent = np.outer(np.abs(means), variances)
    steadied = np.minimum(
        np.maximum(products, independent / slack), independent * slack
    )
    np.fill_diagonal(steadied, np.diag(products))
    return steadied


def _likelihood_sums(block: Array, experts: Experts) -> list[Array]:
    t = project(block, experts.filters)
    return _bend_sums(-experts.density.evaluate(t, 2)[0], t)


def likelihood_blocks(
    rows: Rows, experts: Experts, variances: Floats, slack: float
) -> Blocks:
    """Return the blocks of minus the log-likelihood, given the variances of t."""
    products, means = rows.mean(partial(_likelihood_sums, experts=experts))
    own = _steadied(products, means, variances, slack) + np.eye(len(means))
    return Blocks(own, np.ones_like(own), np.ones_like(own), means)


def _score_matching_sums(block: Array, experts: Experts) -> list[Array]:
    t = project(block, experts.filters)
    g, g1, g2 = experts.density.evaluate(t, 1, 2, 3)
    # Densities supply three derivatives; a difference will do for the fourth.
    g3 = (experts.density.evaluate(t + 0.002, 3)[0] - g2) * 500
    # These are the first two derivatives of one source's loss, g′ + g²/2.
    pull, bend = g2 + g * g1, g3 + g1 * g1 + g * g2
    dots = [column_dots(a, b) for a, b in [(pull, pull), (pull, t), (g, t), (g, g)]]
    return [*_bend_sums(bend, t), *dots, column_sums(g1)]


def score_matching_blocks(
    rows: Rows, experts: Experts, variances: Floats, slack: float, norms: Floats
) -> Blocks:
    """Return the blocks of J, given also the filters' squared norms."""
    kernel = partial(_score_matching_sums, experts=experts)
    products, means, pull_pull, pull_t, g_t, g_g, slopes = rows.mean(kernel)
    level = 2 * slopes + g_g
    own = norms[:, None] * _steadied(products, means, variances, slack)
    own += norms * (level[:, None] + 2 * np.outer(slopes, g_t))
    np.fill_diagonal(own, norms * (level + 4 * pull_t + np.diag(products)))
    half = np.outer(norms * slopes, g_t)
    noise = np.outer(norms**2 * pull_pull, variances) + np.outer(g_g, norms**2 * g_g)
    noise = (noise + noise.T) / (np.abs(own) + np.abs(own.T))
    return Blocks(own, half + half.T, noise, -slopes)
