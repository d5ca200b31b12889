"""Reported densities of sources whose mass score matching cannot place."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats
from sklearn.model_selection import GridSearchCV

from skscore import ScoreMatchingGaussian, ScoreMatchingICA
from skscore._core.data.rows import Rows
from skscore._core.ica.likeliest import likeliest, mean_statistics
from skscore.metrics import log_likelihood


def spikes(rng, noise):
    events = rng.normal(size=(10_000, 3)) * (rng.random((10_000, 3)) < 0.05)
    return events + noise * rng.normal(size=events.shape)


@pytest.mark.parametrize("noise", [0, 0.002, 0.02])
def test_draws_of_spikes_have_about_their_deviation(noise, rng):
    X = spikes(rng, noise) @ rng.normal(size=(3, 3))
    draws = ScoreMatchingICA(random_state=0).fit(X).sample(50_000, 0)
    assert_allclose(draws.std(axis=0), X.std(axis=0), rtol=0.3)


def test_spikes_are_nearly_as_likely_as_under_their_true_density(rng):
    X, new = spikes(rng, 0.02), spikes(rng, 0.02)
    true = 0.95 * stats.norm.pdf(new, scale=0.02) + 0.05 * stats.norm.pdf(new)
    found = ScoreMatchingICA(random_state=0).fit(X).score_samples(new)
    assert found.mean() / 3 > np.log(true).mean() - 0.1


def test_score_still_finds_the_number_of_sparse_sources(rng):
    sources = rng.normal(size=(4000, 5)) * (rng.random((4000, 5)) < 0.02)
    turn = stats.ortho_group.rvs(5, random_state=rng)
    X = sources * np.linspace(1, 2, 5) @ turn + 0.01 * rng.normal(size=(4000, 5))
    grid = {"n_components": [3, 4, 5]}
    search = GridSearchCV(ScoreMatchingICA(random_state=0), grid, cv=3).fit(X)
    assert search.best_params_ == {"n_components": 5}


def test_mixed_counts_are_no_gaussians(rng):
    X, new = np.split(rng.poisson(0.5, (6000, 4)) @ rng.normal(size=(4, 4)), 2)
    model, plain = ScoreMatchingICA(random_state=0), ScoreMatchingGaussian()
    assert log_likelihood(model.fit(X), new) > log_likelihood(plain.fit(X), new) + 2
    assert np.abs(stats.skew(model.transform(model.sample(5000, 0)))).min() > 1


def test_the_likeliest_shape_has_the_moments_of_its_rows(rng):
    t = rng.gamma(3, size=(5000, 1)) - 2
    (means,) = mean_statistics(Rows(t, "float64"), np.eye(1), np.zeros(1), 3)
    theta = likeliest(-np.eye(5)[0], means, np.zeros((5, 5)), 1e6)

    s = np.linspace(-30, 30, 60_001)
    g = theta[0] * s + np.polynomial.polynomial.polyval(np.tanh(s), theta[1:])
    log_density = integrate.cumulative_trapezoid(g, s, initial=0)
    weights = np.exp(log_density - log_density.max())
    for power in (1, 2):
        moment = np.average(s**power, weights=weights)
        assert moment == pytest.approx(np.mean(t**power), rel=1e-3)
