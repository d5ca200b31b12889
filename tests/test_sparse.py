"""The Gaussian with a penalty: the choice of its graph, and what users pass."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import minimize
from scipy.stats import multivariate_normal
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import cross_val_score

from skscore import ScoreMatchingGaussian, ScoreMatchingGaussianCV
from tests.cases import SPARSE, each


def reference(S, alpha):
    """Minimise the loss by L-BFGS-B, with each entry split into its two signs."""
    size, upper = len(S), np.triu_indices(len(S))
    off = upper[0] != upper[1]

    def matrix(halves):
        K = np.zeros((size, size))
        K[upper] = np.subtract(*np.split(halves, 2))
        return K + np.triu(K, 1).T

    penalty = np.tile(2 * np.broadcast_to(alpha, S.shape)[upper] * off, 2)

    def loss(halves):
        K = matrix(halves)
        slope = ((S @ K + K @ S) / 2 - np.eye(size))[upper] * (1 + off)
        value = np.trace(K @ S @ K) / 2 - np.trace(K) + penalty @ halves
        return value, np.r_[slope, -slope] + penalty

    start = np.zeros(2 * len(off))
    options = {"ftol": 0, "gtol": 1e-10, "maxiter": 20_000}
    return matrix(
        minimize(
            loss, start, jac=True, bounds=[(0, None)] * len(start), options=options
        ).x
    )


def standardised(model, X):
    return model.precision_ * np.outer(X.std(axis=0), X.std(axis=0))


@pytest.mark.parametrize("alpha", [0.002, 0.05, 0.3])
@pytest.mark.parametrize("n_samples", [400, 10])
def test_matches_a_general_solver(walk, alpha, n_samples):
    X = walk[:n_samples, :14]
    model = ScoreMatchingGaussian(alpha, refit=False).fit(X)
    if n_samples == 400:
        assert model.covariance_shift_ == model.precision_shift_ == 0
    expected = reference(np.corrcoef(X.T) + model.covariance_shift_ * np.eye(14), alpha)
    found = standardised(model, X) - model.precision_shift_ * np.eye(14)
    assert_allclose(found, expected, atol=1e-4)
    assert_array_equal(model.precision_ == 0, np.abs(expected) < 1e-7)


def test_the_density_is_that_of_the_sparse_precision(walk):
    model = ScoreMatchingGaussian(0.1).fit(walk)
    assert_allclose(model.covariance_ @ model.precision_, np.eye(30), atol=1e-10)
    truth = multivariate_normal(model.location_, model.covariance_)
    assert_allclose(model.score_samples(walk), truth.logpdf(walk))


@pytest.mark.parametrize("refit", [False, True])
@pytest.mark.parametrize("seed", range(60))
def test_ill_conditioned_data_gives_a_definite_precision(seed, refit):
    rng = np.random.default_rng(seed)
    n_samples, size, rank = rng.integers([2, 2, 1], [60, 30, 6])
    X = rng.normal(size=(n_samples, rank)) @ rng.normal(size=(rank, size))
    X += 10 ** rng.uniform(-9, 0) * rng.normal(size=X.shape)
    model = ScoreMatchingGaussian(10 ** rng.uniform(-6, 0.5), refit=refit).fit(X)
    assert_array_equal(model.precision_, model.precision_.T)
    assert np.linalg.eigvalsh(standardised(model, X))[0] > 0
    assert np.isfinite(model.score(X))


def test_nearly_collinear_features_converge_in_few_rounds():
    assert ScoreMatchingGaussian(0.01).fit(load_breast_cancer().data).n_iter_ < 30


def test_a_singular_correlation_is_raised_only_for_a_small_penalty(walk):
    assert ScoreMatchingGaussian(0.7).fit(walk[:20]).covariance_shift_ == 0
    assert ScoreMatchingGaussian(0.01).fit(walk[:20]).covariance_shift_ > 0


@each(SPARSE)
def test_units_and_constant_features_leave_the_graph(model, walk, rng):
    graph = model.fit(walk).precision_ != 0
    wider = np.c_[walk * 10 ** rng.uniform(-13, 13, 30), np.full(400, 0.1)]
    assert_array_equal(model.fit(wider).precision_ != 0, np.pad(graph, (0, 1)))
    assert_allclose(model.inverse_transform(model.transform(wider)), wider, rtol=1e-8)


def test_chunks_weights_and_warm_starts_agree(walk, rng):
    counts = rng.integers(1, 4, 400)
    whole = ScoreMatchingGaussian(0.1, warm_start=True).fit(
        np.repeat(walk, counts, axis=0)
    )
    stream = ScoreMatchingGaussian(0.1)
    for rows in np.split(np.arange(400), [1, 2, 10, 200]):
        stream.partial_fit(walk[rows], sample_weight=counts[rows])
    assert_allclose(standardised(stream, walk), standardised(whole, walk), atol=1e-4)
    assert whole.fit(walk, sample_weight=counts).n_iter_ == 1


def test_too_few_rounds_warn(walk):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        assert not ScoreMatchingGaussian(0.01, max_iter=2).fit(walk).converged_


@each(SPARSE)
def test_serves_discriminant_analysis(model):
    lda = LinearDiscriminantAnalysis(solver="lsqr", covariance_estimator=model)
    assert cross_val_score(lda, *load_wine(return_X_y=True), cv=3).mean() > 0.92


@pytest.mark.parametrize("name", ["sachs", "genes_bdgraph"])
def test_real_data_fits_along_the_whole_path(name, real_data):
    X = real_data(name)["X"]
    for alpha in np.logspace(0, -3, 10):
        model = ScoreMatchingGaussian(alpha).fit(np.log(X) if name == "sachs" else X)
        assert np.linalg.eigvalsh(model.precision_)[0] > 0


@pytest.mark.parametrize(
    "model", [ScoreMatchingGaussian(-1), ScoreMatchingGaussianCV([0.1, 0])]
)
def test_a_bad_penalty_is_named(model, X):
    with pytest.raises(ValueError, match="alpha"):
        model.fit(X)


def test_a_large_penalty_on_few_rows_leaves_the_variances(walk):
    model = ScoreMatchingGaussian(3, refit=False).fit(walk[:10])
    assert_allclose(model.covariance_, np.diag(walk[:10].var(axis=0)))


@pytest.mark.parametrize("refit", [False, True])
@pytest.mark.parametrize("n_samples", [25, 40, 45, 200])
def test_a_warm_start_changes_nothing(n_samples, refit, rng):
    X = rng.normal(size=(n_samples, 40)) + 2 * rng.normal(size=(n_samples, 1))
    warm = ScoreMatchingGaussian(refit=refit, warm_start=True)
    for alpha in [0.8, 0.5, 0.05, 0.2, 0, 0.6, 0.7]:
        cold = ScoreMatchingGaussian(alpha, refit=refit).fit(X)
        warm.set_params(alpha=alpha).fit(X)
        assert_array_equal(warm.precision_ != 0, cold.precision_ != 0)
        assert_allclose(warm.precision_, cold.precision_, atol=1e-4)


def test_a_matrix_of_penalties_matches_a_general_solver(walk, rng):
    X, half = walk[:, :10], rng.choice([0, 0.02, 0.1, 5], size=(10, 10))
    alpha = np.triu(half) + np.triu(half, 1).T
    model = ScoreMatchingGaussian(alpha, refit=False).fit(X)
    assert_allclose(
        standardised(model, X), reference(np.corrcoef(X.T), alpha), atol=1e-4
    )


@pytest.mark.parametrize("n_samples", [400, 15])
def test_a_matrix_forces_and_forbids_edges(walk, n_samples):
    X, alpha = np.c_[np.ones(n_samples), walk[:n_samples]], np.full((31, 31), 0.2)
    plain = ScoreMatchingGaussian(0.2).fit(X).precision_
    assert_array_equal(ScoreMatchingGaussian(alpha).fit(X).precision_, plain)
    (i, j), (k, m) = (np.argwhere(np.triu(kind, 1))[-1] for kind in (plain, plain == 0))
    alpha[[i, j], [j, i]], alpha[[k, m], [m, k]] = np.inf, 0
    precision = ScoreMatchingGaussian(alpha).fit(X).precision_
    assert precision[i, j] == 0 != precision[k, m]


@pytest.mark.parametrize(
    ("alpha", "cause"),
    [
        (np.ones((4, 4)), "5 x 5"),
        (np.ones(5), "5 x 5"),
        (np.tri(5), "symmetric"),
        (-np.ones((5, 5)), "negative"),
        (np.full((5, 5), np.nan), "NaN"),
        (pd.DataFrame(np.ones((5, 5)), columns=list("edcba")), "order"),
        (pd.DataFrame(np.ones((5, 5)), columns=list("Abcde")), "columns"),
        (sparse.eye_array(5), "dense"),
    ],
)
def test_a_bad_matrix_of_penalties_is_named(alpha, cause, X):
    with pytest.raises(ValueError, match=cause):
        ScoreMatchingGaussian(alpha).fit(pd.DataFrame(X, columns=list("abcde")))


@pytest.mark.parametrize("options", [{"alpha": 0}, {}, {"refit": False}])
def test_a_given_covariance_stands_for_centred_rows(walk, options):
    X = pd.DataFrame(np.c_[walk - walk.mean(axis=0), np.zeros(400)]).add_prefix("x")
    model = ScoreMatchingGaussian(0.25).set_params(**options)
    expected = model.fit(X).score_samples(X)
    model.set_params(covariance="precomputed").fit(X.cov(ddof=0))
    assert not model.location_.any()
    assert_allclose(model.score_samples(X), expected)


@pytest.mark.parametrize("decimals", [3, 7, 17])
def test_a_singular_correlation_may_be_given_rounded(walk, decimals):
    S = np.corrcoef(walk[:12].T).round(decimals)
    model = ScoreMatchingGaussian(0.05, covariance="precomputed").fit(S)
    edges = model.precision_ != 0
    assert_allclose(model.covariance_[edges], S[edges], atol=3e-3)


@pytest.mark.parametrize(
    ("covariance", "cause"),
    [
        (np.ones((5, 3)), "square"),
        (np.tri(3), "symmetric"),
        (-np.eye(3), "negative"),
        (1 - np.eye(3), "zero"),
        (np.zeros((3, 3)), "no variance"),
        (1.9 * np.eye(3) - 0.9, "semi-definite"),
        (np.full((3, 3), np.nan), "NaN"),
    ],
)
def test_a_bad_covariance_is_named(covariance, cause):
    with pytest.raises(ValueError, match=cause):
        ScoreMatchingGaussian(0.1, covariance="precomputed").fit(covariance)


def test_a_given_covariance_takes_no_rows(X):
    model = ScoreMatchingGaussian(0.1).fit(X).set_params(covariance="precomputed")
    with pytest.raises(ValueError, match="sample_weight"):
        model.fit(np.eye(5), sample_weight=np.ones(5))
    with pytest.raises(ValueError, match="partial_fit"):
        model.partial_fit(np.eye(5))
    with pytest.raises(ValueError, match="given covariance"):
        model.fit(np.eye(5)).set_params(covariance=None).partial_fit(X)


def test_partial_correlations_are_those_of_residuals(walk):
    X = walk[:, :6] - walk[:, :6].mean(axis=0)
    residuals = X[:, :2] - X[:, 2:] @ np.linalg.lstsq(X[:, 2:], X[:, :2])[0]
    found = ScoreMatchingGaussian().fit(np.c_[X, np.ones(400)]).partial_correlation_
    assert_allclose(found[:2, :2], np.corrcoef(residuals.T))
    assert_array_equal(found[6], np.eye(7)[6])
    model = ScoreMatchingGaussian(0.2)
    assert not hasattr(model, "partial_correlation_")
    assert_array_equal(model.fit(X).partial_correlation_ != 0, model.precision_ != 0)
