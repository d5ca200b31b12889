"""What every model promises of its density."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import trapezoid

from skscore import OvercompleteICA, ScoreMatchingGaussian, ScoreMatchingICA
from skscore.metrics import score_matching_loss
from tests.cases import COMPLETE, ICAS, LINEAR, MODELS, SPARSE, differences, each

VARIANTS = [
    *MODELS,
    *SPARSE,
    ScoreMatchingICA(3, random_state=0),
    ScoreMatchingICA(density="logistic", whiten=False, random_state=0),
    ScoreMatchingICA(density="logcosh", random_state=0),
    ScoreMatchingICA(density="student_t", random_state=0),
    OvercompleteICA(density="student_t", random_state=0),
    OvercompleteICA(density="adaptive", random_state=0),
    OvercompleteICA(3, random_state=0),
    OvercompleteICA(7, whiten=False, random_state=0),
]


@each(VARIANTS)
def test_gradient_and_loss_match_finite_differences(model, X):
    model.fit(X)
    rows = X[:50]
    psi = differences(model.score_samples, rows)
    assert_allclose(model.grad_log_density(rows), psi, atol=1e-6)
    hessians = differences(
        lambda x: differences(model.score_samples, x, 1e-4), rows, 1e-4
    )
    terms = np.trace(hessians, axis1=1, axis2=2) + np.sum(psi**2, axis=1) / 2
    assert_allclose(score_matching_loss(model, rows), terms.mean(), rtol=1e-4)


@each(VARIANTS)
def test_score_is_the_gain_in_j_on_standardised_features(model, X, rng):
    model.fit(X)
    rows, std, weight = X[:50], X.std(axis=0), rng.uniform(size=50)
    bends = np.diagonal(differences(model.grad_log_density, rows), axis1=1, axis2=2)
    fitted = (bends + model.grad_log_density(rows) ** 2 / 2) @ std**2
    normal = np.sum(((rows - X.mean(axis=0)) / std) ** 2 / 2 - 1, axis=1)
    expected = np.average(normal - fitted, weights=weight)
    assert_allclose(model.score(rows, sample_weight=weight), expected, rtol=1e-6)


@each(
    [
        ScoreMatchingGaussian(),
        *SPARSE,
        *COMPLETE,
        ScoreMatchingICA(1, density="logcosh"),
    ]
)
def test_density_integrates_to_one(model, rng):
    sources = np.c_[rng.laplace(size=3000), rng.gamma(4, size=3000) - 4]
    model.fit(sources @ [[1.0, 0.5], [-0.3, 0.7]])
    axis = np.linspace(-25, 25, 501)
    grid = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    density = np.exp(model.score_samples(grid)).reshape(501, 501)
    assert_allclose(trapezoid(trapezoid(density, axis), axis), 1, atol=1e-3)


@each(MODELS)
def test_theorem_1(model, rng):
    """J is the squared distance from the data's score, less a constant."""
    mixing = np.array([[1.0, 0.4], [-0.5, 1.2]])
    sources = rng.logistic(size=(400_000, 2))
    X = sources @ mixing.T
    true_score = -np.tanh(sources / 2) @ np.linalg.inv(mixing)
    model.fit(X[:300] * 0.7)  # a poor fit, so that the distance is well above noise
    distance = np.sum((model.grad_log_density(X) - true_score) ** 2, axis=1).mean() / 2
    constant = np.sum(true_score**2, axis=1).mean() / 2
    assert distance > 0.03
    assert_allclose(score_matching_loss(model, X) + constant, distance, atol=0.005)


@each(ICAS)
def test_public_attributes_define_the_density(model, X):
    sources = model.fit_transform(X)
    assert_allclose(sources, (X - model.mean_) @ model.components_.T, atol=1e-10)
    assert_allclose(sources.var(axis=0), 1)
    weights = getattr(model, "weights_", np.ones(5))
    log_q = model.density_.log_density(model.scales_ * sources) @ weights
    assert np.ptp(model.score_samples(X) - log_q) < 1e-9


@each(ICAS)
def test_order_and_sign(model, X):
    mixing = model.fit(X).mixing_
    assert np.all(np.diff(np.sum(mixing**2, axis=0)) <= 0)
    assert np.all(mixing.max(axis=0) >= -mixing.min(axis=0))


@each([*LINEAR, *SPARSE])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_round_trip_keeps_values_and_type(model, X, dtype):
    X = X.astype(dtype)
    restored = model.fit(X).inverse_transform(model.transform(X))
    assert restored.dtype == dtype
    assert_allclose(restored, X, atol=200 * np.finfo(dtype).resolution)
