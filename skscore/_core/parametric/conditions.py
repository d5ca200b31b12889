"""Probe a fitted log-density for what Theorem 1 assumes of it."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from skscore._core.data.arrays import Floats
from skscore._core.parametric.domains import Torus

if TYPE_CHECKING:
    from skscore._core.parametric.formula import Formula

# An edge further from the data than so many deviations holds nothing back.
_NEAR = 20
# Halving a path so often ends within 1e-9 of an edge.
_HALVINGS = 30
# There, a density that vanishes as the power 3.5 of the distance has lost so many nats.
# From a power of 3, the edge neither biases the fit nor makes its variance infinite.
_VANISHED = 3.5 * _HALVINGS * np.log(2)
# A density that has lost so many nats is about to underflow, which also gives -inf.
_UNDERFLOWED = 300
# A kink hides this share of the curvature, which is about 2 over a step between rows
# of a Gaussian. A flatter density than the second number is judged as one of that.
_KINK, _FLAT = 0.15, 0.2
# Shares of such a step, and the most curvature over one that the wider follows well.
_WIDE, _NARROW, _STEEP = 0.05, 1e-4, 8
# The number of paths that are followed out from the data.
_PATHS = 256


class Probe:
    """A fitted formula, and some rows of its data."""

    def __init__(self, formula: "Formula", theta: Floats, rows: Floats) -> None:
        self._formula, self._each = formula, partial(formula.each, theta=theta)
        self._rng, self._rows = np.random.default_rng(0), rows
        self._points = self._geometry(rows[:, formula.modelled])[0]
        self._here = self._log_density(self._points)

    def _geometry(self, points: Floats, vectors: Floats | None = None) -> Floats:
        """Return what `Formula` knows of the domain at these points and vectors."""
        pairs = np.stack([points, points if vectors is None else vectors], axis=1)
        return self._each("geometry", rows=pairs).swapaxes(0, 1)

    def _filled(self, points: Floats) -> Floats:
        """Give each point the given columns of a row, taking the rows in turn."""
        rows = self._cycled(self._rows, len(points))
        rows[:, self._formula.modelled] = points
        return rows

    @staticmethod
    def _cycled(values: Floats, count: int) -> Floats:
        return values[np.arange(count) % len(values)]

    def _log_density(self, points: Floats) -> Floats:
        return self._each("log_density", rows=self._filled(points))

    def wrong_domain(self) -> str | None:
        """Say why the formula's support is not the domain, if it is not."""
        with np.errstate(invalid="ignore", over="ignore"):
            if isinstance(self._formula.domain, Torus) and self._has_seam():
                return 'On domain="torus", log_density must have a period of 2 pi.'
            if (edge := self._edge()) is not None:
                shown = np.array2string(edge, precision=3, threshold=8)
                return (
                    f"log_density is not finite beyond {shown}, which is near the "
                    "data. Score matching cannot see where a formula is cut off. Pass "
                    'its support as `domain`, such as "positive" or a '
                    "skscore.domains.Box."
                )
        return None

    def _has_seam(self) -> bool:
        rank = self._points.shape[1]
        points = self._cycled(self._points, max(_PATHS, rank))
        on_seam = self._cycled(np.eye(rank, dtype=bool), len(points))
        left, right = (
            self._log_density(np.where(on_seam, side * (np.pi - 1e-12), points))
            for side in (-1, 1)
        )
        size = np.abs(left).max() + np.abs(self._here).max()
        return bool(np.abs(left - right).max() > 1e-6 * size)

    def _edge(self) -> Floats | None:
        """Return a point at which the density is cut off before it has vanished."""
        formula, rank = self._formula, self._points.shape[1]
        spreads = np.geomspace(0.1, 2, _PATHS)[:, None]
        v = spreads * self._rng.standard_normal((_PATHS, rank))
        v = np.vstack([v, 3 * np.eye(rank), -3 * np.eye(rank)])
        outer, weights = self._geometry(self._cycled(self._points, len(v)), v)[2:]
        near = (np.abs(outer - formula.mean) < _NEAR * formula.std).all(axis=1)
        beyond = self._log_density(outer)
        cut = near & np.isfinite(weights[:, 0]) & ~np.isfinite(beyond)
        if not cut.any():
            return None
        inner = self._cycled(self._points, len(v))
        for _ in range(_HALVINGS):
            middle = (inner + outer) / 2
            finite = np.isfinite(self._log_density(middle))[:, None]
            inner, outer = (
                np.where(finite, middle, inner),
                np.where(finite, outer, middle),
            )
        lost = self._cycled(self._here, len(v)) - self._log_density(inner)
        # Paths that happen to start near the edge lose less, so a few do not count.
        margins = (lost - np.where(np.isneginf(beyond), _UNDERFLOWED, _VANISHED))[cut]
        worst = np.argsort(margins)[len(margins) // 10]
        return self._geometry(inner[cut])[0][worst] if margins[worst] < 0 else None

    def doubt(self, start: Floats) -> str | None:
        """Say why the estimate, reached from `start`, cannot be trusted, if so."""
        with np.errstate(invalid="ignore", over="ignore"):
            rises = self._rises()
            # Blind to a kink, the fit may have flattened it away.
            if self._has_kink() or (
                rises and Probe(self._formula, start, self._rows)._has_kink()
            ):
                return (
                    "log_density is not smooth. Score matching cannot see a kink, such "
                    "as that of abs(x); round it off."
                )
        if rises:
            return (
                "the density does not fall far from the data, so it cannot be "
                "normalised. It needs tails that keep falling, or a bounded `domain`."
            )
        return None

    def _has_kink(self) -> bool:
        """Say whether wide differences see a curvature that narrow ones miss."""
        points, std = self._points, self._points.std(axis=0) + 1e-300
        # Steps between rows follow the data's own shape, and H shortens them near a
        # boundary. The longest would overreach.
        chords = points[self._rng.permutation(len(points))] - points
        steps = self._geometry(points, chords / self._formula.std**2)[1]
        lengths, wanted = (np.linalg.norm(a / std, axis=1) for a in (steps, chords))
        longest = np.quantile(lengths, 0.8)
        steps *= np.quantile(wanted, 0.8) / (longest or 1)

        def bends(h: float) -> Floats:
            ends = (self._log_density(points + side * h * steps) for side in (-1, 1))
            return (sum(ends) - 2 * self._here)[lengths <= longest] / h**2

        # Given other columns, a density can be far narrower than its own column.
        steps /= max(np.median(np.abs(bends(_NARROW))) / _STEEP, 1) ** 0.5
        wide, narrow = bends(_WIDE), bends(_NARROW)
        # A median of means, since a narrow step may happen to cross a kink too.
        cells = np.array_split(wide - narrow, min(5, len(wide)))
        missed = np.median([cell.mean() for cell in cells])
        seen = np.median(np.abs(narrow)) + abs(np.mean(wide))
        return bool(abs(missed) > _KINK * max(seen, _FLAT))

    def _rises(self) -> bool:
        """Say whether the density is as high as on the data, very far from it."""
        mean, std = self._formula.mean, self._formula.std
        rays = np.vstack(
            [self._points[:_PATHS] - mean, np.diag(std), std.max() + 0 * std]
        )
        far = mean + 1e4 * np.vstack([rays, -rays])
        # Only the columns that the domain lets go so far are moved.
        far = np.where(self._geometry(far)[0] == far, far, mean)
        kept = (np.abs(far - mean) > 1e3 * std).any(axis=1)
        return bool(
            np.any((self._log_density(far) >= self._cycled(self._here, len(far)))[kept])
        )
