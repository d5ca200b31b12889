"""Cross-validation of the penalty, from the moments of each side of a split."""

from itertools import islice
from math import log, pi

import numpy as np
from scipy import sparse
from scipy.linalg import eigvalsh

from skscore._core.data.arrays import Array, Floats, squared_lengths, to_numpy
from skscore._core.data.blocks import map_blocks
from skscore._core.gaussian.inverse import make_definite
from skscore._core.gaussian.pruning import prune
from skscore._core.gaussian.refit import Refitter
from skscore._core.gaussian.selection import (
    Correlation,
    Solution,
    gaussian_loss,
    product_with,
)
from skscore._core.gaussian.square import Indices, rows_of
from skscore._core.linear.moments import Moments, reciprocal

# Conditions that hold to this share of the penalty leave few edges in doubt.
_FOLD_TOL = 0.003
# A feature's held-out variance counts for at most so many times that in training.
# One wild value, such as a stock split, would otherwise vote every edge away.
_MOST_SURPRISE = 2
# A relation is broken if it leaves so many times the variance that it did in training.
_BROKEN = 10
# Distances are from a point so many deviations beside the mean, and count as the same
# when they agree to this share, which is rounding.
_ASIDE, _SAME = 1e-4, 1e-14
# A row that makes up more than this share of the data is no copy but a common value.
_COMMON = 0.05
# Chance makes the mean squared correlation 1 / n; this is plainly more.
_BEYOND_CHANCE = 2
# A penalty is as good as the best if it lacks only this share of the gain.
_NO_GAIN = 0.005
# Scores are noisy, so a path goes on past its peak for so many penalties, and until the
# features have so many times the neighbours, and so many more, or half of all pairs.
_PATIENCE, _GROWTH, _MORE_NEIGHBOURS = 2, 1.5, 2


def deal_rows(X: Array, moments: Moments, weight: Floats | None, n: int) -> Indices:
    """Deal the rows to `n` folds in turn, from the nearest to the mean outwards.

    Unlike a shuffle, this gives the same folds for any order of the rows. Copies of
    a row stay together, or the held-out one would be known already.
    """
    # Measured from just beside the mean, only equal rows are equally far.
    beside = _ASIDE * np.sin(np.arange(1, X.shape[1] + 1) ** 2)

    def lengths(block: Array) -> Floats:
        standardised = to_numpy(block) - moments.mean
        standardised *= reciprocal(moments.std)
        standardised += beside
        return squared_lengths(standardised)

    keys = to_numpy(map_blocks(lengths, X))
    counted = np.arange(len(keys)) if weight is None else np.flatnonzero(weight)
    order = counted[np.argsort(keys[counted])]
    is_new = np.diff(keys[order], prepend=-1) > _SAME * keys[order]
    copies = np.diff(np.flatnonzero(is_new), append=len(order))
    is_new |= (copies > _COMMON * len(order)).repeat(copies)
    folds = np.zeros(len(keys), dtype=np.intp)
    folds[order] = (is_new.cumsum() - 1) % n
    return folds


def shows_dependence(correlation: Floats, n_samples: float) -> bool:
    """Say whether the correlations are larger on the whole than chance makes them."""
    size = len(correlation)
    squares = float(np.vdot(correlation, correlation)) - size
    return squares * (n_samples - 1) > _BEYOND_CHANCE * size * (size - 1)


def is_past_peak(
    scores: Floats, degrees: list[float], size: int, *, dependent: bool
) -> bool:
    """Say whether graphs have grown much denser, and for nothing."""
    gain = scores.max() - scores[0]
    if dependent and gain == 0:
        return False
    peak = int(np.argmax(scores >= scores.max() - _NO_GAIN * gain))
    grown = degrees[-1] > min(_GROWTH * degrees[peak] + _MORE_NEIGHBOURS, size / 2)
    # Where S is first raised the graph thins out, and the score must climb again.
    rising = np.any(np.diff(scores[-2:]) > _NO_GAIN * gain)
    return grown and not rising and len(scores) > peak + _PATIENCE


