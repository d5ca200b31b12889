"""The two objectives and their gradients, each in one fused pass over the rows.

The symbols are those of `skscore._core.experts`.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from skscore._core.arrays import Array, Floats, column_sums, like, project
from skscore._core.blocks import Rows
from skscore._core.experts import Experts
from skscore.densities import Density


class Gradient(NamedTuple):
    """A loss and its derivatives with respect to the filters w and weights α."""

    loss: float
    filters: Floats
    weights: Floats


def _score_matching_sums(
    block: Array,
    density: Density,
    filters: Array,
    pulls: Array,
    bends: Array,
    coupling: Array | None,
) -> list[Array]:
    g, g1, g2 = density.evaluate(project(block, filters), 1, 2, 3)
    if coupling is None:
        psi = project(g, pulls.T)
        by_g, outer = project(psi, pulls), g.T @ psi
    else:
        by_g, outer = project(g, coupling), g.T @ g
    by_g *= g1
    by_g += g2 * like(bends, block)
    return [column_sums(g1), outer, by_g.T @ block]


def score_matching(
    rows: Rows, experts: Experts, stretch: Floats | None = None
) -> Gradient:
    """Return J and its gradient.

    J is measured in coordinates where the filters are ``filters @ stretch``, so
    the rows can be white even where the objective is for the data as given.
    """
    filters, pulls = experts.filters, experts.pulls
    if stretch is not None:
        filters, pulls = filters @ stretch, pulls @ stretch
    bends = np.vecdot(pulls, filters)  # α ‖w‖²
    # With few filters, the paper's double sum takes fewer operations than ψ.
    few = filters.shape[0] < 2 * filters.shape[1]
    cast = partial(np.asarray, dtype=rows.dtype)
    kernel = partial(
        _score_matching_sums,
        density=experts.density,
        filters=cast(experts.filters),
        pulls=cast(pulls),
        bends=cast(bends),
        coupling=cast(pulls @ pulls.T) if few else None,
    )
    slopes, outer, through_y = rows.mean(kernel, width=len(filters))

    g_psi = outer @ pulls if few else outer  # mean of g(y_k) ψ
    energy = np.vecdot(g_psi, filters)
    by_weights = slopes * np.vecdot(filters, filters) + energy
    direct = experts.weights[:, None] * g_psi + 2 * slopes[:, None] * pulls
    return Gradient(
        loss=float(bends @ slopes + 0.5 * experts.weights @ energy),
        filters=through_y + (direct if stretch is None else direct @ stretch.T),
        weights=by_weights,
    )


def _likelihood_sums(block: Array, density: Density, filters: Array) -> list[Array]:
    value, g = density.evaluate(project(block, filters), 0, 1)
    return [column_sums(value), g.T @ block]


def likelihood(rows: Rows, experts: Experts) -> Gradient:
    """Return minus the log-likelihood of a square model, less G's own constant."""
    filters, weights = experts.filters, experts.weights
    kernel = partial(
        _likelihood_sums, density=experts.density, filters=filters.astype(rows.dtype)
    )
    values, through_y = rows.mean(kernel)
    return Gradient(
        loss=float(-weights @ values - np.linalg.slogdet(filters).logabsdet),
        filters=-weights[:, None] * through_y - np.linalg.inv(filters).T,
        weights=-values,
    )
