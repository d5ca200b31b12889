"""Graphs of features that nearly determine each other."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from skscore import ScoreMatchingGaussian, ScoreMatchingGaussianCV

CHAIN = np.eye(20, k=1, dtype=bool)


def chain(correlation, n_samples, rng):
    lags = np.abs(np.subtract.outer(np.arange(20), np.arange(20)))
    return rng.normal(size=(n_samples, 20)) @ np.linalg.cholesky(correlation**lags).T


def edges(model, X):
    return np.triu(model.fit(X).precision_, 1) != 0


@pytest.mark.parametrize("correlation", [0.9, 0.99, 0.999])
def test_a_strong_chain_is_found(correlation, rng):
    found = edges(ScoreMatchingGaussianCV(), chain(correlation, 500, rng))
    assert found[CHAIN].all()
    assert found[~CHAIN].sum() <= 4  # an F1 over 0.9


def test_a_total_draws_no_edges_beyond_its_parts(rng):
    X = chain(0.5, 1000, rng)
    total = X[:, ::2].sum(axis=1) + 0.15 * rng.normal(size=1000)
    found = edges(ScoreMatchingGaussianCV(), np.c_[X, total])
    expected = np.pad(CHAIN, (0, 1))
    expected[::2, ::2] = True
    assert found[~expected].sum() <= 6  # of 129


@pytest.mark.parametrize("alpha", [0.03, 0.1, 0.3])
def test_moderate_correlations_keep_the_graph_of_the_penalty(alpha, rng):
    X = chain(0.7, 500, rng)
    refitted, plain = (ScoreMatchingGaussian(alpha, refit=on) for on in (True, False))
    assert_array_equal(edges(refitted, X), edges(plain, X))


def test_features_with_copies_stay_linked(rng):
    X = chain(0.5, 1000, rng).repeat(2, axis=1) + 0.05 * rng.normal(size=(1000, 40))
    found = edges(ScoreMatchingGaussian(0.15), X).reshape(20, 2, 20, 2)
    assert found.any(axis=(1, 3))[CHAIN].all()


def test_the_weak_edges_of_a_clique_stay(rng):
    X = rng.normal(size=(1000, 10)) + 3 * rng.normal(size=(1000, 1))
    assert edges(ScoreMatchingGaussian(0.2), X).sum() == 45


def test_exact_copies_give_one_graph_in_any_order(rng):
    X, order = chain(0.9, 500, rng)[:, np.r_[:20, 3, 4, 11]], rng.permutation(23)
    graph, turned = (
        ScoreMatchingGaussian(0.2).fit(rows).precision_ != 0
        for rows in (X, X[:, order])
    )
    assert_array_equal(graph[order][:, order], turned)


def test_a_forced_edge_stays(rng):
    alpha = np.full((20, 20), 0.2)
    alpha[2, 15] = alpha[15, 2] = 0
    assert edges(ScoreMatchingGaussian(alpha), chain(0.99, 500, rng))[2, 15]