class Fold:
    """One split, which follows a path of falling penalties."""

    def __init__(self, train: Moments, test: Moments, *, refit: bool) -> None:
        varies = train.std > 0
        gap, std = test.mean - train.mean, train.std[varies]
        second = (test.covariance + np.outer(gap, gap))[np.ix_(varies, varies)]
        self._held_out = second / np.outer(std, std)
        self._log_constant = -float(np.log(std).sum()) - len(std) * log(2 * pi) / 2
        self._correlation = Correlation(train, refit=refit)
        self._refitter = (
            Refitter(self._correlation.exact, train.n_samples) if refit else None
        )
        # A refit need not be much finer than the sampling error of a correlation.
        self._error, self._n_samples = 2 * train.n_samples**-0.5, train.n_samples
        self._solution: Solution | None = None
        self.degree = 0.0  # the mean number of neighbours, at the last penalty

    def advance(self, alpha: float, max_iter: int) -> float:
        """Go on to the next penalty, and return the held-out score there."""
        solver = self._correlation.solve(alpha, _FOLD_TOL * alpha, self._solution)
        for progress in islice(solver, max_iter):
            if progress.converged:
                break
        self._solution = progress.point
        graph = self._solution.precision
        self.degree = graph.nnz / max(graph.shape[0], 1) - 1
        if self._refitter is None:
            model = make_definite(graph, self._correlation.matrix)
            return self._score(model.precision)
        graph = prune(graph, self._correlation.exact, self._n_samples, alpha)
        model = self._refitter.fit(graph, self._error, max_iter, rough=True).model
        return self._log_likelihood(model.precision, model.log_det)

    def _score(self, K: sparse.csr_array) -> float:
        ones, products = np.ones(K.shape[0]), product_with(K, self._held_out)
        baseline = gaussian_loss(ones, self._held_out.diagonal(), ones)
        loss = gaussian_loss(K.data, products[rows_of(K), K.indices], K.diagonal())
        return baseline - loss

    def _log_likelihood(self, K: sparse.csr_array, log_det: float) -> float:
        rows, columns = rows_of(K), K.indices
        tamed = np.maximum(self._held_out.diagonal() / _MOST_SURPRISE, 1) ** -0.5
        second = self._held_out[rows, columns] * tamed[rows] * tamed[columns]
        distance = float(K.data @ second) - self._excused(K, tamed)
        return self._log_constant + (log_det - distance) / 2

    def _excused(self, K: sparse.csr_array, tamed: Floats) -> float:
        """Return the part of the squared distance that comes from broken relations.

        Two rare flags can be equal in training by chance. Where they differ, the model
        is charged as if it had known the variance, and one row cannot outvote the rest.
        """
        diagonal = K.diagonal()
        if not len(tight := np.flatnonzero(diagonal > _BROKEN)):
            return 0.0
        filters = K[tight].toarray()
        scaled = filters * tamed
        products = scaled @ self._held_out
        broken = np.vecdot(products, scaled) > _BROKEN * diagonal[tight]
        if not broken.any():
            return 0.0
        expected = filters[np.ix_(broken, tight[broken])]
        ratios = eigvalsh(products[broken] @ scaled[broken].T, expected)
        excess = np.maximum(ratios, _MOST_SURPRISE)
        return float(np.sum(excess - _MOST_SURPRISE - np.log(excess / _MOST_SURPRISE)))

    def empty_log_likelihood(self) -> float:
        """Return the held-out likelihood of independent features."""
        identity = sparse.eye_array(len(self._held_out), format="csr")
        return self._log_likelihood(identity, 0.0)


def beats_empty(score: float, folds: list[Fold], moments: Moments) -> bool:
    """Say whether a held-out likelihood is above the empty graph's, beyond chance.

    Among m independent pairs, the best gains about log m nats over all the rows.
    """
    gain = score - np.mean([fold.empty_log_likelihood() for fold in folds])
    return bool(gain * moments.n_samples > log(1 + moments.n_varying**2 / 2))
