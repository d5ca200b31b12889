"""Densities that users write down themselves."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skscore import (
    OvercompleteICA,
    ScoreMatchingDensity,
    ScoreMatchingGaussian,
    ScoreMatchingICA,
)
from skscore.metrics import amari_distance, score_matching_loss
from tests.cases import differences


def log_cosh(y):
    return jnp.logaddexp(y, -y)


def gaussian(x, params):
    white = jnp.zeros((5, 5)).at[np.tril_indices(5)].set(params["root"]) @ (
        x - params["mean"]
    )
    return -white @ white / 2


def ica(x, unmixing):
    return -2 * log_cosh(np.pi / 12**0.5 * unmixing @ x).sum()


def chain(x, params):
    """A double well at each site, coupled to its neighbours."""
    quartic, square, coupling = params[:3]
    return jnp.sum(square * x**2 - quartic * x**4) + coupling * x[1:] @ x[:-1]


def well(x, params):
    return chain(x, (*params, 0.0))


def draw_chain(params, n_samples, n_sites, rng):
    """Sample `chain` exactly on a fine grid, site after site."""
    grid, (quartic, square, coupling) = np.linspace(-3.5, 3.5, 701), params
    site, pair = (
        np.exp(square * grid**2 - quartic * grid**4),
        np.exp(coupling * np.outer(grid, grid)),
    )
    messages = [site]
    for _ in range(n_sites - 1):
        messages.append(site * (pair @ messages[-1]))
    cells, draws = np.full(n_samples, 350), []
    for message in reversed(messages):
        below = np.cumsum(pair * message, axis=1)
        below = (below / below[:, -1:] + np.arange(701)[:, None]).ravel()
        cells = np.searchsorted(below, cells + rng.random(n_samples)) % 701
        draws.append(grid[cells])
    return np.column_stack(draws)


def test_finds_the_gaussian(X):
    start = {"mean": np.zeros(5), "root": np.eye(5)[np.tril_indices(5)]}
    model, dedicated = (
        ScoreMatchingDensity(gaussian, start).fit(X),
        ScoreMatchingGaussian().fit(X),
    )
    assert_allclose(model.grad_log_density(X), dedicated.grad_log_density(X), atol=1e-3)
    assert_allclose(score_matching_loss(model, X), score_matching_loss(dedicated, X))
    assert_allclose(model.score(X), dedicated.score(X), rtol=1e-5)
    assert_allclose(
        model.standard_errors_["mean"], X.std(axis=0) / len(X) ** 0.5, rtol=1e-3
    )
    assert not jax.config.jax_enable_x64


def test_finds_the_ica(rng):
    X = rng.laplace(size=(3000, 3)) @ (np.eye(3) + 0.3 * rng.normal(size=(3, 3)))
    X -= X.mean(axis=0)
    model = ScoreMatchingDensity(ica, np.eye(3)).fit(X)
    dedicated = ScoreMatchingICA(
        density="logistic", whiten=False, tol=1e-9, random_state=0
    ).fit(X)
    assert amari_distance(model.params_, dedicated.mixing_) < 1e-4
    assert_allclose(score_matching_loss(model, X), score_matching_loss(dedicated, X))


def test_has_the_loss_of_the_overcomplete_model(rng):
    X = rng.laplace(size=(5000, 3)) ** 3 @ [[1, 0], [-0.5, 0.9], [-0.5, -0.9]] / 20
    dedicated = OvercompleteICA(3, whiten=False, tol=1e-8, random_state=0).fit(X)
    filters = dedicated.scales_[:, None] * dedicated.components_

    def overcomplete(x, weights):
        return -weights @ log_cosh(filters @ (x - dedicated.mean_))

    model = ScoreMatchingDensity(overcomplete, np.ones(3)).fit(X)
    assert_allclose(model.params_, dedicated.weights_, atol=1e-3)
    assert_allclose(score_matching_loss(model, X), score_matching_loss(dedicated, X))
    assert_allclose(
        model.grad_log_density(X[:9]),
        differences(model.score_samples, X[:9]),
        atol=1e-6,
    )


@pytest.mark.parametrize(
    ("log_density", "n_sites", "size"), [(well, 1, 2), (chain, 4, 3)]
)
def test_errors_fall_and_intervals_cover(log_density, n_sites, size, rng):
    truth = np.array([0.5, 1.0, 0.4 * (n_sites > 1)])
    X = draw_chain(truth, 1000 * 1000, n_sites, rng)
    model = ScoreMatchingDensity(log_density, np.array([1.0, 0, 0])[:size])
    fits = np.array(
        [
            (model.fit(part).params_, model.standard_errors_)
            for part in np.split(X, 1000)
        ]
    )
    misses = np.abs(fits[:, 0] - truth[:size])
    coverage = np.mean(misses < 1.96 * fits[:, 1], axis=0)
    assert np.all((coverage >= 0.93) & (coverage <= 0.97))

    assert np.all(np.abs(model.fit(X).params_ - truth[:size]) < misses.mean(axis=0) / 8)
    assert_allclose(
        model.standard_errors_ * 1000**0.5, fits[:, 1].mean(axis=0), rtol=0.1
    )


@pytest.mark.parametrize("unit", [1e-4, 1e4])
def test_units_do_not_matter(unit, rng):
    X = draw_chain([0.5, 1, 0], 2000, 1, rng)
    plain, scaled = (
        ScoreMatchingDensity(well, [1.0, 0]).fit(data) for data in (X, X * unit)
    )
    assert_allclose(scaled.params_ * [unit**4, unit**2], plain.params_, rtol=1e-4)
    assert_allclose(scaled.score(X * unit), plain.score(X), rtol=1e-6)


def test_volts_beside_tesla_have_their_own_errors(rng):
    X = rng.normal(size=(2000, 2)) * [1e-5, 1e-13]
    errors = ScoreMatchingDensity().fit(X).standard_errors_["mean"]
    assert_allclose(errors, X.std(axis=0) / 2000**0.5, rtol=1e-2)


def test_a_density_that_is_not_finite_names_a_row(rng):
    X = rng.gamma(5, size=(20_000, 1))
    X[12_345] = -1
    with pytest.raises(
        ValueError, match="not finite at 1 rows of X, first at row 12345"
    ):
        ScoreMatchingDensity(lambda x, p: p[0] * jnp.log(x) - p[1] * x, [1, 1]).fit(X)


def test_an_objective_without_a_minimum_is_refused(X):
    X[:1500] = 0
    with pytest.raises(ValueError, match="runs to -inf"):
        ScoreMatchingDensity(lambda x, rate: -log_cosh(rate * x).sum(), 1.0).fit(X)


@pytest.mark.parametrize(
    ("log_density", "names"),
    [
        (lambda x, p: p["c"] - p["a"] * (x[0] - p["b"]) ** 2, "c"),
        (lambda x, p: -p["a"] * p["c"] * (x[0] - p["b"]) ** 2, "ac"),
    ],
)
@pytest.mark.parametrize("n_samples", [500, 200_000])
def test_undetermined_parameters_are_named(log_density, names, n_samples, rng):
    model = ScoreMatchingDensity(log_density, {"a": 1, "b": 1, "c": 1})
    with pytest.warns(UserWarning, match="does not determine") as caught:
        model.fit(rng.normal(size=(n_samples, 1)))
    for name, error in model.standard_errors_.items():
        assert (
            np.isinf(error)
            == (name in names)
            == (f"'{name}'" in str(caught[0].message))
        )
    assert model.standard_errors_["b"] == pytest.approx(n_samples**-0.5, rel=0.1)


@pytest.mark.parametrize(
    ("log_density", "message"),
    [
        (lambda x, p: -p[0] * jnp.abs(x) - p[1] * jnp.abs(x - 1), "smooth"),
        (lambda x, p: -p[0] * x**2 - p[1] * jnp.abs(x), "smooth"),
        (well, "cannot be normalised"),
    ],
)
def test_a_fit_that_is_no_density_gets_no_errors(log_density, message, rng):
    with pytest.warns(UserWarning, match=message):
        model = ScoreMatchingDensity(log_density, [1.0, 1.0]).fit(
            rng.laplace(size=(2000, 1))
        )
    assert np.isnan(model.standard_errors_).all()


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"log_density": well}, "init_params"),
        ({"log_density": well, "init_params": {"a": "one"}}, "init_params"),
        ({"log_density": "well", "init_params": 1}, "must be a function"),
        ({"log_density": lambda x, p: -p * x**2, "init_params": 1}, "one number"),
    ],
)
def test_a_bad_parameter_is_named(params, message, X):
    with pytest.raises(ValueError, match=message):
        ScoreMatchingDensity(**params).fit(X)


def test_hard_inputs(X, rng):
    model = ScoreMatchingDensity().fit(X)
    expected = model.score_samples(X)
    for bad, message in [
        (np.where(X > 10, np.nan, X), "NaN"),
        (np.tile(X[0], (9, 1)), "no variance"),
        (X[:1], "1 sample"),
        (np.c_[X, np.ones(len(X))], "Feature 5 of X is constant"),
        (rng.normal(size=(32, 30_000)), "transpose"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(bad)
    assert_allclose(model.score_samples(X), expected)
    for held in [X.tolist(), np.asfortranarray(X), pd.DataFrame(X, columns=[*"abcde"])]:
        assert_allclose(model.fit(held).score_samples(held), expected)
    shifted = (X + 1e4).astype("float32")
    assert_allclose(model.fit(shifted).score_samples(shifted), expected, atol=0.02)
    assert model.score_samples(shifted).dtype == "float32"
