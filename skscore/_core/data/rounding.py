"""How finely the features were recorded, and rows spread over their rounding cells."""

import numpy as np

from skscore._core.data.arrays import Array, Floats, like, to_numpy
from skscore._core.data.rows import Rows

# So many rows show the ties of a column, unless its other values are rare.
_FEW = 1024
# The step is this gap, counted from the smallest, so that a stray value or two, such
# as an imputed mean, do not set it. Among fewer gaps it is the median.
_NTH_GAP = 4
# Values closer than this share of a column's range differ by arithmetic alone.
_SAME = 1e-6
# A smaller share of those rows ties by chance, or by rounding too fine to matter.
_CHANCE_TIES = 0.01
# The same moves repeat after so many rows, which makes each pass see the same data.
_N_MOVES = 8192
# Not a seed that simulated data could share, as the moves would then follow the rows.
_SEED = 0x5C0BE_D17


def rounding_steps(X: Array, varies: Array) -> Floats:
    """Return the gap between neighbouring values of each column, or 0 if few tie."""
    rows = Rows(X, "float64")
    for size in (_FEW, rows.pool_rows):
        ranked = np.sort(to_numpy(rows.subsample(size).data).T.astype(np.float64))
        if len(rows) <= size or (ranked[:, -1] > ranked[:, 0])[varies].all():
            break
    return steps_between(ranked, least_tied=_CHANCE_TIES)


def steps_between(ranked: Floats, least_tied: float = 0) -> Floats:
    """Return the step of each row of sorted values, if more than this share tie."""
    gaps, spans = np.diff(ranked), ranked[:, -1:] - ranked[:, :1]
    ties = gaps <= _SAME * spans
    n_ties, n_gaps = ties.sum(axis=1), (~ties).sum(axis=1)
    steps = np.zeros(len(ranked))
    rounded = (n_ties > least_tied * ranked.shape[1]) & (n_gaps > 0)
    places = (n_ties + np.minimum(n_gaps // 2, _NTH_GAP))[rounded]
    steps[rounded] = np.sort(gaps[rounded])[np.arange(len(places)), places]
    return steps


def dithered(rows: Rows, cells: Floats) -> Rows:
    """Move the rows at random, with the variance of a box whose edges are `cells`.

    The moves are triangular. Uniform ones would leave the density flat at the
    recorded values, where `score` then could not see its merit.
    """
    if not len(cells):
        return rows
    shape, reach = (min(len(rows), _N_MOVES), len(cells)), 0.5**0.5
    moves = np.random.default_rng(_SEED).triangular(-reach, 0, reach, shape) @ cells
    return rows.then(lambda block: block + like(np.resize(moves, block.shape), block))
