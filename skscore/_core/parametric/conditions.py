"""Probe a fitted log-density for what Theorem 1 assumes of it."""

from collections.abc import Callable

import numpy as np

from skscore._core.data.arrays import Floats

LogDensity = Callable[[Floats], Floats]


def _has_kink(log_density: LogDensity, rows: Floats) -> bool:
    """Say whether wide differences see a curvature that narrow ones miss."""
    # Steps between rows follow the data's own shape; the longest would overreach.
    steps = rows[np.random.default_rng(0).permutation(len(rows))] - rows
    lengths = np.linalg.norm(steps / (rows.std(axis=0) + 1e-300), axis=1)
    kept = lengths <= np.quantile(lengths, 0.8)
    rows, steps = rows[kept], steps[kept]
    here = log_density(rows)
    wide, narrow = (
        (log_density(rows + h * steps) + log_density(rows - h * steps) - 2 * here)
        / h**2
        for h in (0.05, 1e-4)
    )
    # A median of means, since a narrow step may happen to cross a kink too.
    cells = np.array_split(wide - narrow, min(5, len(rows)))
    missed = np.median([cell.mean() for cell in cells])
    return bool(
        abs(missed) > 0.15 * np.median(np.abs(narrow)) + 0.15 * abs(np.mean(wide))
    )


def broken_condition(log_density: LogDensity, rows: Floats) -> str | None:
    """Return what is wrong with a density near these rows of its data, if anything."""
    rows = np.asarray(rows, dtype=np.float64)
    middle, std = rows.mean(axis=0), rows.std(axis=0)
    rays = np.vstack([rows[:256] - middle, np.diag(std), np.full_like(std, std.max())])
    rays = np.vstack([rays, -rays])
    rays = rays[np.abs(rays * (std > 0) / (std + 1e-300)).max(axis=1) > 0.1]
    with np.errstate(invalid="ignore", over="ignore"):
        if np.isnan(log_density(middle + 4 * rays)).any():
            return (
                "log_density is not defined everywhere. Score matching needs all of "
                "R^n, so transform bounded data, by a log for example."
            )
        if _has_kink(log_density, rows):
            return (
                "log_density is not smooth. Score matching cannot see a kink, such as "
                "that of abs(x); round it off."
            )
        if np.any(log_density(middle + 1e4 * rays) >= np.median(log_density(rows))):
            return (
                "the density does not fall far from the data, so it cannot be "
                "normalised. It must be smooth, with tails that keep falling."
            )
    return None
