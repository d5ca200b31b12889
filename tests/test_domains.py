"""Formulas on bounded regions, the simplex, the sphere and the torus."""

import pickle

import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.special import xlogy
from numpy.testing import assert_allclose
from scipy import integrate, stats
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from benchmarks.formulas import MODELS, by_rejection, directions, products
from skscore import ScoreMatchingDensity
from skscore.domains import Box, Domain
from skscore.metrics import score_matching_loss
from tests.cases import differences

each_model = pytest.mark.parametrize("case", MODELS.values(), ids=MODELS)


def normal(x, params):
    return jnp.sum(params[0] * x - params[1] * x**2 / 2)


def tilted(x, params):
    return params @ x


class Disc(Domain):
    radius = 1

    def nearest(self, x):
        return x / jnp.sqrt(jnp.maximum(x @ x / self.radius**2, 1))

    def weigh(self, x, vector, std):
        return (self.radius**2 - x @ x) ** 2 * vector


def assert_near_truth(model, truth):
    assert model.converged_
    assert np.all(np.abs(model.params_ - truth) < 4 * model.standard_errors_)


def assert_same_law(draws, exact):
    """Compare each column, and the product of two, to within about 3%."""
    both = [np.c_[X, X[:, 0] * X[:, -1]].T for X in (draws, exact)]
    assert max(map(lambda a, b: stats.ks_2samp(a, b).statistic, *both)) < 0.045


@each_model
def test_the_truth_is_found_with_honest_errors(case, rng):
    model, misses = case.estimator(), []
    for X in np.split(case.draw(60 * 1000, rng), 60):
        misses.append((model.fit(X).params_ - case.truth) / model.standard_errors_)
    assert np.all(np.abs(np.mean(misses, axis=0)) < 0.6)
    assert 0.8 < np.std(misses) < 1.2
    if case.start is None and case.given is None:
        assert model.n_iter_ == 2  # the start, and one step


@each_model
def test_draws_follow_the_model(case, rng):
    exact = case.draw(4000, rng)
    model = case.estimator().fit(exact)
    model.params_ = case.truth
    if case.given:
        draws = model.sample(4, 0, exact[:1000, case.given])
        assert_allclose(draws[::4, 1], exact[:1000, 1])
    else:
        draws = model.sample(4000, 0)
    if case.domain == "torus":
        exact = (exact + np.pi) % (2 * np.pi) - np.pi
    assert np.isfinite(model.score_samples(draws)).all()
    assert_same_law(draws, exact)


@pytest.mark.parametrize("name", ["Gamma, shape 5", "von Mises-Fisher", "Beta(2, 5)"])
def test_the_estimate_is_near_that_of_likelihood(name, rng):
    X = MODELS[name].draw(5000, rng)
    model = MODELS[name].estimator().fit(X)
    gap = np.abs(model.params_ - MODELS[name].likelihood(X))
    assert np.all(gap < model.standard_errors_)


def test_the_sphere_has_the_closed_form_of_mardia_kent_and_laha(rng):
    X = MODELS["von Mises-Fisher"].draw(500, rng)
    model = ScoreMatchingDensity(tilted, np.zeros(3), "sphere").fit(X)
    expected = np.linalg.solve(np.eye(3) - X.T @ X / 500, 2 * X.mean(axis=0))
    assert_allclose(model.params_, expected)
    assert_allclose(score_matching_loss(model, X), -expected @ X.mean(axis=0))
    assert_allclose(model.score(X), -score_matching_loss(model, X))
    gradient = model.grad_log_density(X[:9])
    assert_allclose(gradient, differences(model.score_samples, X[:9]), atol=1e-5)
    assert_allclose(np.vecdot(gradient, X[:9]), 0, atol=1e-12)


@pytest.mark.parametrize("unit", [1e-13, 1, 1e9])
def test_bounds_may_differ_by_column_and_have_any_unit(unit, rng):
    low, high = np.array([-1, 0, -np.inf, -np.inf]), np.array([0.5, np.inf, 1, np.inf])
    law = stats.truncnorm((low - 0.4) / 2, (high - 0.4) / 2, 0.4, 2)
    X = law.rvs((4000, 4), rng)
    model = ScoreMatchingDensity(normal, [0, 0], Box(low * unit, high * unit))
    assert_near_truth(model.fit(X * unit), [0.1 / unit, 0.25 / unit**2])
    assert_same_law(model.sample(4000, 0) / unit, X)
    plain = ScoreMatchingDensity(normal, [0, 0], Box(low, high)).fit(X)
    assert_allclose(model.score(X * unit), plain.score(X))
    assert_allclose(pickle.loads(pickle.dumps(plain)).score(X), plain.score(X))
    assert b"skscore._" not in pickle.dumps(plain)


