"""The data that the suites run on."""

import numpy as np
from skimage import color, data


class RealData:
    """Recordings in a folder that the user names; the manual lists them."""

    def __init__(self, folder):
        self.folder = folder

    def load(self, name):
        """Return a data set's arrays, or None where it is absent."""
        path = self.folder / f"{name}.npz" if self.folder else None
        if path is None or not path.exists():
            print(f"({name}.npz not found; see --data)")
            return None
        return np.load(path)

    def images(self):
        """Return grey photographs, from 0 to 255."""
        if hoyer := self.load("images_hoyer"):
            return list(hoyer["images"])
        colour = [data.chelsea(), data.coffee(), data.astronaut()]
        return [data.grass(), data.gravel(), *(255 * color.rgb2gray(c) for c in colour)]


def cut_patches(images, side, count, seed=0):
    """Return `count` flat float32 patches from random places, in random order."""
    rng = np.random.default_rng(seed)
    owners = rng.integers(len(images), size=count)
    patches = np.empty((count, side * side), dtype=np.float32)
    for index, image in enumerate(images):
        windows = np.lib.stride_tricks.sliding_window_view(image, (side, side))
        own = owners == index
        top, left = (rng.integers(size, size=own.sum()) for size in windows.shape[:2])
        patches[own] = windows[top, left].reshape(-1, side * side)
    return patches


def laplace_mixture(n_samples, n_features, dtype="float64", seed=0):
    """Return randomly mixed Laplace sources."""
    rng = np.random.default_rng(seed)
    sources = rng.laplace(size=(n_samples, n_features))
    return (sources @ rng.normal(size=(n_features, n_features))).astype(dtype)
