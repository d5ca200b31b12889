"""Kinds of independent source, for problems with a known answer."""

import numpy as np
from scipy import signal


def _modes(rng, size, shares, means, widths):
    mode = rng.choice(len(shares), size=size, p=shares)
    return rng.normal(np.take(means, mode), np.take(widths, mode))


def wave(shape, step=None):
    """Return the kind that advances by `step` radians a row, or by a random one."""

    def draw(rng, size):
        phases = np.arange(size) * (step or rng.uniform(0.05, 1.5))
        return shape(phases + rng.uniform(0, 6))

    return draw


KINDS = {
    "Laplace": lambda rng, size: rng.laplace(size=size),
    "logistic": lambda rng, size: rng.logistic(size=size),
    "t(3)": lambda rng, size: rng.standard_t(3, size),
    "uniform": lambda rng, size: rng.uniform(size=size),
    "exponential": lambda rng, size: rng.exponential(size=size),
    "gamma(4)": lambda rng, size: rng.gamma(4, size=size),
    "bimodal": lambda rng, size: _modes(rng, size, [0.5, 0.5], [-1, 1], [0.45, 0.45]),
    "skewed mixture": lambda rng, size: _modes(
        rng, size, [0.75, 0.25], [0, 1.5], [0.6, 0.6]
    ),
    "t(6)": lambda rng, size: rng.standard_t(6, size),
    "triangular": lambda rng, size: rng.triangular(-1, 0, 1, size),
    "log-normal": lambda rng, size: rng.lognormal(sigma=0.7, size=size),
    "bursts": lambda rng, size: _modes(rng, size, [0.9, 0.1], [0, 0], [1, 6]),
    "binary": lambda rng, size: rng.integers(2, size=size),
    "sine": wave(np.sin),
    "sawtooth": wave(signal.sawtooth),
}


def draw_sources(kind, n_samples, n_sources, rng):
    """Return standardised sources of one kind, or of kinds at random if "mixed"."""
    kinds = (
        rng.choice(list(KINDS), n_sources) if kind == "mixed" else [kind] * n_sources
    )
    return standardise([KINDS[name](rng, n_samples) for name in kinds])


def shifted_sounds(sounds, n_samples, n_sources, rng):
    """Return sources thinned from a few recordings, each shifted in time."""
    step = len(sounds) // n_samples
    columns = (sounds[:, index % sounds.shape[1]] for index in range(n_sources))
    shifted = (np.roll(column, rng.integers(len(sounds))) for column in columns)
    return standardise([column[::step][:n_samples] for column in shifted])


def standardise(columns):
    sources = np.column_stack(columns).astype(np.float64)
    return (sources - sources.mean(axis=0)) / sources.std(axis=0)
