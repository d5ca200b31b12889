"""Turn the solver's filters into the density that the model reports."""

import numpy as np

from skscore._core.data.arrays import Floats, squared_lengths, unit_rows
from skscore._core.data.rounding import dithered
from skscore._core.data.rows import Rows
from skscore._core.experts.product import Experts
from skscore._core.ica.rotation import orthogonalise
from skscore._core.ica.shapes import FULL, Shapes

# Rounding adds more than this share of variance only to a source of two values.
_DISCRETE = 1 / 4
# Filters yield to rounding by so many standard errors at most. A larger change would
# undo a real separation, such as that of a trigger which bleeds into other channels.
_MOST_YIELD = 3


def _spared(given: Floats, noise: Floats, n_rows: float) -> Floats:
    """Rid the other filters of the rounding `noise` that swamps some, worst first."""
    directions, blurs = given.copy(), squared_lengths(given @ noise.T)
    swamped = np.argsort(-blurs)[: np.count_nonzero(blurs > 1)]
    for k in swamped:
        seen, others = directions @ noise.T, blurs < blurs[k]
        shares = seen[others] @ seen[k] / (1 + seen[k] @ seen[k])
        directions[others] -= np.outer(shares, directions[k])
    chance = len(given) * len(swamped) / n_rows
    if np.square(directions - given).sum() > _MOST_YIELD**2 * chance:
        return given
    return unit_rows(directions)


def describe(
    many: Rows,
    few: Rows,
    directions: Floats,
    root: Floats,
    cells: Floats,
    dependence: float,
    coarse: bool,
    n_rows: float,
) -> Experts:
    """Return the filters ``directions @ root``, with the shapes that the rows show.

    Unlike the shapes that unmix, these take in the narrowest peaks that rounding to
    the `cells` leaves. Where the sources show `dependence`, weak detail would not carry
    over to new rows, and filters may yield to `coarse` rounding, as far as `n_rows`
    leave them in doubt.
    """
    many, few = (dithered(rows, cells).cached() for rows in (many, few))
    noise = cells @ root.T / 12**0.5
    if dependence and coarse:
        directions = _spared(directions, noise, n_rows)
    shapes = Shapes(many, few, directions @ root, FULL, to_unmix=False)
    experts, weak = shapes.describe(many, dependence)
    weak &= squared_lengths(directions @ noise.T) < _DISCRETE
    if not weak.any():
        return experts
    # A Gaussian source is likeliest if it correlates with no other.
    directions, others = directions.copy(), np.linalg.qr(directions[~weak].T).Q
    own = directions[weak] - directions[weak] @ others @ others.T
    directions[weak] = orthogonalise(own)
    shapes = Shapes(many, few, directions @ root, FULL, to_unmix=False)
    return shapes.describe(many, dependence)[0]
