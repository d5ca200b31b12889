"""The training data's subspace: its rank, and new rows that leave it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skscore import ScoreMatchingGaussian, Whitener
from tests.cases import MODELS, SPARSE, differences, each


def bound(X):
    """Add a sum and two constants."""
    return np.c_[X, X[:, 0] + X[:, 1], np.zeros(len(X)), np.full(len(X), 0.1)]


@each(MODELS)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("column", [5, 6, 7])
def test_a_broken_relation_ranks_below_every_training_row(model, X, dtype, column):
    X[0] *= 50
    X = bound(X).astype(dtype)
    lowest = model.fit(X).score_samples(X).min()
    rows = np.tile(X.mean(axis=0), (5, 1))
    rows[:, column] += [0.01, 1, 1e3, 1e6, 1e12]
    scores = model.score_samples(rows)
    assert np.isfinite(scores).all()
    assert np.all(np.diff([lowest, *scores]) < 0)


@each(SPARSE)
def test_a_sparse_gaussian_knows_its_constants(model, X):
    X = np.c_[X, np.ones(len(X))]
    assert model.fit(X).score_samples([[0] * 6])[0] < model.score_samples(X).min()


@each(MODELS)
def test_the_gradient_follows_the_fall_and_score_ignores_it(model, X, rng):
    X = bound(X)
    rows = X[:5] + rng.normal(size=(5, 8))
    slopes = differences(model.fit(X).score_samples, rows, 1e-4)
    assert_allclose(model.grad_log_density(rows), slopes, rtol=1e-5, atol=0.01)
    assert model.score(X + np.eye(8)[7]) == pytest.approx(model.score(X))


@pytest.mark.parametrize("fitted", ["float32", "float64"])
@pytest.mark.parametrize("given", ["float32", "float64"])
@pytest.mark.parametrize(("offset", "size"), [(0, 1), (1000, 1), (0, 1e4)])
def test_rounding_is_no_departure(X, fitted, given, offset, size):
    model = ScoreMatchingGaussian().fit(bound(X + offset).astype(fitted))
    rows = bound(size * X + offset).astype(given)
    fall = model.score_samples(rows) + model.mahalanobis(rows) / 2
    assert np.ptp(fall) < 0.01 * size**2


@pytest.mark.parametrize("common", [0, 1000])
@pytest.mark.parametrize("own", [0, 1000])
def test_float32_leaves_no_ghost_once_rescaled(X, rng, common, own):
    X = (X + common + own * rng.normal(size=5)).astype("float32")
    X = (X - X.mean(axis=1, keepdims=True)).astype(float) * 1e-6
    assert Whitener().fit(X).n_components_ == 4
    assert Whitener().fit(X - X.mean(axis=0)).n_components_ == 4  # as after a filter


@pytest.mark.parametrize("size", [1e-3, 1e-4, 1e-5])
def test_a_small_real_direction_of_float64_stays(rng, mixing, size):
    X = rng.laplace(size=(2000, 5)) * [1, 1, 1, 1, size] @ mixing.T
    assert Whitener().fit(X).n_components_ == 5
    start = rng.integers(1.6e9, 1.7e9, 2000)
    times = np.c_[start, start + rng.integers(size * 3e7, size=2000)]
    assert Whitener().fit(times).n_components_ == 2


@pytest.mark.parametrize("unit", [100, 0.01, -1, 1e6])
def test_a_near_copy_stays_in_any_unit(X, unit):
    X[:, 1] = unit * (X[:, 0] + 1e-4 * X[:, 1])
    assert Whitener().fit(X).n_components_ == 5


def test_a_scaler_brings_no_ghost_back(rng):
    X = (rng.laplace(size=(2000, 20)) * rng.uniform(1, 3, 20) + 300).astype("float32")
    X = (X - X.mean(axis=1, keepdims=True)).astype(float)
    assert Whitener().fit(X / X.std(axis=0)).n_components_ == 19


def test_constants_in_tiny_units_and_in_float32(X):
    X = np.c_[X * [1e-5, 1e-5, 1e-13, 1e-13, 1e-13], np.tile([0, 9.81], (len(X), 1))]
    model = ScoreMatchingGaussian().fit(X.astype("float32"))
    scores = model.score_samples(X)
    assert_allclose(scores, model.score_samples(X.astype("float32")), atol=0.01)
    assert model.score_samples(X + 1e-12 * np.eye(7)[5]).max() < scores.min()
