"""The two estimates of a picture whose noise is standard normal."""

from functools import cache
from itertools import product
from math import isqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array

from skscore._core.data.arrays import Floats, like
from skscore._core.image.patches import Area, Estimate, average, cosines, taper, unfold

Indices = NDArray[np.intp]

# Entries in an array that should stay in cache, and in all patches of one task.
_BLOCK_SIZE, _TASK_SIZE = 2**18, 2**20
# Patches in a group, and how many pixels away they are sought. Twice either gains
# 0.02 dB at most.
_GROUP_SIZE, _REACH = 16, 12
# So many references a side share their candidates, and so one matrix product.
_CELL = 4
# Patches are compared by the coefficients that vary most; more of them gain nothing.
_N_COMPARED = 24


def threshold(noisy: Floats, frame: Floats, thresholds: Floats, size: int) -> Floats:
    """Keep each patch's large responses to the frame, and average the overlaps."""
    window = np.tile(taper(size), len(noisy))
    analyse, restore = like(frame, noisy), like((frame * window).T, noisy)
    limits, noises = like(thresholds[:, None], noisy), np.vecdot(analyse, analyse)

    def estimate(area: Area) -> Estimate:
        responses = analyse @ unfold(noisy, size, area).reshape(len(window), -1)
        kept = (np.abs(responses) >= limits).astype(noisy.dtype)
        # A patch counts by how little noise it lets through.
        weights = 1 / (noises @ kept)
        responses *= kept
        responses *= weights
        return area, restore @ responses, weights

    side = max(isqrt(_TASK_SIZE // len(frame)), 2 * size)
    sides = [
        [slice(first, min(first + side, count)) for first in range(0, count, side)]
        for count in np.subtract(noisy.shape[1:], size - 1)
    ]
    return average(estimate, list(product(*sides)), noisy, size)


class _Cells(NamedTuple):
    """Some cells along one axis: the patches of each, counted from `span.start`."""

    span: slice
    references: Indices
    candidates: Indices


def _cells(count: int, stride: int, per_task: int) -> list[_Cells]:
    """Lay references over `count` positions, the last included, and bundle them."""
    n_cells = -(-(count + stride - 1) // (stride * _CELL))
    references = np.minimum(stride * np.arange(n_cells * _CELL), count - 1)
    references = references.reshape(n_cells, _CELL)
    width = min(stride * (_CELL - 1) + 2 * _REACH + 1, count)
    firsts = np.clip(references[:, 0] - _REACH, 0, count - width)
    bundles = []
    for own in np.array_split(np.arange(n_cells), -(-n_cells // per_task)):
        start, stop = firsts[own[0]], firsts[own[-1]] + width
        candidates = (firsts[own] - start)[:, None] + np.arange(width)
        bundles.append(_Cells(slice(start, stop), references[own] - start, candidates))
    return bundles


def _crossed(rows: Indices, columns: Indices, width: int) -> Indices:
    """Return the flat positions in each cell, from those along its two axes."""
    flat = (rows * width)[:, None, :, None] + columns[None, :, None, :]
    return flat.reshape(len(rows) * len(columns), -1)


def _match(patches: Floats, rows: _Cells, columns: _Cells) -> Indices:
    """Return each reference, followed by the patches nearest to it, in order."""
    width = columns.span.stop - columns.span.start
    references = _crossed(rows.references, columns.references, width)
    candidates = _crossed(rows.candidates, columns.candidates, width)
    typical = patches[references.ravel()]
    compared = np.argsort(-typical.var(axis=0))[:_N_COMPARED]
    points = np.empty((len(patches), len(compared) + 1), patches.dtype)
    np.subtract(patches[:, compared], typical.mean(axis=0)[compared], points[:, 1:])
    # For a given q, ½‖p‖² − q·p is in the order of ‖p − q‖.
    points[:, 0] = np.vecdot(points[:, 1:], points[:, 1:]) / 2
    queries = -points[references]
    queries[..., 0] = 1
    distances = queries @ points.take(candidates, axis=0).mT
    # Despite any ties, each reference is in its own group, so all pixels are covered.
    down, across = np.divmod(references - candidates[:, :1], width)
    own = down * columns.candidates.shape[1] + across
    np.put_along_axis(distances, own[..., None], -np.inf, axis=2)

    count = min(_GROUP_SIZE, 2 ** int(np.log2(candidates.shape[1])))
    nearest = distances.argpartition(count - 1)[..., :count]
    order = np.take_along_axis(distances, nearest, axis=2).argsort()
    nearest = np.take_along_axis(nearest, order, axis=2)
    return np.take_along_axis(candidates[:, None], nearest, axis=2).reshape(-1, count)


@cache
def _haar(count: int) -> Floats:
    """Return Haar's orthonormal basis as rows; `count` is a power of two."""
    if count == 1:
        return np.ones((1, 1))
    sums = np.kron(_haar(count // 2), [1, 1])
    return np.vstack([sums, np.kron(np.eye(count // 2), [1, -1])]) / np.sqrt(2)


def _shrink(noisy: Floats, draft: Floats, groups: Indices) -> tuple[Floats, Floats]:
    """Filter each group; return every patch's weighted estimate, and its weight."""
    haar = like(_haar(groups.shape[1]), noisy)
    estimates = np.empty((*groups.shape, noisy.shape[1]), noisy.dtype)
    noises = np.empty(len(groups), noisy.dtype)
    step = max(_BLOCK_SIZE // estimates[0].size, 1)
    for first in range(0, len(groups), step):
        own = slice(first, first + step)
        gains = haar @ draft.take(groups[own], axis=0)
        gains *= gains
        gains /= gains + 1
        flat = gains.reshape(len(gains), -1)
        noises[own] = np.vecdot(flat, flat)
        gains *= haar @ noisy.take(groups[own], axis=0)
        np.matmul(haar.T, gains, out=estimates[own])
    weights = np.repeat(1 / np.maximum(noises, 1), groups.shape[1])
    homes = csc_array(
        (weights, groups.ravel(), np.arange(groups.size + 1)),
        shape=(len(noisy), groups.size),
    )
    return homes @ estimates.reshape(groups.size, -1), homes @ np.ones_like(weights)


def collaborate(noisy: Floats, draft: Floats, size: int) -> Floats:
    """Wiener-filter groups of patches that are alike in `draft`, with its variances."""
    basis, restore = (
        like(cosines(size), noisy),
        like((cosines(size) * taper(size)).T, noisy),
    )

    def coefficients(planes: Floats, area: Area) -> Floats:
        columns = unfold(planes, size, area)
        rows = np.empty((columns.shape[2], *columns.shape[:2]), planes.dtype)
        np.matmul(columns.mT, basis.T, out=rows.transpose(1, 0, 2))
        return rows.reshape(len(rows), -1)

    def estimate(cells: tuple[_Cells, ...]) -> Estimate:
        area = cells[0].span, cells[1].span
        guide = coefficients(draft, area)
        rows, weights = _shrink(coefficients(noisy, area), guide, _match(guide, *cells))
        columns = rows.reshape(len(rows), len(noisy), -1).transpose(1, 2, 0)
        return area, restore @ columns, weights

    stride = size // 2
    per_task = max(isqrt(_TASK_SIZE // len(noisy)) // (size * stride * _CELL), 1)
    counts = np.subtract(noisy.shape[1:], size - 1).tolist()
    sides = [_cells(count, stride, per_task) for count in counts]
    return average(estimate, list(product(*sides)), noisy, size)
