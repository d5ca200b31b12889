import numpy as np
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal
from sklearn.covariance import EmpiricalCovariance

from skscore import ScoreMatchingGaussian


def test_equals_maximum_likelihood(X):
    ours, theirs = ScoreMatchingGaussian().fit(X + 3), EmpiricalCovariance().fit(X + 3)
    for name in ["location_", "covariance_", "precision_"]:
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-10)
    assert_allclose(ours.mahalanobis(X), theirs.mahalanobis(X))
    assert_allclose(np.sum(ours.transform(X) ** 2, axis=1), theirs.mahalanobis(X))


def test_log_density_is_scipys_also_on_a_subspace(X):
    for data in [X, X - X.mean(axis=1, keepdims=True)]:
        model = ScoreMatchingGaussian().fit(data)
        truth = multivariate_normal(
            model.location_, model.covariance_, allow_singular=True
        )
        assert_allclose(model.score_samples(data), truth.logpdf(data))


def test_score_has_a_closed_form(X):
    expected = (np.trace(np.linalg.inv(np.corrcoef(X.T))) - 5) / 2
    assert_allclose(ScoreMatchingGaussian().fit(X).score(X), expected)


def test_samples_have_the_fitted_moments(X):
    model = ScoreMatchingGaussian().fit(X + 3)
    white = model.transform(model.sample(50_000, random_state=0))
    assert_allclose(white.T @ white / len(white), np.eye(5), atol=0.03)
