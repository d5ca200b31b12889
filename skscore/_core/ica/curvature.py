"""The Hessian of complete ICA, as it would be if the sources were independent.

A step E adds E_ij times filter j to filter i. Below, t is the filters' response,
the argument of G.
"""

import numpy as np

from skscore._core.data.arrays import Array, Floats, column_sums, project, weighted
from skscore._core.data.rows import Rows
from skscore._core.experts.product import Experts

# A subsample shows no curvature below this share of a Gaussian's to be real.
_FLATTEST = 0.1
# Nor does it show a product to differ from independence by less than this share.
_NOISE = 0.3
# The step of a difference that stands in for the fourth derivative of G.
_STEP = 0.002


class Blocks:
    """A Hessian in which only E_ij and E_ji interact, made positive definite::

    [[own[i, j], shared[i, j]], [shared[i, j], own[j, i]]]
    """

    def __init__(self, own: Floats, shared: Floats) -> None:
        floor = _FLATTEST * np.abs(shared)
        least = (own + own.T - np.hypot(own - own.T, 2 * shared)) / 2
        self.own = own + np.maximum(np.abs(least), floor) - least
        np.fill_diagonal(self.own, np.maximum(np.abs(own), floor).diagonal())
        self.shared = shared - np.diag(shared.diagonal())
        self._determinant = self.own * self.own.T - self.shared**2

    def solve(self, gradient: Floats) -> Floats:
        """Multiply by the inverse."""
        return (self.own.T * gradient - self.shared * gradient.T) / self._determinant

    def length(self, step: Floats) -> float:
        """Return the root mean square of a step, in this metric."""
        square = np.vdot(step, self.own * step + self.shared * step.T)
        return float(np.sqrt(square / step.size))


def _bend_sums(bend: Array, t: Array, weight: Array) -> list[Array]:
    return [weighted(bend, weight).T @ (t * t), column_sums(bend, weight)]


def _steadied(products: Floats, means: Floats, variances: Floats) -> Floats:
    """Return mean[bend_i t_j²], or its value at independence if that is as likely."""
    independent = np.outer(np.abs(means), variances)
    steadied = np.maximum(products, _FLATTEST**2 * independent)
    np.copyto(
        steadied, independent, where=abs(products - independent) < _NOISE * independent
    )
    np.fill_diagonal(steadied, products.diagonal())
    return steadied


def likelihood_blocks(rows: Rows, experts: Experts, stiffness: Floats) -> Blocks:
    """Return the blocks of minus the log-likelihood, plus a cost of correlation."""

    def kernel(block: Array, weight: Array = None) -> list[Array]:
        t = project(block, experts.filters)
        return _bend_sums(-experts.density.evaluate(t, 2)[0], t, weight)

    (products, means), variances = rows.mean(kernel, experts.width), experts.scales**2
    own = _steadied(products, means, variances) + np.eye(len(means))
    own += stiffness * variances / variances[:, None]
    return Blocks(own, stiffness + np.ones_like(own))


def matching_blocks(rows: Rows, experts: Experts, stretch: Floats) -> Blocks:
    """Return the blocks of J, where the filters are ``filters @ stretch``."""

    def kernel(block: Array, weight: Array = None) -> list[Array]:
        t = project(block, experts.filters)
        g, g1, g2 = experts.density.evaluate(t, 1, 2, 3)
        g3 = (experts.density.evaluate(t + _STEP, 3)[0] - g2) / _STEP
        # These are the first two derivatives of one source's loss, g′ + g²/2.
        pull, bend = g2 + g * g1, g3 + g1 * g1 + g * g2
        sums = [column_sums(term, weight) for term in (pull * t, g * t, g * g, g1)]
        return [*_bend_sums(bend, t, weight), *sums]

    products, means, pull_t, g_t, g_g, slopes = rows.mean(kernel, experts.width)
    norms, level = np.square(experts.filters @ stretch).sum(axis=1), 2 * slopes + g_g
    own = norms[:, None] * _steadied(products, means, experts.scales**2)
    own += norms * (level[:, None] + 2 * np.outer(slopes, g_t))
    np.fill_diagonal(own, norms * (level + 4 * pull_t + products.diagonal()))
    half = np.outer(norms * slopes, g_t)
    return Blocks(own, half + half.T)
