"""The most likely Gaussian on a given graph: covariance selection (Dempster 1972).

Its covariance W equals S on the diagonal and the edges, and among such matrices has
the largest determinant. Starting from S, a sweep replaces each feature by its
regression on its neighbours plus fresh noise. That keeps those entries, and can only
raise the determinant, so W stays positive definite.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import count, islice
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import LinAlgError

from skscore._core.data.arrays import Floats
from skscore._core.gaussian.inverse import Definite, make_definite
from skscore._core.gaussian.near_copies import newton_step, tight_features
from skscore._core.gaussian.shrinkage import choose_shrinkage, common_factor
from skscore._core.gaussian.square import STRIP, Indices, reordered, rows_of, strips

# A batch's regressions are padded to one size. So many entries cost as much as
# starting another batch.
_BATCH_ENTRIES = 2**13
# Replacing a feature overshoots by a factor that must stay below 2. It starts at the
# best for weak correlations, and rises while the sweeps are slow.
_FIRST_RELAXATION, _MOST_RELAXATION = 1.2, 1.8
# K⁻¹ misses W by a few times the asymmetry of K, short of a strong common factor.
_MARGIN = 4
# float32 halves the time of a sweep. It serves while the asymmetry is above this share
# of the largest entry of K, a hundred times what rounding alone would cause.
_SINGLE_FLOOR = 100 * float(np.finfo(np.float32).eps)
# Most fits need no more sweeps than this. After them come steps for near copies, of
# which each costs about as much as so many sweeps.
_USUAL_SWEEPS, _SWEEPS_A_STEP = 8, 4


class Refit(NamedTuple):
    """K, how far S was shrunk to find it, and whether the sweeps settled."""

    model: Definite
    shrinkage: float
    converged: bool


def _batches(graph: sparse.csr_array) -> list[list[int]]:
    """Group the features that have edges, so that no edge lies within a group."""
    degrees, starts = np.diff(graph.indptr), graph.indptr.tolist()
    neighbours = graph.indices.tolist()
    groups: list[list[int]] = []
    room: dict[int, int] = {}  # of each group that is still open
    group_of = [-1] * len(degrees)
    order = np.argsort(-degrees, kind="stable")
    for node in order[: np.count_nonzero(degrees > 1)].tolist():
        own = neighbours[starts[node] : starts[node + 1]]
        taken = {group_of[other] for other in own}
        for group in room:
            if group not in taken:
                break
        else:
            group = len(groups)
            groups.append([])
            room[group] = min(STRIP, 1 + _BATCH_ENTRIES // len(own) ** 2)
        groups[group].append(node)
        group_of[node] = group
        room[group] -= 1
        if not room[group]:
            del room[group]
    return groups


class _Batch:
    """Features that share no edge, and so can be replaced at once."""

    def __init__(
        self, graph: sparse.csr_array, nodes: list[int], place: Indices, size: int
    ) -> None:
        """Take the `nodes` by falling degree, and the `place` of each in W."""
        first, last = graph.indptr[nodes], graph.indptr[1:][nodes]
        slots = first[:, None] + np.arange(last[0] - first[0])
        self._real, self._counts = slots < last[:, None], last - first
        self._around = place[graph.indices.take(slots, mode="clip")]
        self._itself = (self._around == place[nodes, None]) & self._real
        self._rows = slice(place[nodes[0]], place[nodes[-1]] + 1)
        self.slots = slots[self._real]  # among the graph's entries
        layout = self._around[self._real], np.append(0, self._counts.cumsum())
        self._mix = sparse.csr_array(
            (np.empty(len(self.slots)), *layout), shape=(len(nodes), size)
        )

    def regress(self, W: Floats) -> Floats:
        """Return these rows of K, each from the block of W around its feature."""
        around, width = self._around, self._around.shape[1]
        blocks = W.take(around[:, :, None] * len(W) + around[:, None])
        blocks = np.multiply(blocks, self._real[:, :, None], dtype=np.float64)
        blocks.reshape(len(around), -1)[:, :: width + 1] = W.diagonal()[around]
        return np.linalg.solve(blocks, self._itself[:, :, None])[:, :, 0][self._real]

    def replace(self, W: Floats, entries: Floats, relaxation: float) -> None:
        """Take `relaxation` times its residual from each feature, and add noise."""
        own, itself = self._rows, self._itself[self._real]
        scales = (relaxation / entries[itself]).repeat(self._counts)
        self._mix.data = (itself - entries * scales).astype(W.dtype)
        rows = self._mix @ W
        columns = np.ascontiguousarray(rows.T)
        within = self._mix @ columns
        # Overshooting would amplify the asymmetry that rounding leaves.
        within = (within + within.T) / 2
        within.flat[:: len(within) + 1] = W.diagonal()[own]
        W[own], W[:, own], W[own, own] = rows, columns, within


class _Completion:
    """W for the features that have edges, in the order of their batches."""

    def __init__(self, correlation: Floats, graph: sparse.csr_array) -> None:
        groups = _batches(graph)
        self._order = np.concatenate(groups)
        self._place = np.zeros(len(correlation), dtype=np.intp)
        self._place[self._order] = np.arange(len(self._order))
        self._batches = [
            _Batch(graph, nodes, self._place, len(self._order)) for nodes in groups
        ]
        self._W = reordered(correlation, self._order)
        self._graph, self._rows = graph, rows_of(graph)
        self._entries = np.ones(graph.nnz)  # of K, as each row last gave them

    def _raise_diagonal(self, added: Floats) -> None:
        self._W.flat[:: len(self._W) + 1] = 1 + added[self._order]

    def regress(self, ridge: Floats) -> Floats:
        """Return the rows of K that ridge regressions on the neighbours give."""
        self._raise_diagonal(ridge)
        for batch in self._batches:
            self._entries[batch.slots] = batch.regress(self._W)
        return self._entries

    def shrink(self, shares: Floats, loadings: Floats, added: Floats) -> None:
        """Swap a share of each feature's variance for that of a one-factor model."""
        if shares.any():
            kept = np.sqrt(1 - shares)[self._order]
            scaled = (np.sqrt(shares) * loadings)[self._order]
            for strip in strips(len(scaled)):
                self._W[strip] *= kept[strip, None] * kept
                self._W[strip] += scaled[strip, None] * scaled
        self._raise_diagonal(added)

    def miss(self, covariance: Floats) -> float:
        """Return how far a covariance is from W, on the entries that W keeps."""
        linked = np.diff(self._graph.indptr)[self._rows] > 1
        i, j = self._rows[linked], self._graph.indices[linked]
        wanted = self._W[self._place[i], self._place[j]]
        return float(np.abs(covariance[i, j] - wanted).max())

    def _move_near_copies(self) -> bool:
        """Take a step for the near copies, if there are any to move."""
        residuals = 1 / self._entries[self._rows == self._graph.indices]
        tight = tight_features(self._graph, residuals)
        fixed = self._graph[tight][:, tight].toarray() != 0
        if not fixed.all():
            self._W = self._W.astype(np.float64, copy=False)
            newton_step(self._W, self._place[tight], fixed)
        return not fixed.all()

    def sweeps(self, goal: float) -> Iterator[tuple[Floats, float]]:
        """Yield the entries of K, and how far its rows and columns disagree."""
        rows, columns = self._rows, self._graph.indices
        mirror, entries = np.argsort(columns, kind="stable"), self._entries
        relaxation, before = _FIRST_RELAXATION, np.inf
        if len(self._W) > STRIP and goal > _SINGLE_FLOOR * entries.max():
            self._W = self._W.astype(np.float32)
        for index in count():
            for batch in self._batches:
                entries[batch.slots] = own = batch.regress(self._W)
                batch.replace(self._W, own, relaxation)
            scales, mirrored = entries[rows == columns] ** -0.5, entries[mirror]
            gap = np.max(np.abs(entries - mirrored) * scales[rows] * scales[columns])
            yield (entries + mirrored) / 2, float(gap)
            if gap < _SINGLE_FLOOR * entries.max():
                self._W = self._W.astype(np.float64, copy=False)
            due = index >= _USUAL_SWEEPS and index % _SWEEPS_A_STEP == 0
            if due and self._move_near_copies():
                relaxation = _FIRST_RELAXATION
            # The first sweep after a change says little of the rate.
            elif index % 2 == 0:
                relaxation = _best_relaxation(relaxation, gap / before)
            before = max(gap, np.finfo(float).tiny)


