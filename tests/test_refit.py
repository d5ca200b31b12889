"""The values on a chosen graph, and the sparse inverse that gives the covariance."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.linalg import LinAlgError
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning

from skscore import ScoreMatchingGaussian
from skscore._core.gaussian.inverse import Definite


def known(graph, **options):
    """Return a model that has exactly these edges, and takes a covariance."""
    alpha = np.where(graph, 0, np.inf)
    return ScoreMatchingGaussian(alpha, covariance="precomputed", **options)


def random_precision(size, degree, rng):
    K = np.triu(
        rng.normal(size=(size, size)) * (rng.random((size, size)) < degree / size), 1
    )
    K += K.T
    return K + (0.1 - np.linalg.eigvalsh(K)[0]) * np.eye(size)


def test_a_tree_has_its_closed_form(walk):
    S = np.cov(walk.T)
    expected = -np.diag(np.r_[0, 1 / np.diag(S)[1:-1], 0])
    for i in range(29):
        expected[i : i + 2, i : i + 2] += np.linalg.inv(S[i : i + 2, i : i + 2])
    model = known(expected != 0, tol=1e-11).fit(S)
    assert_allclose(model.precision_, expected, rtol=1e-8)


@pytest.mark.parametrize(
    ("size", "tol", "error"), [(30, None, 1e-7), (600, None, 1e-3), (600, 1e-10, 1e-10)]
)
def test_the_covariance_matches_on_the_graph(size, tol, error, rng):
    root = np.linalg.cholesky(np.linalg.inv(random_precision(size, 3, rng)))
    X = rng.normal(size=(3000, size)) @ root.T
    X /= X.std(axis=0)
    model = ScoreMatchingGaussian(0.1, tol=tol).fit(X)
    graph = model.precision_ != 0
    assert model.shrinkage_ == model.precision_shift_ == 0
    # The penalty's graph stands, but for edges of features that are nearly determined.
    chosen = ScoreMatchingGaussian(0.1, refit=False).fit(X).precision_ != 0
    left = 1 / np.linalg.inv(root @ root.T).diagonal() / np.square(root).sum(axis=1)
    loose = np.outer(left, left) > 0.2**2
    assert_array_equal(graph[loose], chosen[loose])
    assert not np.any(graph & ~chosen)
    # Each variance is raised by 1e-9, so that no regression is singular.
    assert_allclose(
        model.covariance_[graph], np.corrcoef(X.T)[graph], atol=error + 2e-9
    )
    assert_allclose(model.covariance_ @ model.precision_, np.eye(size), atol=1e-10)


@pytest.mark.parametrize("seed", range(8))
def test_any_true_graph_returns_its_precision(seed):
    rng = np.random.default_rng(seed)
    K = random_precision(rng.integers(2, 50), rng.uniform(0.5, 20), rng)
    S = np.linalg.inv(K)
    # What lies off the graph must not matter.
    S += (K == 0) * np.linalg.eigvalsh(S)[0] / len(S)
    assert_allclose(known(K != 0).fit(S).precision_, K, atol=1e-4)


def test_a_strong_factor_keeps_its_variance_among_many_features(rng):
    X = rng.normal(size=(4000, 300)) + 5 * rng.normal(size=(4000, 1))
    model = known(random_precision(300, 6, rng) != 0).fit(S := np.corrcoef(X.T))
    exact = known(model.precision_ != 0, tol=1e-8).fit(S)
    assert_allclose(model.covariance_, exact.covariance_, atol=2e-3)


def test_few_rows_are_shrunk_and_predict_better(rng):
    X = rng.normal(size=(2040, 30)) + rng.normal(size=(2040, 1))
    train, test = X[:40] - X[:40].mean(axis=0), X[40:] - X[:40].mean(axis=0)
    model = ScoreMatchingGaussian(0.1).fit(train)
    unshrunk = known(model.precision_ != 0).fit(np.cov(train.T, bias=True))
    assert 0 < model.shrinkage_ < 1
    assert model.score_samples(test).mean() > unshrunk.score_samples(test).mean() + 1
    assert_allclose(np.diag(model.covariance_), train.var(axis=0), rtol=1e-6)
    assert_allclose(model.covariance_.mean(), train.mean(axis=1).var(), rtol=0.1)


def test_weights_that_are_shares_do_not_count_as_one_row(walk):
    plain = ScoreMatchingGaussian(0.2).fit(walk[:50])
    shares = ScoreMatchingGaussian(0.2).fit(walk[:50], sample_weight=np.full(50, 0.02))
    assert plain.shrinkage_ > 0
    assert_allclose(shares.precision_, plain.precision_)


def test_shrinkage_ignores_the_order_and_signs_of_features(walk, rng):
    order, signs = rng.permutation(30), rng.choice([-1, 1], 30)
    expected = ScoreMatchingGaussian(0.3).fit(walk[:40]).precision_
    found = ScoreMatchingGaussian(0.3).fit(walk[:40, order] * signs).precision_
    assert_allclose(found * np.outer(signs, signs), expected[order][:, order], 1e-4)


@pytest.mark.parametrize("alpha", [0.01, 0.1, 0.4])
def test_copies_and_sums_of_features_converge(alpha):
    X = np.tile(load_breast_cancer().data, (20, 1))
    X = np.c_[X, X[:, 1], X[:, 4] + X[:, 5]]
    model = ScoreMatchingGaussian(alpha).fit(X)
    assert model.precision_shift_ == 0
    assert_allclose(np.diag(model.covariance_), X.var(axis=0), rtol=1.1e-3)


def test_too_few_sweeps_warn_and_leave_a_valid_model(rng):
    X = rng.normal(size=(5000, 60)) + 10 * rng.normal(size=(5000, 1))
    model = known(random_precision(60, 4, rng) != 0, max_iter=5)
    with pytest.warns(ConvergenceWarning, match="refit"):
        model.fit(np.cov(X.T))
    assert not model.converged_
    assert np.linalg.eigvalsh(model.precision_)[0] > 0


@pytest.mark.parametrize("degree", [0, 1, 3, 8])
def test_elimination_matches_a_dense_inverse(degree, rng):
    K = random_precision(900, degree, rng)
    model = Definite(sparse.csr_array(K))
    assert_allclose(model.log_det, np.linalg.slogdet(K)[1])
    assert_allclose(model.covariance, np.linalg.inv(K), atol=1e-10)
    assert_array_equal(model.covariance, model.covariance.T)
    with pytest.raises(LinAlgError):
        Definite(sparse.csr_array(K - 0.11 * np.eye(900)))


@pytest.mark.parametrize("noise", [0.02, 0.05, 0.1])
def test_near_copies_with_other_neighbours_converge(noise, rng):
    X = rng.normal(size=(3000, 25))
    X[:, 1:] += 0.5 * X[:, :-1]
    X = np.c_[X, X[:, ::4] + noise * rng.normal(size=(3000, 7))]
    model = ScoreMatchingGaussian(0.15, max_iter=200).fit(X)
    edges = np.triu(model.precision_, 1) != 0
    assert_allclose(model.covariance_[edges], np.cov(X.T)[edges], atol=0.03)


def test_faint_weights_count_for_little(walk):
    weight = np.r_[np.ones(40), np.full(360, 1e-9)]
    expected = ScoreMatchingGaussian(0.3).fit(walk[:40]).shrinkage_
    found = ScoreMatchingGaussian(0.3).fit(walk, sample_weight=weight).shrinkage_
    assert_allclose(found, expected, rtol=1e-4)
