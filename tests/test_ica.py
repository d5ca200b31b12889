import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from sklearn.base import clone

from skscore import ScoreMatchingICA
from skscore.metrics import amari_distance
from tests.cases import COMPLETE, ICAS, assert_same_sources, each

RATE = np.pi / 12**0.5


def equation_10(W, X):
    tanh = np.tanh(RATE * X @ W.T)
    g, g1 = -2 * RATE * tanh, -2 * RATE**2 * (1 - tanh**2)
    return np.sum(W**2, axis=1) @ g1.mean(axis=0) + np.sum((g @ W) ** 2) / (2 * len(X))


def equation_7(W, X):
    log_cosh = np.log(np.cosh(RATE * X @ W.T)).sum(axis=1).mean()
    return 2 * log_cosh - np.linalg.slogdet(W).logabsdet


@pytest.mark.parametrize(
    ("objective", "loss"), [("score_matching", equation_10), ("likelihood", equation_7)]
)
def test_finds_the_minimum_that_scipy_finds(objective, loss, rng):
    mixing = np.eye(3) + 0.4 * rng.normal(size=(3, 3))
    X = rng.laplace(size=(1500, 3)) @ mixing.T
    X -= X.mean(axis=0)
    model = ScoreMatchingICA(
        density="logistic", objective=objective, whiten=False, tol=1e-10, random_state=0
    ).fit(X)
    ours = model.scales_[:, None] * model.components_
    start = np.linalg.inv(mixing).ravel()
    best = minimize(lambda w: loss(w.reshape(3, 3), X), start, tol=1e-9)
    assert_allclose(loss(ours, X), best.fun, rtol=1e-9)
    assert amari_distance(ours, np.linalg.inv(best.x.reshape(3, 3))) < 1e-5


@pytest.mark.parametrize("objective", ["score_matching", "likelihood"])
def test_squared_error_falls_as_one_over_t(objective, rng):
    model = ScoreMatchingICA(density="logistic", objective=objective, whiten=False)

    def error(size):
        model.set_params(random_state=rng).fit(rng.laplace(size=(size, 4)))
        return amari_distance(model.components_, np.eye(4)) ** 2

    small, large = (
        np.median([error(size) for _ in range(11)]) for size in (1000, 16000)
    )
    assert 8 < small / large < 32


@each(COMPLETE)
def test_long_data_gives_the_tightly_converged_fit(model, rng):
    X = rng.laplace(size=(60_000, 6)) @ rng.normal(size=(6, 6))
    tight = clone(model).set_params(tol=1e-8).fit(X)
    assert amari_distance(model.fit(X).components_, tight.mixing_) < 3e-4


@each(ICAS)
def test_warm_start_continues(model, X):
    first = model.set_params(warm_start=True).fit(X).transform(X)
    assert model.fit(X).n_iter_ <= 4
    assert_same_sources(model.transform(X), first)
    with pytest.raises(ValueError, match="last fit's components_"):
        model.set_params(n_components=2).fit(X)


@each(ICAS)
def test_w_init_replaces_the_seed(model, X, rng):
    start = rng.normal(size=clone(model).fit(X).components_.shape)
    fits = [
        clone(model).set_params(w_init=start, random_state=seed).fit(X)
        for seed in (1, 2)
    ]
    assert_allclose(fits[0].components_, fits[1].components_)
    for bad in [start[1:], np.ones_like(start)]:
        with pytest.raises(ValueError, match="w_init"):
            model.set_params(w_init=bad).fit(X)


@each(ICAS)
@pytest.mark.parametrize(
    "params",
    [
        {"n_components": 0},
        {"density": "cauchy"},
        {"whiten": "unit-variance"},
        {"max_iter": 0},
        {"tol": np.nan},
    ],
)
def test_a_bad_parameter_is_named(model, params, X):
    with pytest.raises(ValueError, match=next(iter(params))):
        model.set_params(**params).fit(X)
