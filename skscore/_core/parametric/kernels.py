"""A fitted formula's functions of rows."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from skscore._core.data.arrays import Array, Floats, like, squared_lengths, to_numpy

if TYPE_CHECKING:
    from skscore._core.parametric.formula import Formula


@dataclass(frozen=True)
class FormulaKernels:
    """The `formula` at `theta`, for data of this `mean` and `std`."""

    formula: "Formula"
    theta: Floats
    mean: Floats
    std: Floats
    units: Floats  # of the coordinates in which J is measured

    @property
    def width(self) -> int:
        return len(self.std)

    def log_density(self, block: Array) -> Array:
        return like(
            self.formula.each("log_density", self.theta, to_numpy(block)), block
        )

    def gradient(self, block: Array) -> Array:
        psi = self.formula.each("score_function", self.theta, to_numpy(block))
        return like(psi, block)

    def losses(self, block: Array) -> Array:
        return self.formula.each("loss", self.theta, to_numpy(block), self.units)

    def gains(self, block: Array) -> Array:
        # Off Rⁿ, the score compares with an even density, whose J is 0.
        kept = (self.std > 0) & self.formula.modelled & self.formula.is_real
        normal = (to_numpy(block) - self.mean)[:, kept] / self.std[kept]
        return 0.5 * squared_lengths(normal) - normal.shape[1] - self.losses(block)
