"""What a row loses in log-density by leaving the training data's subspace."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skscore._core.data.arrays import (
    Array,
    Floats,
    as_float,
    float_type,
    like,
    namespace,
    squared_lengths,
)

# A row may stray by so many deviations of the training rows, or roundings of its own
# type, and always by as much as printing five digits would move it.
_DEVIATIONS, _ROUNDINGS, _LEAST = 30, 4, 3e-5
# A constant has no deviation to go by. It takes 1, unless some feature's deviation is
# this many times smaller, as in tesla.
_TINY_UNITS = 1000
# Nats lost for each such tolerance beyond the first. No density falls nearly as fast,
# and a loss that grows only linearly leaves the rest of a mean its digits.
_STEEPNESS = 1000
# An error below this share of a deviation is lost in float32's own rounding.
_FLOAT32_DIGITS = 1e-7


@dataclass(frozen=True)
class Subspace:
    """The span of `reference`, whose rows are orthonormal on standardised features."""

    mean: Floats
    std: Floats
    reference: Floats
    stray: float  # the training rows' standardised deviation from it
    dtype: str  # of those rows

    @property
    def is_whole(self) -> bool:
        return len(self.reference) == len(self.mean)

    @cached_property
    def _rest(self) -> Floats | None:
        """What float32 cannot hold of the mean, if that matters."""
        with np.errstate(over="ignore"):
            rest = self.mean - self.mean.astype(np.float32)
        return rest if np.any(np.abs(rest) > _FLOAT32_DIGITS * self.std) else None

    def centre(self, block: Array) -> Array:
        """Subtract the mean, to all its digits."""
        centred = block - like(self.mean, block)
        if float_type(block) == "float32" and self._rest is not None:
            centred -= like(self._rest, block)
        return centred

    @cached_property
    def _inverse_std(self) -> Floats:
        return 1 / self.std

    def normal_losses(self, centred: Array) -> Array:
        """Return the terms of J for a standard normal, on standardised features."""
        if self.is_whole:
            normal = centred * like(self._inverse_std, centred)
        else:
            normal = centred @ like(self.reference.T, centred)
        return 0.5 * squared_lengths(normal) - len(self.reference)

    def _tolerances(self, dtype: str) -> Floats:
        varies = self.std > 0
        eps = max(float(np.finfo(name).eps) for name in (dtype, self.dtype))
        rounding = _ROUNDINGS * eps * np.abs(self.mean)
        own = float(np.linalg.norm(rounding[varies] / self.std[varies]))
        unit = np.min(_TINY_UNITS * self.std[varies], initial=1)
        constant = np.maximum(rounding, _LEAST * unit)
        share = max(_DEVIATIONS * self.stray, own, _LEAST)
        return np.where(varies, share * self.std, constant)

    def fall(self, block: Array, *, gradient: bool = False) -> Array:
        """Return what each row adds to its log-density, or the `gradient` of that."""
        xp, dtype = namespace(block), float_type(block)
        x, rank = as_float(block, "float64"), max(len(self.reference), 1)
        x, units = x - like(self.mean, x), like(self._tolerances(dtype), x)
        reference = like(self.reference, x)
        inside = x @ reference.T
        outside = (x - inside @ (reference * like(self.std**2, x))) / units
        distance = xp.sqrt(squared_lengths(outside))
        # Rounding grows with a row, so what is allowed does too.
        allowed = xp.sqrt(1 + squared_lengths(inside) / rank)
        result = xp.maximum(distance, allowed) - allowed
        if gradient:
            outward = outside / units / xp.maximum(distance, allowed)[:, None]
            along = inside @ reference / (rank * allowed[:, None])
            result = as_float(result > 0, "float64")[:, None] * (outward - along)
        limit = float(np.finfo(dtype).max) / 2
        return as_float(xp.clip(-_STEEPNESS * result, -limit, limit), dtype)