def _best_relaxation(relaxation: float, rate: float) -> float:
    """Return the factor that Young's theory gives, from the `rate` seen with one."""
    if rate <= relaxation - 1:
        return relaxation
    rate = min(rate, 1.0)
    plain_rate = min((rate + relaxation - 1) ** 2 / (rate * relaxation**2), 1)
    return min(2 / (1 + (1 - plain_rate) ** 0.5), _MOST_RELAXATION)


class Refitter:
    """The correlation S of `n_samples` rows, to be fitted on any graph."""

    def __init__(self, correlation: Floats, n_samples: float) -> None:
        self._S, self._n_samples = correlation, n_samples

    @cached_property
    def _loadings(self) -> Floats:
        return common_factor(self._S, self._n_samples)

    def fit(
        self,
        graph: sparse.csr_array,
        tol: float,
        max_sweeps: int,
        *,
        rough: bool = False,
    ) -> Refit:
        """Fit the entries that `graph` stores, until K⁻¹ is within `tol` of W.

        A `rough` fit trusts the sweeps' own measure, and so needs no inverse.
        """

        def on_graph(entries: Floats) -> sparse.csr_array:
            return sparse.csr_array((entries, graph.indices, graph.indptr), graph.shape)

        if graph.nnz == len(self._S):
            return Refit(Definite(on_graph(np.ones(graph.nnz))), 0.0, True)
        completion = _Completion(self._S, graph)
        shares, added = choose_shrinkage(
            graph, completion.regress, self._loadings, self._n_samples
        )
        completion.shrink(shares, self._loadings, added)
        share = float(shares.max())
        goal = tol / _MARGIN
        for entries, gap in islice(completion.sweeps(goal), max_sweeps):
            # An inverse costs several sweeps, so it waits until it is likely to pass.
            if gap > goal:
                continue
            try:
                model = Definite(on_graph(entries))
            except LinAlgError:
                goal = gap / _MARGIN
                continue
            if rough or (miss := completion.miss(model.covariance)) <= tol:
                return Refit(model, share, True)
            goal = gap * tol / miss / 2
        return Refit(make_definite(on_graph(entries), self._S), share, False)
