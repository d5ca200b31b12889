"""Carry a start that suits standardised data over to the data's own units.

J is flat wherever a density is far too wide, and falls towards such densities from one
that is too narrow. So a start such as zeros would run away on data in other units.
"""

from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from skscore._core.data.arrays import Floats
from skscore._core.data.rows import Rows
from skscore._core.parametric.domains import Box, Domain
from skscore._core.parametric.minimiser import Minimiser

if TYPE_CHECKING:
    from skscore._core.parametric.formula import Formula

# So many rows show a place and a width, and fit one compiled call.
_FEW = 1024
# The distance between the quartiles of a standard normal.
_QUARTILES = 1.349
# A clear gain in J, as a share of its usual size. A flat density has a J of 0.
_CLEAR = 0.02
# On the way, a fit needs only to come within a standard error, in so many iterations.
_ROUGH, _PATIENCE = _FEW**-0.5, 30
# The first shift, in widths of the data, stays within the peaks of a mixture.
_FIRST_STRIDE = 0.1


def _is_cone(domain: Domain) -> bool:
    """Say whether rows stay in this domain when their units change."""
    bounds = [domain.low, domain.high] if type(domain) is Box else np.nan
    return bool(np.isin(np.abs(bounds), [0, np.inf]).all())


def _doublings(first: Floats, last: Floats) -> Floats:
    """Return values from `first` to `last` that change by a factor of two at most."""
    count = np.ceil(np.abs(np.log2(last / first)).max())
    return np.geomspace(first, last, int(count) + 1)


class _Sample:
    """A few rows, to be fitted with their modelled columns scaled and shifted."""

    def __init__(self, formula: "Formula", rows: Rows) -> None:
        self._formula, self._rows = formula, rows.subsample(_FEW).fetch()
        self._columns = columns = self._rows[:, formula.modelled]
        low, self.middle, high = np.quantile(columns, [0.25, 0.5, 0.75], axis=0)
        self.width = np.where(high > low, (high - low) / _QUARTILES, formula.std)

    @property
    def is_standard(self) -> bool:
        """Whether the columns are within one step of standardised ones."""
        near = np.abs(self.middle) < self.width
        return bool(np.all(near & (np.abs(np.log2(self.width)) < 1)))

    def loss(self, theta: Floats) -> float:
        """Return J on the rows as they are, over its usual size.

        Two standard errors are added, since a few rows can give any J at all.
        """
        formula = self._formula.moved(self.middle, self.width)
        with np.errstate(all="ignore"):
            losses = formula.each("loss_and_gradient", theta, self._rows)[:, 0]
            bound = losses.mean() + 2 * losses.std() / len(losses) ** 0.5
        return float(bound / formula.usual_loss) if np.isfinite(bound) else np.inf

    def fit(self, theta: Floats, middle: Floats, width: Floats) -> Floats:
        """Fit roughly from `theta`, once the rows have this middle and width."""
        rows, ratio = self._rows.copy(), width / self.width
        shift = middle - self.middle * ratio if self._formula.is_real else 0
        rows[:, self._formula.modelled] = self._columns * ratio + shift
        minimiser = Minimiser(self._formula.moved(middle, width), Rows(rows, "float64"))
        with np.errstate(all="ignore"):  # a trial may run away
            if len(theta) <= _PATIENCE:  # a Hessian takes a pass for each parameter
                minimiser.use_newton(theta)
            for progress in islice(minimiser.solve(theta, _ROUGH), _PATIENCE):
                if progress.converged:
                    break
        return minimiser.last.theta

    def scale(self, theta: Floats) -> Floats:
        """Follow the rows from values of order 1 to their own."""
        size = np.maximum(self.width, np.abs(self.middle))
        for ratio in _doublings(1 / size, size**0):
            theta = self.fit(theta, ratio * self.middle, ratio * self.width)
        return theta

    def scale_and_shift(self, theta: Floats) -> Floats:
        """Follow centred rows to their own width, and then to their own middle."""
        for width in _doublings(self.width**0, self.width):
            theta = self.fit(theta, 0 * width, width)
        distance = np.abs(self.middle / self.width / _FIRST_STRIDE).max(initial=1)
        slope, before = 0 * theta, 0.0
        for share in _doublings(1 / distance, distance**0):
            # Places move with the data, so each stride can be as long as all before.
            guess = theta + slope * (share - before)
            found = self.fit(guess, share * self.middle, self.width)
            theta, slope, before = found, (found - theta) / (share - before), share
        return theta


def carried(formula: "Formula", rows: Rows, start: Floats) -> Floats:
    """Return a `start` that beats a flat density, fitting it first if it does not.

    The direct fit stands unless a way round by other units ends clearly better.
    """
    if not (formula.is_real or _is_cone(formula.domain)) or formula.is_linear:
        return start
    sample = _Sample(formula, rows)
    if sample.is_standard or sample.loss(start) < -_CLEAR:
        return start
    ends = [sample.scale(start)]
    if formula.is_real:
        ends.append(sample.scale_and_shift(start))
    best = min(ends, key=sample.loss)
    direct = sample.fit(start, sample.middle, sample.width)
    if sample.loss(direct) < sample.loss(best) + _CLEAR:
        best = direct
    return best if sample.loss(best) < -_CLEAR else start
