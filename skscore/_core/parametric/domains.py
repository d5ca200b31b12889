"""The sets on which a formula can be a density.

The methods are traced by JAX. They take their functions from the row's own namespace,
so that this module needs no extra.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from skscore._core.data.arrays import Array

# Moving a row by this share of a deviation changes no estimate.
_HARMLESS = 1e-3
# What float32 leaves uncertain in a value, with room for some arithmetic.
_SINGLE = 1e-6
# The error of a value that was written with two decimals, and the most that is put down
# to the errors of a whole row.
_DECIMALS, _MOST_ROUNDING = 0.005 + _SINGLE, 0.04
# Charts reach this many deviations in one unit, to start wider than the data.
_REACH = 2
# A Gaussian of this deviation, wrapped round a circle, is even to within 1e-5.
_WRAPS = 5


def _xp(x: Array) -> Any:
    return x.__array_namespace__()


class Domain(ABC):
    """A region or a surface on which a density lives.

    A subclass writes `nearest` and `weigh` for one row, with ``jax.numpy``. The
    rows lack any columns that are `given`. `mean` and `std` are those of each
    column in training, with 1 for the deviation of a constant column.

    Examples
    --------
    >>> import jax.numpy as jnp
    >>> from skscore.domains import Domain
    >>> class Disc(Domain):
    ...     def nearest(self, x):
    ...         return x / jnp.sqrt(jnp.maximum(x @ x, 1))
    ...     def weigh(self, x, vector, std):
    ...         return (1 - x @ x) ** 2 * vector
    """

    @abstractmethod
    def nearest(self, x: Array) -> Array:
        """Return the point of the domain that the row `x` stands for."""

    @abstractmethod
    def weigh(self, x: Array, vector: Array, std: Array) -> Array:
        """Return H(x) times `vector`.

        H is symmetric and has no negative eigenvalue. Its results lie along the
        domain, and vanish across a boundary, best as the square of the distance.
        """

    def contains(self, x: Array, std: Array) -> Array:
        """Say whether `x` is in the domain, up to rounding."""
        return (abs(x - self.nearest(x)) <= _HARMLESS * std + _SINGLE * abs(x)).all()

    def chart(self, v: Array, mean: Array, std: Array) -> tuple[Array, Array]:
        """Map any vector to a point of the domain and a log weight, for `sample`.

        Vectors drawn in proportion to the weight must give evenly spread points,
        and standard normal ones should cover the data. The default serves every
        region with a volume; a surface needs its own.
        """
        x = mean + _REACH * std * v
        inside = (abs(x - self.nearest(x)) <= 1e-12 * abs(x)).all()
        return x, _xp(x).where(inside, 0.0, -np.inf)

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class Real(Domain):
    """All of Rⁿ. With deviations of 1, J is the paper's equation (4)."""

    def nearest(self, x: Array) -> Array:
        return x

    def weigh(self, x: Array, vector: Array, std: Array) -> Array:
        return std**2 * vector


def _fade(distance: Array, std: Array) -> Array:
    """Rise from 0 at a boundary to 1 a few deviations away.

    Its square outweighs the pole of any power of the distance, and the cap keeps
    far rows from outweighing the rest.
    """
    return distance / (distance + std)


