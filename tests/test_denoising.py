import numpy as np
import pytest
from numpy.testing import assert_allclose
from skimage import data
from sklearn.feature_extraction.image import extract_patches_2d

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


@each(PRIORS[:4])
@pytest.mark.parametrize("kind", ["laplace", "uniform", "exponential"])
def test_near_the_posterior_mean_by_quadrature(model, kind, rng):
    clean = getattr(rng, kind)(size=(5000, 2)) @ [[1.0, 0.4], [-0.3, 0.8]]
    clean = (clean - clean.mean(axis=0)) / clean.std()
    noisy = clean[:200] + rng.normal(0, 0.5, (200, 2))
    axis = np.linspace(-9, 9, 181)
    grid = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    distances = np.sum((noisy[:, None] - grid) ** 2, axis=2)
    posterior = np.exp(model.fit(clean).score_samples(grid) - distances / 0.5)
    exact = posterior @ grid / posterior.sum(axis=1, keepdims=True)
    assert np.sqrt(np.mean((model.denoise(noisy, 0.5) - exact) ** 2)) < 0.15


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
