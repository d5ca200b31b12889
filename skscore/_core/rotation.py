"""A rough, orthogonal separation, from which the complete ICA solver starts.

While the filters are held orthogonal they cannot collapse onto one another, and
a Newton step needs only the gradient and one number a component.
"""

from functools import partial

import numpy as np

from skscore._core.arrays import (
    Array,
    Floats,
    column_dots,
    column_sums,
    inverse_root,
    namespace,
    project,
    unit_rows,
)
from skscore._core.blocks import Rows, map_blocks
from skscore._core.whitening import affine_map

P = dict(tol=0.01, it=40, skew=1.0, noise=4.0, w=0.5, ex=0.05, n0=64)


def _orthogonalise(matrix: Floats) -> Floats:
    """Return the orthogonal matrix nearest to `matrix`."""
    left, _, right = np.linalg.svd(matrix)
    return left @ right


def _tame(rows: Rows) -> tuple[Rows, Floats]:
    """Pull in far rows and whiten again; return the rows and the map applied.

    A few outliers can set the covariance, and then no rotation separates.
    """
    data = rows.data
    xp, rank = namespace(data), data.shape[1]
    total = np.eye(rank)
    for _ in range(8):
        first, second = Rows(data, rows.dtype).mean(lambda z: [column_sums(z), z.T @ z])
        covariance = second - np.outer(first, first)
        root = inverse_root(covariance)
        data = map_blocks(affine_map(first, root, rows.dtype), data)
        total = root @ total
        radii = xp.sqrt(xp.vecdot(data, data))
        limit = float(xp.mean(radii)) * (2 + 6 / rank**0.5)
        excess = xp.clip(radii, limit, None)
        if float(xp.mean(excess * excess)) - limit**2 < P["ex"] * rank:
            break
        data *= (limit / excess)[:, None]
    return Rows(data, rows.dtype), total


def _contrast_sums(block: Array, filters: Array, mix: Array) -> list[Array]:
    """Sum the Newton step for g = mix[0] y r + mix[1] r, where r = 1/√(1 + y²).

    The odd term senses heavy or light tails, and the even one senses skew.
    """
    y = project(block, filters)
    squared = y * y
    squared += 1
    squared = 1 / squared
    even = namespace(block).sqrt(squared)
    odd = y * even
    slopes = [column_dots(even, squared), -column_dots(odd, squared)]
    products = [column_dots(odd, y), column_sums(odd)]
    odd *= mix[0]
    even *= mix[1]
    odd += even
    return [odd.T @ block, *slopes, *products]


def _rotate(rows: Rows, filters: Floats) -> tuple[Floats, Floats]:
    """Turn orthogonal `filters` of white rows towards independent sources.

    Also return how far each source is from Gaussian, in standard errors.
    """
    mix = np.stack([np.ones(len(filters)), np.zeros(len(filters))])
    for index in range(P["it"]):
        kernel = partial(
            _contrast_sums,
            filters=filters.astype(rows.dtype),
            mix=mix.astype(rows.dtype),
        )
        pull, *sums = rows.mean(kernel)
        slopes = np.stack(sums[:2])
        # E[yφ] − E[φ′] is 0 for a Gaussian, and otherwise says how much φ helps.
        gaps = np.stack(sums[2:]) - slopes
        step = pull - (mix * slopes).sum(axis=0)[:, None] * filters
        moved = _orthogonalise(step)
        change = 1 - np.vecdot(moved, filters) ** 2
        flips = np.sign(np.vecdot(moved, filters))
        filters = moved * np.where(flips == 0, 1, flips)[:, None]
        mix = gaps / np.array([[0.025], [0.032 / P["skew"]]])
        strength = np.sqrt((gaps * mix).sum(axis=0) * len(rows))
        mix = mix / (np.abs(mix).sum(axis=0) + 1e-9) ** P["w"]
        if index and change.max() < P["tol"]:
            break
    return filters, strength


def separate_roughly(rows: Rows, directions: Floats) -> tuple[Floats, int]:
    """Return unit filters near the sources, and how many rows that took."""
    rank = len(directions)
    size = max(2048, P["n0"] * rank)
    while True:
        size = len(rows) if 2 * size > len(rows) else size
        tamed, whitening = _tame(rows.subsample(size))
        filters = _orthogonalise(directions @ np.linalg.inv(whitening))
        filters, strength = _rotate(tamed, filters)
        directions = unit_rows(filters @ whitening)
        # A search in `rank` dimensions finds about √rank standard errors in noise.
        # One source may be Gaussian, since the others leave it no freedom.
        unclear = np.count_nonzero(strength < P["noise"] + 2 * np.sqrt(rank))
        if unclear < 2 or size == len(rows) or size * rank > 2**22:
            return directions, size
        size *= 4
