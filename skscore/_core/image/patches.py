"""Cut pictures into square patches, and put estimates of the patches back together.

Users' pictures are (height, width, channels). The stages work on `planes`, which are
(channels, height, width), and their patches are flattened in that order too.
"""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import dct

from skscore._core.data.arrays import Floats
from skscore._core.data.threads import Task, cores

# The rows and the columns in which the corners of some patches lie.
Area = tuple[slice, ...]
# An area, the weighted estimates of its patches as columns, and their weights.
Estimate = tuple[Area, Floats, Floats]

# The shape of a Kaiser window that halves a patch's say at its rim, to hide it.
_TAPER = 2.0


@cache
def cosines(size: int) -> Floats:
    """Return the orthonormal cosine basis of a patch as rows, the constant first."""
    line = dct(np.eye(size), axis=0, norm="ortho")
    return np.kron(line, line)


def sample_patches(
    pictures: Sequence[Floats], size: int, count: int, rng: np.random.Generator
) -> Floats:
    """Return about `count` patches, or all, as (patches, channels, pixels)."""
    views = [sliding_window_view(each, (size, size), (0, 1)) for each in pictures]
    share = min(count / sum(view.shape[0] * view.shape[1] for view in views), 1)
    parts = []
    for view in views:
        height, width = view.shape[:2]
        n_drawn = int(np.ceil(share * height * width))
        # One from each stretch, so that they spread evenly and a file is read in order.
        places = (np.arange(n_drawn) + rng.random(n_drawn)) * (height * width / n_drawn)
        parts.append(view[np.divmod(places.astype(np.intp), width)])
    patches = np.concatenate(parts, dtype=np.float64)
    return patches.reshape(len(patches), -1, size * size)


def unfold(planes: Floats, size: int, area: Area) -> Floats:
    """Return the patches of an area as (channels, pixels, patches)."""
    view = sliding_window_view(planes, (size, size), (1, 2))[:, *area]
    return np.array(view.transpose(0, 3, 4, 1, 2), order="C").reshape(
        len(planes), size * size, -1
    )


def _fold(columns: Floats, size: int, area: Area) -> Floats:
    """Add up an area's patches where they overlap: the transpose of `unfold`."""
    height, width = (side.stop - side.start for side in area)
    patches = columns.reshape(-1, size, size, height, width)
    strips = np.zeros((len(patches), size, height + size - 1, width), columns.dtype)
    for row in range(size):
        strips[:, :, row : row + height] += patches[:, row]
    planes = np.zeros((len(strips), height + size - 1, width + size - 1), strips.dtype)
    for column in range(size):
        planes[:, :, column : column + width] += strips[:, column]
    return planes


def taper(size: int) -> Floats:
    """Return the say that a patch has in each of its pixels."""
    line = np.kaiser(size, _TAPER)
    return np.outer(line, line).ravel()


def average(
    estimate: Callable[[Task], Estimate], tasks: Sequence[Task], like: Floats, size: int
) -> Floats:
    """Return the weighted mean of all estimates of each pixel, which come tapered."""
    window = taper(size).astype(like.dtype)[:, None]

    def fold(task: Task) -> tuple[Area, Floats, Floats]:
        area, columns, weights = estimate(task)
        return area, _fold(columns, size, area), _fold(window * weights, size, area)

    total, weight = np.zeros_like(like), np.zeros_like(like[:1])
    for run in cores.share(lambda own: [fold(task) for task in own], tasks):
        for area, planes, weights in run:
            pixels = [slice(side.start, side.stop + size - 1) for side in area]
            total[:, *pixels] += planes
            weight[:, *pixels] += weights
    return total / weight
