"""Samples and normalisers of overcomplete models, against exact answers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn.pipeline import make_pipeline

from skscore import OvercompleteICA, ScoreMatchingGaussian, Whitener
from skscore.metrics import log_partition
from tests.cases import MODELS, each


@pytest.mark.parametrize("density", ["logcosh", "student_t", "adaptive"])
def test_two_dimensions_agree_with_quadrature(density, rng):
    X = (
        rng.laplace(size=(5000, 3))
        @ rng.normal(size=(3, 2))
        * rng.gamma(4, size=(5000, 1))
    )
    model = OvercompleteICA(3, density=density, random_state=0).fit(X + 5)
    t = np.linspace(-7, 7, 701)
    axis, widths = np.sinh(t), np.cosh(t) * 0.02
    grid = np.stack(np.meshgrid(axis, axis, indexing="ij"), axis=-1).reshape(-1, 2)
    mass = np.exp(model.score_samples(grid + 5)).reshape(701, 701) * np.outer(
        widths, widths
    )

    value, error = log_partition(model, random_state=0)
    assert error < 0.02
    assert abs(value - np.log(mass.sum())) < 4 * error
    draws = model.sample(4000, random_state=0) - 5
    for column, marginal in zip(
        draws.T, [mass.sum(axis=1), mass.sum(axis=0)], strict=True
    ):
        below = (np.cumsum(marginal) - marginal / 2) / mass.sum()
        assert stats.kstest(np.interp(column, axis, below), "uniform").statistic < 0.03


@pytest.mark.parametrize("n_components", [3, 5])
def test_a_square_model_agrees_with_the_closed_form(n_components, X):
    model = OvercompleteICA(n_components, random_state=0).fit(X)
    alpha = model.weights_
    # ∫ cosh(s)^−α ds = B(α/2, 1/2); dropped directions are Gaussian.
    variances = np.linalg.eigvalsh(np.cov(X.T, bias=True))[: 5 - n_components]
    exact = (
        special.betaln(alpha / 2, 0.5).sum() + np.log(2 * np.pi * variances).sum() / 2
    )
    exact -= np.log(np.linalg.svd(model.components_, compute_uv=False)).sum()
    value, error = log_partition(model, random_state=0)
    assert abs(value - exact) < 4 * error < 0.1

    sources = model.transform(model.sample(4000, random_state=0))
    for column, a in zip(sources.T, alpha, strict=True):
        truth = stats.beta(a / 2, a / 2)
        assert stats.kstest(special.expit(2 * column), truth.cdf).statistic < 0.03


def test_normalised_models_lack_nothing(X):
    model = make_pipeline(Whitener(), ScoreMatchingGaussian()).fit(X)
    assert log_partition(model) == (0, 0)


@each(MODELS)
def test_samples_are_seeded_and_stay_in_the_subspace(model, X):
    X = (X - X.mean(axis=1, keepdims=True)).astype("float32")
    draws = model.fit(X).sample(7, random_state=3)
    assert (draws.shape, draws.dtype) == ((7, 5), "float32")
    assert_array_equal(draws, model.sample(7, random_state=3))
    assert_allclose(draws.sum(axis=1), 0, atol=1e-4)
    with pytest.raises(ValueError, match="must be <="):
        model.sample(10**12)
