"""A fitted formula's functions of rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skscore._core.data.arrays import Array, Floats, like


@dataclass(frozen=True)
class FormulaKernels:
    """The compiled `derivatives` at `theta`, for data of this `mean` and `std`."""

    derivatives: Any
    theta: Floats
    mean: Floats
    std: Floats

    @property
    def width(self) -> int:
        return len(self.std)

    def log_density(self, block: Array) -> Array:
        return like(self.derivatives.log_density(self.theta, block), block)

    def gradient(self, block: Array) -> Array:
        return like(self.derivatives.score_function(self.theta, block), block)

    def losses(self, block: Array, units: Floats) -> Array:
        block = block.astype(np.float64)
        losses = self.derivatives.feature_losses(self.theta, block)
        return like(losses, block) @ units**2

    def standardise(self, block: Array) -> Array:
        varies = self.std > 0
        return (block - self.mean)[:, varies] / self.std[varies]
