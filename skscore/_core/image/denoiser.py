"""Run the two stages over the scales and the tiles of a picture."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from math import isqrt

import numpy as np
from scipy.ndimage import gaussian_filter, rank_filter

from skscore._core.data.arrays import Array, Floats, like
from skscore._core.image.noise import whitened
from skscore._core.image.stages import collaborate, threshold

# A patch cannot tell noise from signal in waves longer than itself. Two halvings
# leave a sixteenth of that noise.
_N_HALVINGS = 2
# A coarser estimate is better only at low frequencies; a blur this wide picks them.
_BLEND = 2.0
# The values in a tile, and the patch widths around it that it looks at: two of the
# coarsest scale.
_TILE_SIZE, _MARGIN = 2**22, 2 * 2**_N_HALVINGS
# Up to so many deviations of the noise, float32 has the digits to compare patches.
_FLOAT32_RANGE = 2**10
# A nudge, in deviations of the noise, that is small but carries some responses across
# their thresholds.
_NUDGE = 0.1
# A pixel so many times the picture's usual contrast from its neighbours is none of it.
# Stars on a flat sky are, so that contrast is at least so many deviations of the noise.
_HOT, _LEAST_CONTRAST = 20, 10


def _halve(planes: Floats) -> Floats:
    """Add up squares of four pixels, scaled so that the noise keeps its level."""
    height, width = (side // 2 * 2 for side in planes.shape[1:])
    rows = planes[:, 0:height:2, :width] + planes[:, 1:height:2, :width]
    return (rows[:, :, ::2] + rows[:, :, 1::2]) / 2


def _blend(fine: Floats, coarse: Floats) -> Floats:
    """Give `fine` the lowest frequencies of an estimate at half its size."""
    change = (coarse - _halve(fine)).repeat(2, axis=1).repeat(2, axis=2) / 2
    odd = [(0, side) for side in np.subtract(fine.shape, change.shape)]
    change = np.pad(change, odd, mode="edge")
    return fine + gaussian_filter(change, _BLEND, axes=(1, 2))


def _hide_hot_pixels(planes: Floats) -> Array:
    """Overwrite them, as no patch that holds one is like another; say where."""
    sizes = np.abs(planes)
    limit = _HOT * max(np.median(sizes[:, ::3, ::3]), _LEAST_CONTRAST)
    if sizes.max() <= limit:
        return np.zeros(planes.shape[1:], dtype=bool)
    # A line has three pixels among nine, so these bounds spare it.
    around = planes.clip(*(rank_filter(planes, k, 3, axes=(1, 2)) for k in (2, 6)))
    hot = (np.abs(planes - around) > limit).any(axis=0)
    planes[:, hot] = around[:, hot]
    return hot


def _stretches(length: int, side: int, margin: int) -> Iterator[tuple[slice, ...]]:
    """Yield even stretches: each alone, with margins, and as a part of the latter."""
    count = -(-length // side)
    for first, last in pairwise(length * i // count for i in range(count + 1)):
        start = max(first - margin, 0)
        inner = slice(first - start, last - start)
        yield slice(first, last), slice(start, last + margin), inner


@dataclass(frozen=True)
class Denoiser:
    """A fitted denoiser. A pixel's noise is `noise` times standard normal values."""

    noise: Floats
    frame: Floats
    thresholds: Floats
    size: int

    def _scales(self, noisy: Floats, n_halvings: int) -> Floats:
        draft = threshold(noisy, self.frame, self.thresholds, self.size)
        if not n_halvings or min(noisy.shape[1:]) < 4 * self.size:
            return collaborate(noisy, draft, self.size)
        coarse = self._scales(_halve(noisy), n_halvings - 1)
        return _blend(collaborate(noisy, _blend(draft, coarse), self.size), coarse)

    def correction(self, tile: Floats) -> Floats:
        """Return what to add to a picture that fits in memory several times."""
        planes = whitened(tile, self.noise).transpose(2, 0, 1)
        hot = _hide_hot_pixels(planes)
        narrow = np.abs(planes).max() < _FLOAT32_RANGE
        planes = planes.astype(np.float32 if narrow else np.float64, order="C")
        change = self._scales(planes, _N_HALVINGS) - planes
        change[:, hot] = 0
        return change.transpose(1, 2, 0) @ self.noise.T

    def tiles(self, picture: Floats) -> Iterator[tuple[tuple[slice, ...], ...]]:
        """Yield each tile alone, with its margins, and as a part of the latter."""
        margin = _MARGIN * self.size
        side = max(isqrt(_TILE_SIZE // picture.shape[2]), 2 * margin)
        sides = [_stretches(length, side, margin) for length in picture.shape[:2]]
        return (tuple(zip(*pair, strict=True)) for pair in product(*sides))

    def apply(self, picture: Floats, out: Floats) -> None:
        """Store the denoised picture in `out`."""
        out[...] = picture
        if self.noise.size:
            for own, wide, inner in self.tiles(picture):
                out[own] += like(self.correction(picture[wide])[inner], out)

    def share_removed(self, pictures: Sequence[Floats], noise: Floats) -> float:
        """Return 1 less Stein's estimate of the squared error, in units of `noise`.

        With the correction for ψ, that is −2J. One random nudge gives its divergence
        (Ramani, Blu and Unser 2008).
        """
        if not noise.size or not self.noise.size:
            return 0.0
        rng, encoder = np.random.default_rng(0), np.linalg.pinv(noise)
        total, count = 0.0, 0
        for picture in pictures:
            for _, wide, inner in self.tiles(picture):
                tile = picture[wide]
                probe = rng.choice([-1.0, 1.0], (*tile.shape[:2], len(encoder)))
                psi, nudged = (
                    self.correction(values)[inner] @ encoder.T
                    for values in (tile, tile + _NUDGE * probe @ noise.T)
                )
                divergence = np.vdot(probe[inner], nudged - psi) / _NUDGE
                total, count = (
                    total + np.vdot(psi, psi) + 2 * divergence,
                    count + psi.size,
                )
        return float(-total / count)
