"""The Hessian of complete ICA, as it would be if the sources were independent.

A step E adds E_ij times filter j to filter i. At independence only E_ij and E_ji
interact, so the Hessian falls into 2×2 blocks::

    [[own[i, j], shared[i, j]], [shared[i, j], own[j, i]]]

Below, t is the filters' response, the argument of G.
"""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from skscore._core.arrays import Array, Floats, column_dots, column_sums, project
from skscore._core.blocks import Rows
from skscore._core.experts import Experts
from skscore._core.solvers import Preconditioner

Blocks = tuple[Floats, Floats]


def _weighted_squares(weight: Array, t: Array) -> list[Array]:
    squares = t * t
    return [weight.T @ squares, column_sums(weight), column_sums(squares)]


def _steadied(products: Floats, means: Floats, squares: Floats) -> Floats:
    """Keep mean[a_i t_j²] near its value at independence.

    Under heavy tails a single row, or its absence from a subsample, can decide it.
    """
    independent = np.outer(np.abs(means), squares)
    steadied = np.clip(products, 0.3 * independent, 3 * independent)
    np.fill_diagonal(steadied, np.diag(products))
    return steadied


def _likelihood_sums(block: Array, experts: Experts) -> list[Array]:
    t = project(block, experts.filters)
    (g1,) = experts.density.evaluate(t, 2)
    return _weighted_squares(-g1, t)


def likelihood_blocks(rows: Rows, experts: Experts) -> Blocks:
    """Return `own` and `shared` for minus the log-likelihood."""
    products, means, squares = rows.mean(partial(_likelihood_sums, experts=experts))
    own = _steadied(products, means, squares)
    return own + np.eye(len(own)), np.ones_like(own)


def _score_matching_sums(block: Array, experts: Experts) -> list[Array]:
    t = project(block, experts.filters)
    g, g1, g2 = experts.density.evaluate(t, 1, 2, 3)
    # Densities supply three derivatives; a difference will do for the fourth.
    g3 = (experts.density.evaluate(t + 0.01, 3)[0] - g2) * 100
    return [
        *_weighted_squares(g3 + g1 * g1 + g * g2, t),
        column_dots(g2 + g * g1, t),
        column_dots(g, t),
        column_dots(g, g),
        column_sums(g1),
    ]


def score_matching_blocks(rows: Rows, experts: Experts, stretch: Floats) -> Blocks:
    """Return `own` and `shared` for J."""
    kernel = partial(_score_matching_sums, experts=experts)
    products, means, squares, drift, g_t, g_g, slopes = rows.mean(kernel)
    norms = np.square(experts.filters @ stretch).sum(axis=1)
    level = 2 * slopes + g_g
    own = norms[:, None] * _steadied(products, means, squares)
    own += norms * (level[:, None] + 2 * np.outer(slopes, g_t))
    np.fill_diagonal(own, norms * (level + 4 * drift + np.diag(products)))
    half = np.outer(norms * slopes, g_t)
    return own, half + half.T


def invert_blocks(
    own: Floats, shared: Floats, free: NDArray[np.bool_]
) -> Preconditioner:
    """Return the inverse Hessian, with each block first made positive definite."""
    alone = np.maximum(np.abs(np.diag(own)), 0.1 * np.abs(np.diag(shared)))
    least = (own + own.T - np.hypot(own - own.T, 2 * shared)) / 2
    own = own + np.maximum(np.abs(least), 0.02 * np.abs(shared)) - least
    shared = shared * (free & free.T)
    determinant = own * own.T - shared**2
    direct, crossed = own.T / determinant, -shared / determinant
    np.fill_diagonal(direct, 1 / alone)
    np.fill_diagonal(crossed, 0)
    return lambda gradient: direct * gradient + crossed * gradient.T
