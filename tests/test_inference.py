"""What a statistician needs of a formula's fit: conditions, weights, covariances."""

from collections import namedtuple
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from jax.flatten_util import ravel_pytree
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from benchmarks.formulas import MODELS
from skscore import ScoreMatchingDensity
from skscore._core.parametric import compiling
from skscore.domains import Box

Pair = namedtuple("Pair", ["centre", "precision"])


def regression(x, params):
    return -params["precision"] * (x[1] - params["slopes"] @ x[::2]) ** 2 / 2


@pytest.fixture
def table(rng):
    X = rng.normal(size=(1000, 3))
    X[:, 1] = 2 * X[:, 0] - X[:, 2] + 0.5 * X[:, 1] * (1 + X[:, 0] ** 2) ** 0.5
    return X


@pytest.fixture
def line():
    start = {"slopes": np.zeros(2), "precision": 1.0}
    return ScoreMatchingDensity(regression, start, given=[0, 2], tol=1e-9)


def test_a_conditional_gaussian_is_least_squares_with_whites_errors(line, table):
    line.fit(table)
    X, y = table[:, ::2], table[:, 1]
    slopes, bread = np.linalg.lstsq(X, y)[0], np.linalg.inv(X.T @ X)
    residuals = y - X @ slopes
    assert_allclose(line.params_["slopes"], slopes)
    assert_allclose(line.params_["precision"], 1 / np.mean(residuals**2))
    white = bread @ (X.T * residuals**2) @ X @ bread
    assert_allclose(line.params_covariance_[1:, 1:], white, rtol=1e-5)
    with jax.enable_x64(True):
        errors = ravel_pytree(line.standard_errors_)[0]
    assert_allclose(errors, np.diag(line.params_covariance_) ** 0.5)
    assert_allclose(line.score(table), (y.var() / np.mean(residuals**2) - 1) / 2)
    assert not line.grad_log_density(table)[:, ::2].any()


def test_given_columns_have_names_an_order_and_no_domain(line, table):
    frame = pd.DataFrame(table, columns=[*"ayb"])
    named = clone(line).set_params(given=["b", "a"]).fit(frame)
    assert_allclose(named.params_["slopes"], line.fit(table).params_["slopes"])
    draws = named.sample(2000, 0, given=[[1, 3], [0, 0]]).reshape(2, 2000, 3)
    assert_allclose(draws.mean(axis=1), [[3, 5, 1], [0, 0, 0]], atol=0.2)
    row = pd.DataFrame({"a": [3], "y": [0], "b": [1]})
    assert_allclose(named.sample(5, 0, given=row), named.sample(5, 0, given=[[1, 3]]))
    with pytest.raises(ValueError, match=r"lacks the columns \['b'\]"):
        named.sample(given=row[["a", "y"]])
    for box in (Box(-20, 20), Box([0, -20, 0], [1, 20, 1])):
        found = line.set_params(domain=box).fit(table).params_
        assert_allclose(found["slopes"], [2, -1], atol=0.1)
    with pytest.raises(ValueError, match="needs values"):
        named.sample()


@pytest.mark.parametrize("given", [[3], ["a"], [0, 0], [0, 1, 2], [0.5], [True, False]])
def test_bad_given_columns_are_refused(given, line, table):
    with pytest.raises(ValueError, match="given must"):
        line.set_params(given=given).fit(table)


@pytest.mark.parametrize("name", ["pairwise interaction", "Gamma regression"])
def test_whole_weights_are_repeats(name, rng):
    X, weights = MODELS[name].draw(500, rng), rng.integers(4, size=500)
    model = MODELS[name].estimator().set_params(tol=1e-9)
    repeated = clone(model).fit(np.repeat(X, weights, axis=0))
    model.fit(X, sample_weight=weights)
    assert_allclose(model.params_, repeated.params_, rtol=1e-6)
    assert_allclose(model.params_covariance_, repeated.params_covariance_, rtol=1e-5)


@pytest.mark.parametrize("scale", [1e-3, 50])
def test_sampling_weights_have_honest_errors_at_any_scale(scale, rng):
    x, weights = rng.normal(size=(800, 1)), scale * rng.lognormal(size=800)
    model = ScoreMatchingDensity(lambda x, mean: -((x - mean) ** 2) / 2, 0.0)
    model.fit(x, sample_weight=weights)
    mean = np.average(x[:, 0], weights=weights)
    assert_allclose(model.params_, mean)
    error = np.linalg.norm(weights * (x[:, 0] - mean)) / weights.sum()
    assert_allclose(model.standard_errors_, error)


@pytest.mark.parametrize(
    ("start", "read"),
    [
        (Pair(np.zeros(2), 1), lambda p: p),
        ((np.zeros(2), np.ones(2)), lambda p: (p[0], p[1].mean())),
        ([[0, 0], 1], lambda p: p),
        ({"z": {"m": [0, 0]}, "a": [None, 1.0]}, lambda p: (p["z"]["m"], p["a"][1])),
        ({"z": [0, 0], "a": 1}, lambda p: p.values()),
    ],
)
@pytest.mark.filterwarnings("ignore:The data does not determine")
def test_parameters_may_be_any_pytree(start, read, rng):
    def formula(x, params):
        centre, precision = read(params)
        return -precision * jnp.sum((x - centre) ** 2) / 2

    X = rng.normal([1, 2], 0.5, (1000, 2))
    model = ScoreMatchingDensity(formula, start).fit(X)
    centre, precision = read(model.params_)
    assert type(model.params_) is type(model.standard_errors_) is type(start)
    assert_allclose(centre, X.mean(axis=0), rtol=1e-4)
    assert_allclose(precision, 1 / X.var(axis=0).mean(), rtol=1e-4)


