"""The two objectives and their gradients, each in one fused pass over the rows.

The symbols are those of `skscore._core.experts.product`.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from skscore._core.data.arrays import (
    Array,
    Floats,
    column_dots,
    column_sums,
    like,
    project,
    weighted,
)
from skscore._core.data.rows import Rows
from skscore._core.experts.densities import Density, StudentT, WidthMixture
from skscore._core.experts.product import Experts


class Gradient(NamedTuple):
    """A loss and its derivatives with respect to the filters w and weights α."""

    loss: float
    filters: Floats
    weights: Floats
    shares: Floats  # of a mixture of widths; otherwise empty
    inward: float  # R = −mean[x·ψ], if it was asked for
    likelihood: Floats  # that loss's gradient in w, if it was asked for


def _score_matching_sums(
    block: Array,
    weight: Array = None,
    *,
    density: Density,
    filters: Array,
    pulls: Array,
    bends: Array,
    coupling: Array | None,
    tilts: Array | None,
    likelihood: bool,
) -> list[Array]:
    y, bends = project(block, filters), like(bends, block)
    g, g1, g2 = density.evaluate(y, 1, 2, 3)
    counted = weighted(g, weight)
    if coupling is None:
        psi = project(g, pulls.T)
        by_g, outer = project(psi, pulls), counted.T @ psi
    else:
        by_g, outer = project(g, coupling), counted.T @ g

    by_y, extras = g2 * bends, []
    if likelihood:
        extras.append(counted.T @ block)
    if tilts is not None:
        by_g -= y * like(tilts, block)
        by_y -= g * like(tilts, block)
        extras.append(column_dots(counted, y))
    if isinstance(density, WidthMixture):
        for rate in density.rates:
            part, slope = StudentT().evaluate(rate * y, 1, 2)
            own = rate * column_sums(slope, weight) * bends
            extras.append(rate * (column_dots(weighted(part, weight), by_g) + own))
    by_g *= g1
    by_y += by_g
    return [column_sums(g1, weight), outer, weighted(by_y, weight).T @ block, *extras]


def score_matching(
    rows: Rows,
    experts: Experts,
    stretch: Floats | None = None,
    tilt: float | None = None,
    likelihood: bool = False,
) -> Gradient:
    """Return J, or J + `tilt` × R, and its gradient.

    J is measured in coordinates where the filters are ``filters @ stretch``, so
    the rows can be white even where the objective is for the data as given.
    """
    filters, pulls, weights = experts.filters, experts.pulls, experts.weights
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
        tilts=None if tilt is None else cast(tilt * weights),
        likelihood=likelihood,
    )
    slopes, outer, through_y, *extras = rows.mean(kernel, experts.width)

    g_psi = outer @ pulls if few else outer  # mean of g(y_k) ψ
    energy = np.vecdot(g_psi, filters)
    loss = bends @ slopes + 0.5 * weights @ energy
    by_weights = slopes * np.vecdot(filters, filters) + energy
    direct = weights[:, None] * g_psi + 2 * slopes[:, None] * pulls
    by_filters = through_y + (direct if stretch is None else direct @ stretch.T)
    by_likelihood = (
        _likelihood_gradient(experts, extras.pop(0)) if likelihood else np.empty(0)
    )
    inward = np.nan
    if tilt is not None:
        g_y = extras.pop(0)
        inward = float(-weights @ g_y)
        loss, by_weights = loss + tilt * inward, by_weights - tilt * g_y
    return Gradient(
        float(loss), by_filters, by_weights, np.array(extras).T, inward, by_likelihood
    )


def _likelihood_gradient(experts: Experts, g_x: Floats) -> Floats:
    return -experts.weights[:, None] * g_x - np.linalg.inv(experts.filters).T


def _likelihood_sums(
    block: Array, weight: Array = None, *, density: Density, filters: Array
) -> list[Array]:
    value, g = density.evaluate(project(block, filters), 0, 1)
    return [column_sums(value, weight), weighted(g, weight).T @ block]


def likelihood(rows: Rows, experts: Experts) -> tuple[float, Floats]:
    """Return minus the log-likelihood of a square model, and its gradient in w.

    G's own constant is left out.
    """
    filters, weights = experts.filters, experts.weights
    kernel = partial(
        _likelihood_sums, density=experts.density, filters=filters.astype(rows.dtype)
    )
    values, through_y = rows.mean(kernel, experts.width)
    loss = -weights @ values - np.linalg.slogdet(filters).logabsdet
    return float(loss), _likelihood_gradient(experts, through_y)
