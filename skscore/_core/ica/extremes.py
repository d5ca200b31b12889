"""Keep a few extreme rows from deciding a fit with learnt densities.

Once the sources are roughly apart, a far row is one of two things. If it is large
in several sources it is an outlier, and is muted. If it is large in one, it is
that source's tail, and shows its direction far better than the other rows do.
"""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from skscore._core.data.arrays import (
    Array,
    Floats,
    column_dots,
    column_sums,
    namespace,
    to_numpy,
)
from skscore._core.data.rows import Rows
from skscore._core.ica.placement import Placement


def _misfits(block: Array, placement: Placement) -> Array:
    """Return each row's squared length, without what one source's tail explains."""
    xp, t = namespace(block), placement.apply(block)
    t *= t
    largest = xp.max(t, axis=1)
    # A rough filter leaks a little of a large source into the others.
    return xp.sum(t, axis=1) - 1.05 * largest


def _mute(block: Array, placement: Placement, limit: float) -> Array:
    misfits = namespace(block).clip(_misfits(block, placement), limit, None)
    return block * (limit / misfits)[:, None]


def mute_outliers(rows: Rows, some: Rows, placement: Placement) -> Rows:
    """Send outliers towards the centre, the farthest nearest. `some` samples `rows`."""
    misfits = np.sort(to_numpy(_misfits(some.data, placement)))
    limit = 16 * max(float(misfits[int(0.99 * len(misfits))]), 4.0)
    # Outliers that the sample lacks still show, by inflating the variance.
    if misfits[-1] < limit and placement.scales.max() < 2:
        return rows
    return rows.then(partial(_mute, placement=placement, limit=limit))


def _deviation_sums(block: Array, placement: Placement) -> list[Array]:
    t = placement.apply(block)
    squares = t * t
    size = namespace(t).sqrt(squares + 1)
    return [
        column_sums(size),
        column_sums(squares),
        column_dots(squares, squares),
        (t / size).T @ t,
        (1 / size).T @ squares,
    ]


def settle_tails(rows: Rows, placement: Placement) -> tuple[Floats, NDArray[np.bool_]]:
    """Clear the sources of those whose variance a handful of rows make up.

    Those rows would put narrow wells in the loss, which Newton steps miss, so this
    minimises absolute deviations by reweighted least squares. Return the
    directions, and which sources need no further removing.
    """
    settled = np.zeros(len(placement.scales), dtype=bool)
    if placement.scales.max() < 3:
        return placement.directions, settled
    best, lowest = placement, np.inf
    for _ in range(30):
        sizes, second, fourth, pull, stiffness = rows.mean(
            partial(_deviation_sums, placement=placement)
        )
        loss = np.log(sizes).sum() - np.linalg.slogdet(placement.filters).logabsdet
        if loss > lowest - 1e-4:
            break
        best, lowest = placement, loss
        settled = (second > 9) & (len(rows) * second**2 < 20 * fourth)
        step = np.where(settled, -pull / stiffness, 0)
        np.fill_diagonal(step, 1)
        filters = step @ placement.filters
        scales = np.linalg.norm(filters, axis=1)
        placement = Placement(
            filters / scales[:, None], scales, step @ placement.location
        )
    return best.directions, settled
