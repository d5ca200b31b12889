import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from skscore import OvercompleteICA, ScoreMatchingICA
from skscore.densities import Density, LogCosh, Logistic, StudentT, WidthMixture
from skscore.metrics import amari_distance, score_matching_loss


class Gumbel(Density):
    def log_density(self, s):
        return -s - np.exp(-s)

    def derivatives(self, s):
        return np.exp(-s) - 1, -np.exp(-s), np.exp(-s)


@pytest.mark.parametrize(
    "density",
    [LogCosh(), Logistic(), StudentT(), WidthMixture._with(np.array([[1.0, 2, 3]]))],
    ids=repr,
)
def test_derivatives_match_finite_differences(density):
    s = np.linspace(-6, 6, 41)[:, None]
    up, down = (density.evaluate(s + h, 0, 1, 2) for h in (1e-6, -1e-6))
    assert_allclose(density.derivatives(s), np.subtract(up, down) / 2e-6, atol=1e-7)


def test_logistic_is_scipys_with_unit_variance():
    s = np.linspace(-500, 500, 1001)
    truth = stats.logistic(scale=3**0.5 / np.pi)
    assert_allclose(Logistic().log_density(s), truth.logpdf(s))


def test_student_t_is_scipys_less_a_constant():
    s = np.linspace(-500, 500, 1001)
    assert np.ptp(StudentT().log_density(s) - stats.t(3).logpdf(s)) < 1e-12


def test_the_sign_rule_leaves_a_users_skewed_density_intact(rng):
    mixing = -np.eye(2) - 0.3
    X = rng.gumbel(size=(5000, 2)) @ mixing.T
    start = np.linalg.inv(mixing)
    model = ScoreMatchingICA(density=Gumbel(), whiten=False, w_init=start).fit(X)
    assert amari_distance(model.components_, mixing) < 0.1
    assert_allclose(score_matching_loss(model, X), model.loss_curve_[-1])


@pytest.mark.parametrize("estimator", [ScoreMatchingICA, OvercompleteICA])
def test_wrong_derivatives_are_refused(estimator, X):
    class Wrong(Gumbel):
        def log_density(self, s):
            return -(s**2)

    with pytest.raises(ValueError, match="Derivative 1 of Wrong"):
        estimator(density=Wrong()).fit(X)


class Gentle(LogCosh):
    def log_density(self, s):
        return super().log_density(s / 2)


class WhollyGentle(Gentle):
    def derivatives(self, s):
        return [d / 2**k for k, d in enumerate(super().derivatives(s / 2), 1)]


class Overriding(WhollyGentle):
    def evaluate(self, s, *orders):
        return super().evaluate(s, *orders)


@pytest.mark.parametrize("subclass", [WhollyGentle, Overriding])
def test_a_subclass_is_fitted_as_itself(X, subclass):
    with pytest.raises(ValueError, match="finite differences"):
        ScoreMatchingICA(density=Gentle()).fit(X)
    own, parent = (
        ScoreMatchingICA(density=density, tol=1e-7, random_state=0).fit(X)
        for density in (subclass(), LogCosh())
    )
    assert_allclose(own.scales_, 2 * parent.scales_, rtol=1e-4)
    assert_allclose(own.score_samples(X), parent.score_samples(X), atol=1e-3)


def test_an_evaluate_that_is_not_the_log_density_is_refused(X):
    class Split(Gentle):
        def evaluate(self, s, *orders):
            return LogCosh().evaluate(s, *orders)

    with pytest.raises(ValueError, match="disagree"):
        ScoreMatchingICA(density=Split()).fit(X)
