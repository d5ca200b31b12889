"""A rough, orthogonal separation, from which the complete ICA solver starts.

While the filters are held orthogonal they cannot collapse onto one another, and
a Newton step needs only the gradient and one number a component.
"""

from functools import partial

import numpy as np

from skscore._core.data.arrays import (
    Array,
    Floats,
    column_dots,
    column_sums,
    inverse_root,
    like,
    namespace,
    project,
    unit_rows,
)
from skscore._core.data.rows import Rows
from skscore._core.linear.whitening import affine_map

# Sources are told apart by y·r and r, where r = 1/√(2 + y²). These are the variances
# of the two for a Gaussian y, beyond what a line in y explains.
_VARIANCES = np.array([[0.0100], [0.0092]])


def _orthogonalise(matrix: Floats) -> Floats:
    """Return the orthogonal matrix nearest to `matrix`."""
    if len(matrix) > 24:  # from here on, this way is the faster
        nearest = inverse_root(matrix @ matrix.T) @ matrix
        if np.vdot(nearest, nearest) > len(matrix) - 1e-3:
            return nearest
    left, _, right = np.linalg.svd(matrix)
    return left @ right


def _whitened(rows: Rows) -> tuple[Rows, Floats]:
    """Return the rows made exactly white, and the matrix that did it."""
    mean, second = rows.mean(lambda block: [column_sums(block), block.T @ block])
    root = inverse_root(second - np.outer(mean, mean))
    return rows.then(affine_map(mean, root, rows.dtype)).subsample(len(rows)), root


def _tamed(rows: Rows) -> tuple[Rows, Floats]:
    """Whiten, pulling far rows in until they no longer set the covariance."""
    xp, rank = namespace(rows.data), rows.data.shape[1]
    rows, total = _whitened(rows)
    for index in range(12):
        radii = xp.sqrt(xp.vecdot(rows.data, rows.data))
        limit = float(xp.mean(radii)) * (2 + 6 / rank**0.5)
        if float(xp.max(radii)) ** 2 < (0.02 if index else 0.25) * len(rows) + limit**2:
            break
        pulled = rows.data * (limit / xp.clip(radii, limit, None))[:, None]
        rows, root = _whitened(Rows(pulled, rows.dtype))
        total = root @ total
    return rows, total


def _contrast_sums(block: Array, filters: Array, mix: Array) -> list[Array]:
    """Sum the Newton step for g = mix[0] y r + mix[1] r, where r = 1/√(2 + y²).

    The odd term senses heavy or light tails, and the even one senses skew.
    """
    y = project(block, filters)
    squared = y * y
    squared += 2
    squared = 1 / squared
    even = namespace(block).sqrt(squared)
    odd = y * even
    slopes = [2 * column_dots(even, squared), -column_dots(odd, squared)]
    products = [column_dots(odd, y), column_sums(odd)]
    odd *= like(mix[0], odd)
    even *= like(mix[1], even)
    odd += even
    return [odd.T @ block, *slopes, *products]


def _rotate(rows: Rows, filters: Floats) -> tuple[Floats, bool]:
    """Turn orthogonal `filters` of white rows towards independent sources.

    Also say whether these rows were enough to show all the sources clearly.
    """
    mix = np.stack([np.ones(len(filters)), np.zeros(len(filters))])
    last, skew = np.zeros(len(filters)), False
    for index in range(30 + len(filters) // 4):
        kernel = partial(
            _contrast_sums,
            filters=filters.astype(rows.dtype),
            mix=mix.astype(rows.dtype),
        )
        tried_skew = mix[1].any()
        pull, *sums = rows.mean(kernel)
        slopes = np.stack(sums[:2])
        # E[yφ] − E[φ′] is 0 for a Gaussian, and otherwise says how much φ helps.
        gaps = np.stack(sums[2:]) - slopes
        step = pull - (mix * slopes).sum(axis=0)[:, None] * filters
        moved = _orthogonalise(step)
        change = 1 - np.vecdot(moved, filters) ** 2
        flips = np.sign(np.vecdot(moved, filters))
        filters = moved * np.where(flips == 0, 1, flips)[:, None]
        mix = gaps / _VARIANCES
        strength = np.sqrt((gaps * mix).sum(axis=0) * len(rows))
        # Periodic sources resonate into skewed mixtures, so tails get the first say.
        if index < 5 and not skew:
            skew = index > 0 and change.max() < 0.02
            mix[1] *= skew
        mix = mix / (np.abs(mix).sum(axis=0) + 1e-9) ** 0.5
        # Steps are small near a saddle too, but there they grow. A few rounds of
        # growth take any start well away from it.
        escaping = index < 8 and np.any(change > np.maximum(last, 1e-7))
        # A weak source is placed only to within its noise.
        noise = np.clip(0.05 * len(filters) / (strength**2 + 1e-9), 0.003, 0.02)
        if np.all(change < noise) and tried_skew and not escaping:
            # A search in n dimensions finds about √n standard errors in noise. One
            # source may be Gaussian, since the others leave it no freedom.
            return filters, bool(np.sum(strength < 4 + 2 * len(filters) ** 0.5) < 2)
        last = change
    return filters, False


def separate_roughly(rows: Rows, directions: Floats) -> tuple[Floats, int]:
    """Return unit filters near the sources, and how many rows it took to see them."""
    rank = len(directions)
    size = max(2048, 64 * rank, 3 * rank**2 // 4)
    while True:
        size = len(rows) if 2 * size > len(rows) else size
        white, root = _tamed(rows.subsample(size))
        start = _orthogonalise(directions @ np.linalg.inv(root))
        found, clear = _rotate(white, start)
        directions = unit_rows(found @ root)
        if clear or size == len(rows) or size > max(2**22 // rank, 2 * rank**2):
            return directions, size
        size *= 4