def test_a_user_can_add_a_domain(rng):
    truth = np.array([1.0, -2])
    draw = by_rejection(
        lambda count, rng: directions(2, count, rng) * rng.random((count, 1)) ** 0.5,
        lambda X: X @ truth - 5**0.5,
    )
    X, disc = draw(4000, rng), Disc()
    model = ScoreMatchingDensity(tilted, np.zeros(2), disc)
    assert_near_truth(model.fit(X), truth)
    assert_same_law(model.sample(4000, 0), X)
    with pytest.raises(ValueError, match=r"Disc\(\) does not hold"):
        model.fit(2 * X)
    disc.radius = 2
    assert_near_truth(model.fit(2 * X), truth / 2)


@pytest.mark.parametrize(
    ("name", "row"),
    [
        ("Gamma, shape 5", [-0.1]),
        ("Beta(2, 5)", [1.01]),
        ("pairwise interaction", [0.3, 0.3, 0.3]),
        ("pairwise interaction", [-0.1, 0.6, 0.5]),
        ("von Mises-Fisher", [0, 0, 0]),
        ("von Mises-Fisher", [0, 0, 1.1]),
    ],
)
def test_the_first_row_outside_is_named(name, row, rng):
    X = MODELS[name].draw(300, rng)
    model = MODELS[name].estimator().fit(X)
    before = model.params_
    X[[123, 200]] = row
    for method in (model.fit, model.score, model.score_samples, model.grad_log_density):
        with pytest.raises(ValueError, match="2 rows of X, first at row 123"):
            method(X)
    assert model.params_ is before
    model.fit(X, sample_weight=~np.isin(np.arange(300), [123, 200]))
    without = clone(model).fit(np.delete(X, [123, 200], axis=0))
    assert_allclose(model.params_covariance_, without.params_covariance_)


def test_rounding_and_whole_turns_are_tolerated(rng):
    for name, change in [
        ("von Mises-Fisher", lambda X: X.round(2)),
        ("pairwise interaction", lambda X: (0.999 * X).astype("float32")),
        ("bivariate sine", lambda X: X + 2 * np.pi * rng.integers(-3, 4, X.shape)),
    ]:
        X = MODELS[name].draw(2000, rng)
        exact, rough = (MODELS[name].estimator().fit(data) for data in (X, change(X)))
        assert np.all(abs(rough.params_ - exact.params_) < 0.1 * exact.standard_errors_)
    with pytest.warns(UserWarning, match="degrees"):
        MODELS["von Mises-Fisher"].estimator().set_params(
            log_density=lambda x, p: p[:2] @ jnp.cos(x),
            init_params=[1, 1],
            domain="torus",
        ).fit(np.degrees(X))


@pytest.mark.parametrize("power", [1, 0.5])
def test_exact_zeros_work_where_the_formula_is_finite(power, rng):
    truth = np.array([-12.0, -3])
    X = by_rejection(
        lambda count, rng: rng.dirichlet(np.ones(3), count),
        lambda X: X[:, :2] ** power @ truth,
    )(1500, rng).round(3)
    assert (X == 0).sum() > 5
    model = ScoreMatchingDensity(lambda x, p: p @ x[:2] ** power, [0, 0], "simplex")
    assert_near_truth(model.fit(X), truth)
    assert np.isfinite(model.score(X))


@pytest.mark.parametrize("term", [xlogy, lambda a, x: a * jnp.log(x)])
def test_the_log_of_an_exact_zero_gets_advice(term, rng):
    X = rng.dirichlet([2, 3, 4], 500)
    model = ScoreMatchingDensity(
        lambda x, p: term(p - 1, x).sum(), np.ones(3), "simplex"
    )
    model.fit(X)
    X[77] = [0, 0.5, 0.5]
    for method in (model.score, model.fit):
        with pytest.raises(ValueError, match=r"row 77.*exact zero.*move it"):
            method(X)


@pytest.mark.parametrize("beyond", [-np.inf, np.nan])
@pytest.mark.parametrize("size", [1, 12])
@pytest.mark.parametrize(("domain", "shift"), [("real", 0), ("positive", 1)])
def test_a_formula_that_is_cut_off_needs_a_domain(domain, shift, size, beyond, rng):
    X = rng.normal(6, 1, (2000, size))
    X[:, -1] = shift + np.abs(rng.normal(size=2000))

    def formula(x, params):
        return jnp.where(x[-1] > shift, normal(x, params), beyond)

    with pytest.raises(ValueError, match="`domain`"):
        ScoreMatchingDensity(formula, np.ones((2, size)), domain).fit(X)


