import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from skimage import data
from sklearn.feature_extraction.image import extract_patches_2d

from benchmarks.sources import draw_sources
from skscore import DCRemover, OvercompleteICA, ScoreMatchingGaussian, ScoreMatchingICA
from tests.cases import ICAS, MODELS, each

PRIORS = [
    *ICAS,
    OvercompleteICA(density="student_t", random_state=0),
    ScoreMatchingICA(3, random_state=0),
]


def test_the_gaussian_is_wieners_filter(X):
    model = ScoreMatchingGaussian().fit(X + 2)
    gain = np.linalg.solve(model.covariance_ + 1.5**2 * np.eye(5), model.covariance_)
    expected = model.location_ + (X - model.location_) @ gain
    assert_allclose(model.denoise(X, 1.5), expected, atol=1e-10)


def posterior_mean(model, noisy, noise_std):
    axis = np.linspace(-9, 9, 241)
    grid = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    logs = (noisy @ grid.T - np.sum(grid**2, axis=1) / 2) / noise_std**2
    return softmax(logs + model.score_samples(grid), axis=1) @ grid


def two_sources(kind, rng):
    return draw_sources(kind, 5000, 2, rng) @ [[1.0, 0.5], [0.3, 0.8]]


@pytest.mark.parametrize("density", ["adaptive", "logistic", "student_t"])
@pytest.mark.parametrize("kind", ["Laplace", "uniform", "exponential", "bimodal"])
def test_complete_ica_is_near_the_exact_posterior_mean(density, kind, rng):
    clean = two_sources(kind, rng)
    model = ScoreMatchingICA(density=density, random_state=0).fit(clean)
    for noise_std in (0.2, 0.7, 3):
        noisy = clean[:200] + rng.normal(0, noise_std, (200, 2))
        found = model.denoise(noisy, noise_std), posterior_mean(model, noisy, noise_std)
        own, exact = (np.mean((rows - clean[:200]) ** 2) for rows in found)
        assert own < 1.05 * exact


@pytest.mark.parametrize("density", ["adaptive", "logistic", "logcosh", "student_t"])
@pytest.mark.parametrize("kind", ["Laplace", "uniform", "exponential", "log-normal"])
def test_complete_ica_is_no_worse_than_the_gaussian(density, kind, mixing, rng):
    clean = draw_sources(kind, 5000, 5, rng) @ mixing.T
    models = ScoreMatchingICA(density=density, random_state=0), ScoreMatchingGaussian()
    models = [model.fit(clean) for model in models]
    for noise_std in (0.03, 0.5, 2, 10):
        noisy = clean + rng.normal(0, noise_std, clean.shape)
        own, plain = (
            np.mean((m.denoise(noisy, noise_std) - clean) ** 2) for m in models
        )
        # A fixed density with heavy tails has nothing to offer a light-tailed source.
        assert own < plain * (1.02 if kind == "uniform" else 1.005)


@pytest.mark.parametrize("density", ["adaptive", "logistic"])
@pytest.mark.parametrize("kind", ["two peaks", "sparse"])
def test_a_density_of_the_wrong_spread_does_no_harm(density, kind, mixing, rng):
    """Score matching cannot weigh separate peaks, and fits only the bulk of a spike."""
    active = rng.random((6000, 5)) < (0.3 if kind == "two peaks" else 0.1)
    sources = 3 * active * (1 if kind == "two peaks" else rng.normal(size=active.shape))
    clean = rng.normal(sources, 0.1) @ mixing.T
    models = ScoreMatchingICA(density=density, random_state=0), ScoreMatchingGaussian()
    for noise_std in (0.5, 8, 1000):
        noisy = clean + rng.normal(0, noise_std, clean.shape)
        own, plain = (m.fit(clean).denoise(noisy, noise_std) - clean for m in models)
        assert np.mean(own**2) < 1.01 * np.mean(plain**2)


@each(PRIORS[2:4])
@pytest.mark.parametrize("kind", ["Laplace", "uniform", "exponential"])
def test_overcomplete_ica_is_near_the_exact_posterior_mean(model, kind, rng):
    clean = two_sources(kind, rng)
    noisy = clean[:200] + rng.normal(0, 0.5, (200, 2))
    exact = posterior_mean(model.fit(clean), noisy, 0.5)
    assert np.sqrt(np.mean((model.denoise(noisy, 0.5) - exact) ** 2)) < 0.1


@each(PRIORS)
def test_patches_come_out_cleaner_with_their_means_kept(model, rng):
    cuts = extract_patches_2d(data.gravel(), (5, 5), max_patches=5500, random_state=0)
    patches = cuts.reshape(-1, 25).astype(float)
    train, clean = DCRemover().fit_transform(patches[:5000]), patches[-500:]
    noisy = clean + rng.normal(0, 20, clean.shape)
    denoised = model.fit(train).denoise(noisy, 20)
    assert_allclose(denoised.mean(axis=1), noisy.mean(axis=1))
    wiener = ScoreMatchingGaussian().fit(train).denoise(noisy, 20)
    assert np.mean((denoised - clean) ** 2) < 0.5 * 20**2
    assert np.mean((denoised - clean) ** 2) < 1.05 * np.mean((wiener - clean) ** 2)
    assert_allclose(model.denoise(noisy[:1], 20), denoised[:1], atol=1e-6)


@each(MODELS)
def test_the_limits_of_the_noise(model, X):
    X = X.astype("float32")
    model.fit(X)
    assert_allclose(model.denoise(X, 0), X)
    assert_allclose(model.denoise(X, 1e-30), X, atol=1e-5)
    assert np.abs(model.denoise(X, 1e30) - X.mean(axis=0)).max() < 0.5
    assert model.denoise(X, 1).dtype == "float32"
    with pytest.raises(ValueError, match="noise_std"):
        model.denoise(X, -1)
