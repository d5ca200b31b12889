"""Drop the edges that only make up for the penalty's bias.

Where a feature's neighbours nearly determine it, their neighbours are almost as good a
guide, and the penalised J spreads small entries over those at any penalty.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import minimum_spanning_tree

from skscore._core.data.arrays import Floats
from skscore._core.gaussian.selection import Penalty
from skscore._core.gaussian.square import Indices, rows_of

# Such edges are few between features that keep more than this share of their variance,
# in the geometric mean of the two.
_DETERMINED = 0.2
# No penalty counts for more than this, the partial correlation in the tightest chain.
_STRONG = 0.5
# Edges that were chosen for looking strong gain up to so many squared standard errors
# each by chance, and so many more together.
_CHANCE_EACH, _CHANCE = 4, 6
# Keeps the correlations of copies definite, far above their rounding.
_JITTER = 1e-8
# Strengths that agree to so many decimals are tied, so that rounding decides nothing.
_DECIMALS = 6
# Blocks of correlations are gathered up to so many entries, which stay in the cache.
_BATCH_ENTRIES = 2**16


def _equal_rows(K: sparse.csr_array) -> Iterator[Indices]:
    """Yield where the rows of K are stored, in batches of one length above 1."""
    lengths = np.diff(K.indptr)
    for length in np.unique(lengths[lengths > 1]).tolist():
        starts, size = K.indptr[:-1][lengths == length], 1 + _BATCH_ENTRIES // length**2
        for first in range(0, len(starts), size):
            yield starts[first : first + size, None] + np.arange(length)


def _worth_keeping(
    K: sparse.csr_array, S: Floats, costs: Floats, n_samples: float
) -> tuple[NDArray[np.bool_], Floats]:
    """Return the entries that each feature keeps, and the variance that they leave.

    It takes its closest neighbour and then the strongest, as far as makes the log of
    that variance, plus their `costs`, least. It keeps the rest too, if together they
    gain more than chance would, as the many weak edges of a clique do.
    """
    rows, columns = rows_of(K), K.indices
    strengths = (np.abs(K.data) / K.diagonal()[columns] ** 0.5).round(_DECIMALS)
    # The penalty weakens a hub's edges most, so the closest neighbour comes first.
    closeness = np.abs(S[rows, columns]).round(_DECIMALS) * (rows != columns)
    strengths[closeness == np.maximum.reduceat(closeness, K.indptr[:-1])[rows]] = np.inf
    order = np.lexsort((-strengths, costs > 0, rows == columns, rows))
    kept, residuals = np.zeros(K.nnz, dtype=bool), np.ones(len(S))
    for slots in _equal_rows(K):
        slots = order[slots]
        around, places = columns[slots], np.arange(slots.shape[1])
        blocks = S[around[:, :, None], around[:, None]] + _JITTER * np.eye(len(places))
        # The feature comes last, so that row of the factor splits its variance.
        left = (np.linalg.cholesky(blocks)[:, -1, ::-1] ** 2).cumsum(axis=1)[:, ::-1]
        spent = costs[slots].cumsum(axis=1) - costs[slots]
        counts = (np.log(left) + spent).argmin(axis=1)
        each = np.arange(len(left))
        residuals[around[:, -1]] = left[each, counts]
        gains = np.log(left[each, counts] / left[:, -1])
        chance = (_CHANCE_EACH * (places[-1] - counts) + _CHANCE) / n_samples
        counts[gains > chance] = places[-1]
        # A tie with the last one taken is taken too, whatever the order of the columns.
        least = np.where(counts, strengths[slots[each, counts - 1]], np.inf)
        kept[slots] = (places < counts[:, None]) | (strengths[slots] == least[:, None])
    return kept, residuals


def prune(
    K: sparse.csr_array, S: Floats, n_samples: float, alpha: Penalty
) -> sparse.csr_array:
    """Return K without the edges around determined features that neither end keeps.

    An edge costs what a partial correlation of `alpha` would gain.
    """
    rows, columns = rows_of(K), K.indices
    costs = np.minimum(np.broadcast_to(alpha, S.shape)[rows, columns], _STRONG) ** 2
    costs[rows == columns] = 0
    kept, residuals = _worth_keeping(K, S, costs, n_samples)
    doubted = residuals[rows] * residuals[columns] <= _DETERMINED**2
    # The leaves of a hub are not determined, but they share a neighbour that is.
    hubs = np.minimum.reduceat(residuals[columns], K.indptr[:-1])
    hubs[(hubs > _DETERMINED) | (hubs == residuals)] = np.nan
    kept |= (costs == 0) | ~(doubted | (hubs[rows] == hubs[columns]))
    if kept.all():
        return K
    # Features that each have a copy need nothing else, which must not cut them apart.
    distances = 2 - np.abs(S[rows, columns]).round(_DECIMALS)
    tree = minimum_spanning_tree(sparse.csr_array((distances, columns, K.indptr)))
    kept |= np.isin(distances, tree.data)
    wanted = sparse.csr_array((kept, columns, K.indptr))
    return K * ((wanted + wanted.T) != 0)