def test_a_gamma_needs_a_domain_unless_it_vanishes_fast(rng):
    model = MODELS["Gamma, shape 5"].estimator().set_params(domain="real")
    assert_near_truth(model.fit(rng.gamma(9, 0.5, (3000, 1))), [9, 2])
    with pytest.raises(ValueError, match="`domain`"):
        model.fit(rng.gamma(1.5, 0.5, (3000, 1)))


def test_the_probes_work_on_every_domain(rng):
    angles, lengths = rng.vonmises(1, 1, (2000, 1)), rng.gamma(3, size=(2000, 1))
    with pytest.raises(ValueError, match="period"):
        ScoreMatchingDensity(normal, [0, 1], "torus").fit(angles)
    with pytest.warns(UserWarning, match="not smooth"):
        ScoreMatchingDensity(
            lambda x, p: normal(x, p) - 2 * jnp.abs(x - 2), [0, 1], "positive"
        ).fit(lengths)
    with pytest.warns(UserWarning, match="cannot be normalised"):
        ScoreMatchingDensity(normal, [0, 1], "positive").fit(rng.pareto(4, (2000, 1)))


def test_a_term_that_is_constant_on_the_domain_is_named(rng):
    X = MODELS["von Mises-Fisher"].draw(1000, rng)
    model = ScoreMatchingDensity(
        lambda x, p: p[:3] @ x + p[3] * x @ x, np.zeros(4), "sphere"
    )
    with pytest.warns(UserWarning, match=r"does not determine params\[3\], so"):
        model.fit(X)
    assert_allclose(
        model.params_[:3], MODELS["von Mises-Fisher"].estimator().fit(X).params_
    )


def test_a_grid_search_finds_the_right_formula(rng):
    X = MODELS["Bingham, 3 dimensions"].draw(900, rng)
    grid = [
        {"log_density": [tilted], "init_params": [np.zeros(3)]},
        {
            "log_density": [lambda x, p: p @ products(x)[:-1]],
            "init_params": [np.zeros(5)],
        },
    ]
    search = GridSearchCV(ScoreMatchingDensity(domain="sphere"), grid, cv=3).fit(X)
    assert search.best_index_ == 1
    assert abs(search.cv_results_["mean_test_score"][0]) < 0.05 < search.best_score_


def test_draws_give_separate_modes_their_shares(rng):
    def wells(x, params):
        return params[0] * x[0] + params[1] * x[0] ** 2 - params[2] * x[0] ** 4

    model = ScoreMatchingDensity(wells, [0, 0, 1]).fit(rng.uniform(-2, 2, (500, 1)))
    model.params_ = np.array([0.3, 16, 4])
    left, right = (
        integrate.quad(lambda x: np.exp(wells([x], model.params_)), *side)[0]
        for side in [(-4, 0), (0, 4)]
    )
    draws = model.sample(8000, 0)
    assert np.mean(draws > 0) == pytest.approx(right / (left + right), abs=0.03)
    assert_allclose(draws, model.sample(8000, 0))


@pytest.mark.parametrize(
    ("domain", "message"),
    [
        ("ball", "domain must be one of"),
        (Box, "instance"),
        (Box([0, 0], 9), "2 columns"),
    ],
)
def test_a_bad_domain_is_named(domain, message, X):
    with pytest.raises(ValueError, match=message):
        ScoreMatchingDensity(domain=domain).fit(X)


@pytest.mark.parametrize("bounds", [(1, 1), (0, np.nan), ([[0]], 1), ([0, 2], 1)])
def test_bad_bounds_are_refused(bounds):
    with pytest.raises(ValueError, match="low bound"):
        Box(*bounds)


def test_a_constant_term_leaves_a_curved_formula_alone(rng):
    def formula(x, p):
        return (jnp.exp(p[:3]) - 1) @ jnp.log(x) + p[3:].sum() * x.sum()

    X = rng.dirichlet([2, 3, 5], size=1000)
    plain = ScoreMatchingDensity(formula, np.zeros(3), "simplex").fit(X)
    with pytest.warns(UserWarning, match=r"does not determine params\[3\]"):
        model = ScoreMatchingDensity(formula, np.zeros(4), "simplex").fit(X)
    assert_allclose(model.params_[:3], plain.params_, atol=1e-3)
    assert_allclose(model.score(X), plain.score(X), rtol=1e-4)
