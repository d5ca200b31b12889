"""Awkward mixtures with a known answer, each drawn from one seed."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage, signal

from benchmarks.sources import KINDS, standardise, wave
from skscore.metrics import amari_distance

# The peers would take hours on 500 larger problems.
MOST_VALUES = 2 * 10**6
LIGHT = ["uniform", "bimodal", "binary"]


def _events(rng, size, count):
    return rng.permutation(size) < max(count, 3)


def _burst(rng, size):
    source, length = np.zeros(size), max(size // 1000, 5)
    source[rng.integers(size - length) + np.arange(length)] = rng.normal(size=length)
    return source


def _log_uniform(rng, low, high):
    return low * (high / low) ** rng.random()


COMMON = KINDS | {
    "Cauchy": lambda rng, size: rng.standard_cauchy(size),
    "square": wave(signal.square),
    "counts": lambda rng, size: rng.poisson(_log_uniform(rng, 0.3, 3), size),
    "ratings": lambda rng, size: rng.choice(5, size, p=rng.dirichlet([2] * 5)),
    "flags": lambda rng, size: _events(rng, size, size * rng.uniform(0.05, 0.5)),
}
RARE = {
    "trigger": lambda rng, size: _events(rng, size, min(10, size // 10)),
    "spikes": lambda rng, size: _events(rng, size, size * rng.uniform(0.002, 0.01)),
    "burst": _burst,
}


class Problem(NamedTuple):
    X: np.ndarray
    mixing: np.ndarray  # (n_features, n_sources), for sources of unit variance
    traits: list[str]

    def error(self, unmixing):
        """Return the Amari error, whatever scale a method gives its sources."""
        product = unmixing @ self.mixing
        product /= np.linalg.norm(product, axis=1, keepdims=True)
        return amari_distance(product, np.eye(len(product)))

    def __str__(self):
        return ", ".join(["{}×{}".format(*self.X.shape), *self.traits])


def spatial_maps(rng, side=100, n_scans=150, n_maps=20):
    """Return voxels by scans, as in fMRI: overlapping blobs with slow time courses."""
    grid = np.indices((side, side)).reshape(2, -1, 1)
    centres = side * rng.uniform(0.1, 0.9, (2, 1, n_maps))
    widths = side * rng.uniform(0.02, 0.06, (2, 1, n_maps))
    maps = standardise(np.exp(-(((grid - centres) / widths) ** 2).sum(axis=0) / 2).T)
    courses = ndimage.gaussian_filter1d(rng.normal(size=(n_scans, n_maps)), 2, axis=0)
    X = maps @ courses.T
    X += _log_uniform(rng, 0.01, 0.3) * X.std() * rng.normal(size=X.shape)
    return Problem(X, courses, ["spatial maps"])


def _plan(rng):
    """Return the number of rows, a function that draws each source, and traits."""
    if rng.random() < 0.06:
        count, kind = rng.integers(40, 65), str(rng.choice(LIGHT))
        return count * rng.integers(40, 61), [COMMON[kind]] * count, [kind]
    count = round(_log_uniform(rng, 2, 160))
    size = round(count * _log_uniform(rng, 40, min(1e5, MOST_VALUES / count**2)))
    kinds = rng.choice(list(COMMON), 1 if rng.random() < 0.3 else count)
    draws = [COMMON[kind] for kind in np.resize(kinds, count)]
    traits = [str(kinds[0]) if len(kinds) == 1 else "mixed kinds"]
    if rng.random() < 0.1:
        draws[:2] = (wave(np.sin, 2 * np.pi / period) for period in (4, 8))
        traits.append("periods of 4 and 8")
    if rng.random() < 0.25:
        kind = str(rng.choice(list(RARE)))
        n_rare = rng.choice([1, max(count // 4, 1), count], p=[0.5, 0.3, 0.2])
        draws[-n_rare:] = [RARE[kind]] * n_rare
        traits.append(f"{n_rare} {kind}")
    return size, draws, traits


def draw_problem(seed):
    """Return the problem of this seed."""
    rng = np.random.default_rng(seed)
    if rng.random() < 0.04:
        return spatial_maps(rng)
    size, draws, traits = _plan(rng)
    n_silent = 0
    if rng.random() < 0.25:
        n_silent = min(int(size * rng.uniform(0.2, 0.9)), size - 20 * len(draws))
    mixing = rng.normal(size=(len(draws),) * 2)
    X = standardise([draw(rng, size - n_silent) for draw in draws]) @ mixing.T
    std = X.std(axis=0)

    if n_silent:
        kind = rng.choice(["zero", "quiet", "padding"], p=[0.4, 0.4, 0.2])
        silent = X[rng.integers(len(X), size=n_silent)] * 0.01 * (kind == "quiet")
        # Padding is zero, but the data beside it has an offset.
        X += (kind == "padding") * std * rng.normal(size=len(std))
        X = np.insert(X, rng.integers(len(X)), silent, axis=0)
        traits.append(f"{n_silent / size:.0%} {kind}")
    if rng.random() < 0.3:
        level = _log_uniform(rng, 0.001, 0.1)
        X += level * std * rng.normal(size=X.shape)
        traits.append(f"{level:.1%} noise")
    if rng.random() < 0.2:
        share = _log_uniform(rng, 0.001, 0.02)
        bad = rng.choice(size, int(np.ceil(share * size)), replace=False)
        X[bad] = rng.uniform(20, 50) * X.std(axis=0) * rng.normal(size=X[bad].shape)
        traits.append(f"{len(bad)} outliers")
    if rng.random() < 0.15:
        limits = np.iinfo(rng.choice(["uint8", "int16"]))
        gain = (limits.max - limits.min) / np.ptp(X)
        X = np.round((X - X.min()) * gain + limits.min).astype(limits.dtype)
        traits.append(str(limits.dtype))
    return Problem(X, mixing, traits)
