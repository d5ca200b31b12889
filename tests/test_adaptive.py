"""Densities that are learnt from the sources."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.datasets import load_digits
from sklearn.decomposition import FastICA
from sklearn.pipeline import make_pipeline

from skscore import ScoreMatchingGaussian, ScoreMatchingICA, Whitener
from skscore.densities import Adaptive
from skscore.metrics import amari_distance
from tests.cases import COMPLETE, each

TRUTHS = [
    stats.norm(),
    stats.logistic(),
    stats.t(5),
    stats.skewnorm(3),
    stats.gumbel_l(),
]


def test_derivatives_match_finite_differences(rng):
    density = Adaptive()
    density.location_, density.coefficients_ = (
        rng.normal(size=3),
        rng.normal(size=(3, 9)),
    )
    s = rng.normal(size=(50, 3))
    up, down = (density.evaluate(s + h, 0, 1, 2) for h in (1e-6, -1e-6))
    assert_allclose(density.derivatives(s), np.subtract(up, down) / 2e-6, atol=1e-6)


@pytest.mark.parametrize("truth", TRUTHS, ids=lambda truth: truth.dist.name)
def test_the_true_density_is_learnt(truth):
    x = truth.rvs(50_000, random_state=0)
    model = ScoreMatchingICA(random_state=0).fit(x[:, None])
    divergence = np.mean(truth.logpdf(x) - model.score_samples(x[:, None]))
    assert abs(divergence) < 0.01
    assert (
        stats.kstest(model.sample(2000, random_state=0)[:, 0], truth.cdf).pvalue > 0.01
    )


@pytest.mark.parametrize("seed", range(20))
def test_tails_always_fall(seed):
    rng = np.random.default_rng(seed)
    size = rng.integers(4, 300)
    X = np.c_[
        rng.standard_cauchy(size), rng.integers(3, size=size), rng.pareto(1, size)
    ]
    density = ScoreMatchingICA(random_state=0).fit(X).density_
    far = density.location_ + np.array([[20.0], [1e9], [-20.0], [-1e9]])
    outward = density.derivatives(far)[0] * [[1], [1], [-1], [-1]]
    assert np.all(outward < [[-0.01], [-0.05], [-0.01], [-0.05]])


@pytest.mark.parametrize("density", ["logistic", "logcosh"])
def test_samples_follow_a_fixed_density(density, X):
    model = ScoreMatchingICA(3, density=density, random_state=0).fit(X)
    draws = model.sample(5000, random_state=0)
    truth = (
        stats.logistic(scale=3**0.5 / np.pi)
        if density == "logistic"
        else stats.hypsecant()
    )
    for column in (model.transform(draws) * model.scales_).T:
        assert stats.kstest(column, truth.cdf).pvalue > 0.001
    assert_allclose(
        np.linalg.eigvalsh(np.cov(draws.T))[:2],
        np.linalg.eigvalsh(np.cov(X.T))[:2],
        rtol=0.1,
    )


@each(COMPLETE)
@pytest.mark.parametrize("kind", ["exponential", "uniform"])
def test_beats_fastica_where_shape_matters(model, kind, mixing, rng):
    X = getattr(rng, kind)(size=(5000, 5)) @ mixing.T
    peer = amari_distance(FastICA(random_state=0).fit(X).components_, mixing)
    assert amari_distance(model.fit(X).components_, mixing) < peer / 1.3


@each(COMPLETE)
@pytest.mark.parametrize("seed", range(3))
def test_nearly_discrete_data_gives_distinct_sources_and_a_sane_density(model, seed):
    X = load_digits().data
    sources = model.set_params(random_state=seed).fit_transform(X)
    assert model.converged_
    assert np.abs(np.triu(np.corrcoef(sources.T), 1)).max() < 0.9
    gaussian = ScoreMatchingGaussian().fit(X).score_samples(X).mean()
    assert model.score_samples(X).mean() > gaussian - 5


@each(COMPLETE)
def test_short_samples_give_draws_of_their_own_spread(model, rng):
    errors = []
    for _ in range(15):
        model.fit(rng.laplace(size=(100, 10)))
        errors.append(np.abs(model.transform(model.sample(3000, 0)).std(0) - 1).max())
    assert np.median(errors) < 0.3
    assert max(errors) < 1.5


@each(COMPLETE)
def test_dependent_sources_stay_apart(model, patches):
    white = Whitener().fit_transform(patches)
    assert model.fit(white).converged_
    assert np.linalg.cond(model.components_) < 5


@each(COMPLETE)
def test_the_end_of_an_eeg_scores_above_fixed_shapes(model, real_data):
    train, test = np.split(real_data("eeg_eeglab")["X"], [20_336])

    def score(last):
        return make_pipeline(Whitener(), last).fit(train).score(test)

    learnt = score(model)
    assert learnt > score(ScoreMatchingGaussian())
    assert learnt >= score(model.set_params(density="logistic"))
