"""Samples and normalisers of overcomplete models, against exact answers."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn.pipeline import make_pipeline

from skscore import OvercompleteICA, ScoreMatchingGaussian, Whitener
from skscore._core.data.arrays import unit_rows
from skscore._core.experts.product import Experts
from skscore._core.experts.sampling import draw, log_normaliser
from skscore.densities import StudentT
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


def heavy_tailed(rng, repeated):
    """Return Student experts with almost no integral, and the log of that integral."""
    units, scales = unit_rows(rng.normal(size=(12, 12))), rng.uniform(5, 20, 12)
    weights = rng.uniform(0.32, 0.4, 12)
    exact = np.sum(special.betaln(0.5, 2 * weights - 0.5) + np.log(3**0.5 / scales))
    square = Experts(units, scales, weights, StudentT())
    owners = np.r_[:12, :repeated]
    shared = (weights / np.bincount(owners))[owners]
    model = Experts(units[owners], scales[owners], shared, StudentT())
    return square, model, exact - np.linalg.slogdet(units).logabsdet


@pytest.mark.parametrize("repeated", [0, 3, 12])
def test_power_tails_are_counted_and_drawn(repeated, rng):
    square, model, exact = heavy_tailed(rng, repeated)
    value, error = log_normaliser(model, rng)
    assert abs(value - exact) < 3 * error < 0.01
    degrees = 4 * square.weights - 1
    y = draw(model, 2000, rng) @ square.filters.T
    beyond = 2 * stats.t.sf(np.abs(y) * np.sqrt(degrees / 3), degrees)
    assert np.mean(beyond < 0.1) == pytest.approx(0.1, rel=0.1)
    assert np.mean(beyond < 0.01) == pytest.approx(0.01, rel=0.3)


def test_the_stated_error_is_honest(rng):
    """Each line has a second expert of another width, so quadrature is exact."""
    square, model, _ = heavy_tailed(rng, 12)
    model = replace(model, scales=model.scales * np.repeat([1, 0.1], 12))
    t = np.linspace(-60, 60, 4001)[:, None]
    logs = model.weights * StudentT().log_density(np.sinh(t) / 100 * model.scales)
    logs = logs[:, :12] + logs[:, 12:] + np.log(np.cosh(t) / 100 * 0.03)
    exact = special.logsumexp(logs, axis=0).sum()
    exact -= np.linalg.slogdet(square.directions).logabsdet
    values, errors = np.transpose([log_normaliser(model, rng) for _ in range(10)])
    assert np.sqrt(np.mean(((values - exact) / errors) ** 2)) < 1.7
    assert errors.max() < 0.1