class Box(Domain):
    """All rows whose values lie between two bounds.

    Parameters
    ----------
    low, high : float or array-like of shape (n_features,), default=-inf, inf
        The bounds, for all columns or for each. They may be infinite.

    Examples
    --------
    >>> import numpy as np
    >>> from skscore.domains import Box
    >>> Box([0, -np.inf], [1, 5])
    Box([0.0, -inf], [1.0, 5.0])
    """

    def __init__(self, low: ArrayLike = -np.inf, high: ArrayLike = np.inf) -> None:
        self.low, self.high = np.array(np.broadcast_arrays(low, high), np.float64)
        if self.low.ndim > 1 or not np.all(self.low < self.high):
            raise ValueError(
                "A Box takes numbers, or lists of one number a column, and each low "
                f"bound must be below its high bound; got {low!r} and {high!r}."
            )

    def __repr__(self) -> str:
        return f"Box({self.low.tolist()}, {self.high.tolist()})"

    def nearest(self, x: Array) -> Array:
        # Unlike `clip`, this keeps the whole slope of a row on the boundary.
        where = _xp(x).where
        return where(x < self.low, self.low, where(x > self.high, self.high, x))

    def _gaps(self, x: Array) -> list[tuple[Array, Array]]:
        """Return the distance to each side, 1 if it is open, and whether it is not."""
        return [
            (
                _xp(x).where(np.isfinite(bound), sign * (x - bound), 1),
                np.isfinite(bound),
            )
            for sign, bound in [(1, self.low), (-1, self.high)]
        ]

    def weigh(self, x: Array, vector: Array, std: Array) -> Array:
        below, above = (_fade(gap, std * closed) for gap, closed in self._gaps(x))
        return (std * below * above) ** 2 * vector

    def chart(self, v: Array, mean: Array, std: Array) -> tuple[Array, Array]:
        xp = _xp(v)
        (below, floored), (above, capped) = self._gaps(mean)
        # The logs of the distances to the closed sides move evenly from the mean's.
        below, above = (xp.maximum(gap, _HARMLESS * std) for gap in (below, above))
        shift = _REACH * v * xp.minimum(std * (floored / below + capped / above), 1)
        up, down = xp.log(below) + shift, xp.log(above) - shift * ~floored
        # Between two sides, the distances must add up to the width.
        excess = xp.logaddexp(up, down) - xp.log(
            xp.minimum(self.high - self.low, 1e300)
        )
        up, down = (logs - xp.where(floored & capped, excess, 0) for logs in (up, down))
        from_low = floored & ~(capped & (down < up))
        gap = xp.exp(xp.where(from_low, up, down))
        x = xp.where(from_low, self.low + gap, self.high - gap)
        x = xp.where(floored | capped, x, mean + _REACH * std * v)
        return x, (floored * up + capped * down).sum()


class Simplex(Domain):
    """Shares that are not negative, and sum to 1."""

    def nearest(self, x: Array) -> Array:
        x = _xp(x).where(x < 0, 0, x)
        return x / x.sum()

    def weigh(self, x: Array, vector: Array, std: Array) -> Array:
        # A share at zero loses its own weight, and the others keep theirs.
        weights = (std * _fade(x, std)) ** 2
        return weights * (vector - weights @ vector / weights.sum())

    def contains(self, x: Array, std: Array) -> Array:
        slack = min(_DECIMALS * len(x), _MOST_ROUNDING)
        return abs(x - self.nearest(x)).sum() <= slack

    def chart(self, v: Array, mean: Array, std: Array) -> tuple[Array, Array]:
        xp = _xp(v)
        logs = _REACH * v + xp.log(xp.maximum(mean, _HARMLESS * std))
        logs -= logs.max()
        logs -= xp.log(xp.exp(logs).sum())
        # The second term holds the one direction that moves no share.
        return xp.exp(logs), logs.sum() - v.sum() ** 2 / (2 * len(v))


class Sphere(Domain):
    """Rows of unit length."""

    def nearest(self, x: Array) -> Array:
        return x / (x @ x) ** 0.5

    def weigh(self, x: Array, vector: Array, std: Array) -> Array:
        return vector - x * (x @ vector)

    def contains(self, x: Array, std: Array) -> Array:
        slack = min(_DECIMALS * len(x) ** 0.5, _MOST_ROUNDING)
        return abs((x @ x) ** 0.5 - 1) <= slack

    def chart(self, v: Array, mean: Array, std: Array) -> tuple[Array, Array]:
        # Any weight on the radius will do. This one keeps clear of the origin, where
        # a step turns by too much.
        log_square = _xp(v).log(v @ v)
        return self.nearest(v), 3 * log_square - (v @ v) * (0.5 + 3 / len(v))


class Torus(Domain):
    """Angles in radians."""

    def nearest(self, x: Array) -> Array:
        return x - 2 * np.pi * _xp(x).round(x / (2 * np.pi))

    def weigh(self, x: Array, vector: Array, std: Array) -> Array:
        return vector

    def contains(self, x: Array, std: Array) -> Array:
        return _xp(x).isfinite(x).all()

    def chart(self, v: Array, mean: Array, std: Array) -> tuple[Array, Array]:
        return self.nearest(_WRAPS * v), -(v @ v) / 2


NAMED: dict[str, Domain] = {
    "real": Real(),
    "positive": Box(0, np.inf),
    "simplex": Simplex(),
    "sphere": Sphere(),
    "torus": Torus(),
}
