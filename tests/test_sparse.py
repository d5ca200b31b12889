"""The Gaussian with a penalty, and with that penalty cross-validated."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.stats import multivariate_normal
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, cross_val_score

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

    def loss(halves):
        K, penalty = matrix(halves), np.tile(2 * alpha * off, 2)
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


@pytest.fixture
def walk(rng):
    """A chain of 30 features, in unlike units."""
    X = rng.normal(size=(400, 30))
    for column in range(1, 30):
        X[:, column] += 0.6 * X[:, column - 1]
    return X * rng.lognormal(size=30) + 3


@pytest.mark.parametrize("alpha", [0.002, 0.05, 0.3])
@pytest.mark.parametrize("n_samples", [400, 10])
def test_matches_a_general_solver(walk, alpha, n_samples):
    X = walk[:n_samples, :14]
    model = ScoreMatchingGaussian(alpha, tol=1e-9).fit(X)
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


@pytest.mark.parametrize("seed", range(60))
def test_ill_conditioned_data_gives_a_definite_precision(seed):
    rng = np.random.default_rng(seed)
    n_samples, size, rank = rng.integers([2, 2, 1], [60, 30, 6])
    X = rng.normal(size=(n_samples, rank)) @ rng.normal(size=(rank, size))
    X += 10 ** rng.uniform(-9, 0) * rng.normal(size=X.shape)
    model = ScoreMatchingGaussian(10 ** rng.uniform(-6, 0.5)).fit(X)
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


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_cross_validation_is_a_grid_search(walk, n_jobs):
    model = ScoreMatchingGaussianCV(8, cv=3, n_jobs=n_jobs).fit(walk)
    alphas = model.cv_results_["alphas"]
    search = GridSearchCV(ScoreMatchingGaussian(), {"alpha": alphas}, cv=3).fit(walk)
    for key in ["mean_test_score", "split2_test_score"]:
        assert_allclose(model.cv_results_[key], search.cv_results_[key], atol=1e-2)
    assert model.alpha_ == search.best_params_["alpha"]
    assert_allclose(model.precision_, search.best_estimator_.precision_)
    edges = [
        np.count_nonzero(ScoreMatchingGaussian(a).fit(walk).precision_) - 30
        for a in alphas[0] * np.array([1, 0.999])
    ]
    assert edges == [0, 2]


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