@pytest.mark.parametrize(
    "formula",
    [
        lambda x, p: p[0] * x - p[1] * x**2,
        lambda x, p: -p[0] * (x - p[1]) ** 2,
        lambda x, p: -((p[0] * (x - p[1])) ** 2),
        lambda x, p: -((p[0] * x - p[1]) ** 2),
        lambda x, p: -(p[0] ** 4) * (x - p[1]) ** 2,
    ],
)
@pytest.mark.parametrize(("mean", "std"), [(2, 0.5), (-300, 80), (0, 1e-3)])
def test_a_start_at_zero_moves(formula, mean, std, rng):
    X = rng.normal(mean, std, (1000, 1))
    model = ScoreMatchingDensity(formula, [0, 0]).fit(X)
    expected = (X.mean() - X) / X.var()
    assert_allclose(model.grad_log_density(X), expected, atol=1e-3 / std)


def test_twins_that_start_alike_part(rng):
    def mixture(x, means):
        return jax.nn.logsumexp(-((x - means) ** 2) / 2)

    X = rng.normal(size=(3000, 1)) + rng.choice([-1, 2], (3000, 1))
    means = ScoreMatchingDensity(mixture, [0.5, 0.5]).fit(X).params_
    assert_allclose(np.sort(means), [-1, 2], atol=0.15)


class Power:
    def __init__(self):
        self.settings = {"degree": 2, "factor": 1.0, "table": np.ones(2000)}

    def helper(self, x):
        table = self.settings["table"]
        # The table is too long to print, and hides in a nested trace.
        one = jax.lax.cond(x[0] > 99, lambda: 1.0, lambda: jnp.asarray(table)[1000])
        return one * self.settings["factor"] * x ** self.settings["degree"]

    def __call__(self, x, rate):
        return -rate * self.helper(x)


@pytest.mark.parametrize("wrap", [lambda f: f, partial, lambda f: lambda *a: f(*a)])
def test_a_formula_that_changed_is_fitted_as_it_is(wrap, rng):
    X, power = rng.normal(size=(500, 1)), Power()
    model = ScoreMatchingDensity(wrap(power), 1.0)
    assert_allclose(model.fit(X).params_, 0.5 / np.mean(X**2))
    power.settings["degree"] = 4
    expected = 0.75 * np.mean(X**2) / np.mean(X**6)
    assert_allclose(model.fit(X).params_, expected)
    power.settings["factor"] += 1e-9
    assert_allclose(expected / model.fit(X).params_ - 1, 1e-9, rtol=1e-3)
    power.settings["table"][1000] = 2
    assert_allclose(model.fit(X).params_, expected / 2)


@pytest.mark.parametrize("nest", [lambda f: f, jax.jit])
def test_editing_a_table_leaves_other_formulas_alone(nest, rng):
    def fit(table):
        def formula(x, rate):
            return -rate * x**2 * nest(lambda x: jnp.mean(table + 0 * x))(x)

        return ScoreMatchingDensity(formula, 1.0).fit(X).params_

    X, spare = rng.normal(size=(500, 1)), np.ones(2008)
    # JAX shares an array's memory only if it starts on a multiple of 64 bytes.
    table = spare[-spare.ctypes.data % 64 // 8 :][:2000]
    fit(table)
    table[:] = 2
    assert_allclose(fit(np.ones(2000)), 0.5 / np.mean(X**2))


def test_a_grid_search_compiles_once(X):
    def formula(x, params, power):
        return -jnp.sum(params * x**power)

    model = ScoreMatchingDensity(partial(formula, power=2), np.ones(5)).fit(X)
    model.score(X)
    before = set(compiling._memory)
    GridSearchCV(model, {"tol": [1e-3, 1e-4]}, cv=3).fit(X[:1000])
    assert set(compiling._memory) == before


def test_a_close_regression_is_not_taken_for_a_kink(rng):
    def calibration(x, p):
        residual = (x[0] - p[0] - p[1] * x[1]) * jnp.exp(-p[2])
        return -2.5 * jnp.log1p(residual**2 / 4)

    x = rng.normal(50, 10, 1000)
    X = np.c_[20 + 3 * x + 0.1 * rng.standard_t(4, 1000), x]
    model = ScoreMatchingDensity(calibration, [20, 3, -2.0], given=[1]).fit(X)
    assert abs(model.params_[1] - 3) < 3 * model.standard_errors_[1] < 0.003


def test_a_quadratic_in_calendar_years_is_least_squares(rng):
    def trend(x, p):
        return -p[3] * (x[0] - p[0] * x[1] ** 2 - p[1] * x[1] - p[2]) ** 2 / 2

    years = rng.integers(2015, 2025, 2000)
    y = 0.1 * (years - 2020) ** 2 + rng.normal(size=2000)
    model = ScoreMatchingDensity(trend, [0, 0, 0, 1], given=[1]).fit(np.c_[y, years])
    fitted, covariance = np.polyfit(years - 2020, y, 2, cov=True)
    assert model.params_[0] == pytest.approx(fitted[0], rel=1e-3)
    assert model.standard_errors_[0] == pytest.approx(covariance[0, 0] ** 0.5, rel=0.1)
