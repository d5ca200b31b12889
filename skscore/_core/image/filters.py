"""What the filters are learnt from, and how they become a frame for thresholding.

Everything here is in units of the noise, which is white across pixels and channels.
"""

from dataclasses import dataclass

import numpy as np

from skscore._core.data.arrays import Floats
from skscore._core.image.noise import least_clipped, whitened
from skscore._core.image.patches import cosines

# A response is kept if noise reaches it less than once in a hundred.
_THRESHOLD = 2.6
# Where the sample showed no signal, only what noise reaches once in 16,000 is kept.
_QUIET_THRESHOLD = 4.0
# The rows that ICA needs for each direction.
_ROWS_EACH = 10
# A direction that varies this much less than the noise holds only rounding.
_FAINT = 1e-6


def white_patches(patches: Floats, noise: Floats) -> tuple[Floats, Floats]:
    """Turn the noise's root so that the channels' detail is uncorrelated too.

    Return it, and in its coordinates the patches that are fit to learn from.
    """
    white = whitened(least_clipped(patches).mT, noise)
    white -= white.mean(axis=1, keepdims=True)
    pixels = white.reshape(-1, noise.shape[1])
    axes = np.linalg.eigh(pixels.T @ pixels)[1]
    return noise @ axes, axes.T @ white.mT


@dataclass(frozen=True)
class Spectrum:
    """The principal axes of patches less each channel's mean, the strongest first."""

    axes: Floats  # rows
    n_signal: int  # how many vary more than the sampling error of noise explains
    size: int

    @classmethod
    def of(cls, patches: Floats, size: int) -> "Spectrum":
        """Analyse (patches, channels, pixels)."""
        varying = cosines(size)[1:]
        width = patches.shape[1] * len(varying)
        rows = (patches.reshape(-1, size * size) @ varying.T).reshape(-1, width)
        variances, vectors = np.linalg.eigh(rows.T @ rows / len(rows))
        axes = (vectors.T[::-1].reshape(-1, len(varying)) @ varying).reshape(width, -1)
        edge = (1 + np.sqrt(width / len(rows))) ** 2  # Marchenko and Pastur's
        # Coarser scales, and other frames, have more signal than a faint sample shows.
        n_signal = max(int((variances > edge).sum()), size)
        n_usable = min(int(np.sum(variances > _FAINT)), len(rows) // _ROWS_EACH)
        return cls(axes, min(n_signal, n_usable), size)

    def frame(self, filters: Floats) -> tuple[Floats, Floats]:
        """Return a frame F with FᵀF = I, and the threshold of each of its rows.

        `filters` are in the coordinates of the leading axes, and the nearest tight
        frame takes their place. The other axes and the patch's means complete it.
        """
        n_filters, rank = filters.shape
        left, _, right = np.linalg.svd(filters, full_matrices=False)
        n_channels = self.axes.shape[1] // self.size**2
        means = np.kron(np.eye(n_channels), cosines(self.size)[0])
        frame = np.vstack([left @ right @ self.axes[:rank], self.axes[rank:], means])
        counts = [n_filters + self.n_signal - rank, len(self.axes) - self.n_signal]
        levels = np.repeat([_THRESHOLD, _QUIET_THRESHOLD, 0], [*counts, n_channels])
        return frame, levels * np.linalg.norm(frame, axis=1)
