"""A start for data of order 1 leads to the right fit in any units."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from skscore import ScoreMatchingDensity


def student(x, p):
    z, degrees = (x[0] - p[0]) * jnp.exp(-p[1]), jnp.exp(p[2])
    return -(degrees + 1) / 2 * jnp.log1p(z**2 / degrees)


def weibull(x, p):
    return (p[0] - 1) * jnp.log(x[0]) - (x[0] / p[1]) ** p[0]


def mixture(x, means):
    return jax.nn.logsumexp(-((x[0] - means) ** 2) / 2)


def saturating(x, p):
    expected = p[0] * x[1] / (jnp.exp(p[1]) + x[1])
    return -(((x[0] - expected) * jnp.exp(-p[2])) ** 2) / 2


@pytest.mark.parametrize("unit", [1e-6, 0.01, 100, 1e5])
@pytest.mark.parametrize("offset", [0, 3, -500])
def test_a_place_and_a_width(unit, offset, rng):
    X = rng.standard_t(4, (3000, 1))
    model = ScoreMatchingDensity(student, [0, 0, 1.0])
    expected = model.fit(X).params_
    place, log_width, log_degrees = model.fit(unit * (X + offset)).params_
    found = place / unit - offset, log_width - np.log(unit), log_degrees
    assert_allclose(found, expected, atol=1e-3)
    assert_allclose(expected, [0, 0, np.log(4)], atol=0.3)


@pytest.mark.parametrize("unit", [1e-4, 100, 1e4])
def test_positive_data(unit, rng):
    X = unit * rng.weibull(1.5, (3000, 1))
    found = ScoreMatchingDensity(weibull, [1, 1.0], domain="positive").fit(X).params_
    assert_allclose(found, [1.5, unit], rtol=0.1)


def test_a_mixture_of_fixed_widths_far_away(rng):
    means = np.array([165, 170, 180])
    X = rng.normal(rng.choice(means, (3000, 1)))
    found = ScoreMatchingDensity(mixture, [-1, 0, 1.0]).fit(X).params_
    assert_allclose(np.sort(found), means, atol=0.2)


def test_a_curve_without_an_intercept(rng):
    dose = rng.uniform(0, 10, 3000)
    X = np.c_[3000 * dose / (2 + dose) + 50 * rng.normal(size=3000), dose]
    top, *logs = ScoreMatchingDensity(saturating, [1, 0, 0.0], given=[1]).fit(X).params_
    assert_allclose([top, *np.exp(logs)], [3000, 2, 50], rtol=0.05)


def test_a_start_that_suits_the_data_keeps_its_minimum(rng):
    X = rng.normal(rng.choice([100, 106], (3000, 1)))
    for start in ([101, 105.0], [105, 101.0]):
        found = ScoreMatchingDensity(mixture, start).fit(X).params_
        assert_allclose(found, start, atol=1.2)


def gaussian(x, p):
    return -jnp.sum(((x - p[: len(x)]) * jnp.exp(-p[len(x) :])) ** 2) / 2


@pytest.mark.parametrize("n_rows", [1000, 40_000])
@pytest.mark.parametrize(
    ("means", "deviations"), [([1.7, 70], [0.1, 15]), ([40, 5e4], [12, 15e3])]
)
def test_columns_of_unlike_units(means, deviations, n_rows, rng):
    X = rng.normal(means, deviations, (n_rows, 2))
    model = ScoreMatchingDensity(gaussian, np.zeros(4)).fit(X)
    assert_allclose(model.params_, [*X.mean(axis=0), *np.log(X.std(axis=0))], 1e-3)
    assert_allclose(model.standard_errors_[:2], X.std(axis=0) / n_rows**0.5, 0.05)


def test_a_wrong_formula_on_unlike_columns_ends_at_the_papers_minimum(rng):
    def shared(x, p):
        return -jnp.exp(p) * (x[0] ** 2 + (x[1] / 10) ** 2) / 2

    X = rng.normal(0, [1, 30], (3000, 2))
    model = ScoreMatchingDensity(shared, 0.0).fit(X)
    terms = X[:, 0] ** 2 + X[:, 1] ** 2 / 1e4
    assert model.params_ == pytest.approx(np.log(1.01 / terms.mean()), abs=1e-5)
    error = terms.std() / terms.mean() / len(X) ** 0.5
    assert model.standard_errors_ == pytest.approx(error, rel=1e-3)
