"""Fit a source's shape by likelihood, where score matching misplaces its mass.

J sees only the slopes at the rows. It cannot weigh a narrow peak against rare events,
or separate values against the gaps between them.
"""

from collections import deque
from functools import partial
from itertools import islice, pairwise

import numpy as np
from scipy.special import logsumexp, softmax

from skscore._core.data.arrays import Array, Floats, as_float, like, namespace, project
from skscore._core.data.rows import Rows
from skscore._core.experts.densities import Adaptive
from skscore._core.experts.polynomials import derivative_table, tanh_terms
from skscore._core.experts.quadrature import grid
from skscore._core.optimize.solvers import Evaluation, Preconditioner, lbfgs

# From a Gaussian, Newton's method reaches the sparsest shapes in a third of so many.
_MOST_STEPS = 60


def _statistics(t: Array, degree: int) -> Array:
    """Return what each coefficient of g adds to G, as (source, coefficient, row)."""
    terms = tanh_terms(t, 0, degree - 1)
    return like(derivative_table(degree)[:, 0, : terms.shape[1]], t) @ terms


def mean_statistics(
    rows: Rows, filters: Floats, location: Floats, degree: int
) -> Floats:
    """Return all that the likelihood of a shape needs to know of each source."""

    def kernel(block: Array, weight: Array = None) -> list[Array]:
        t = as_float(project(block, filters), "float64")
        values = _statistics(t - like(location, t), degree)
        values = values if weight is None else values * like(weight, t)
        return [namespace(t).sum(values, axis=2)]

    return rows.mean(kernel, Adaptive._bulk * len(filters))[0]


def likeliest(start: Floats, means: Floats, cost: Floats, n_rows: float) -> Floats:
    """Return the coefficients of g that suit the `means` best, at a quadratic `cost`.

    A prior of one row's worth keeps the line falling, so that G has a normaliser.
    """
    nodes, log_widths = grid()
    (values,) = _statistics(nodes[:, None], len(start) - 2)
    line = np.eye(len(start))[0]

    def evaluate(theta: Floats) -> Evaluation:
        if theta[0] >= 0:
            return Evaluation(np.inf, theta)
        masses, pull = theta @ values + log_widths, cost @ theta
        loss = logsumexp(masses) + theta @ (pull / 2 - means)
        gradient = values @ softmax(masses) + pull - means - line / n_rows / theta[0]
        return Evaluation(loss - np.log(-theta[0]) / n_rows, gradient)

    def newton(theta: Floats) -> Preconditioner:
        shares = softmax(theta @ values + log_widths)
        hessian = np.cov(values, aweights=shares, bias=True) + cost
        hessian[0, 0] += 1 / (n_rows * theta[0] ** 2)
        return partial(np.linalg.solve, hessian)

    iterates = lbfgs(
        evaluate,
        np.add,
        newton,
        theta := start,
        longest=lambda *_: 0,
        eps=2.0**-52,
        memory=deque(maxlen=0),
    )
    for (_, before), (theta, after) in islice(pairwise(iterates), _MOST_STEPS):
        if before.loss - after.loss < 0.1 / n_rows:
            return theta
    return theta
