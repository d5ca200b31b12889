import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import (
    MinMaxScaler,
    Normalizer,
    PowerTransformer,
    QuantileTransformer,
    StandardScaler,
)

from skscore import DCRemover, OvercompleteICA, ScoreMatchingGaussian, Whitener
from skscore.metrics import amari_distance, log_likelihood, score_matching_loss


def test_amari_distance_runs_from_zero_to_one(mixing):
    reordered = np.linalg.inv(mixing)[::-1] * [[2], [-1], [5], [1], [-3]]
    assert amari_distance(reordered, mixing) == pytest.approx(0, abs=1e-12)
    assert amari_distance(np.ones((3, 3)), np.eye(3)) == 1
    assert amari_distance([[1, 0.2], [0, 1]], np.eye(2)) == pytest.approx(0.1)
    with pytest.raises(ValueError, match="shape"):
        amari_distance(np.eye(2), np.eye(3))


def test_loss_of_a_pipeline_is_in_its_last_steps_coordinates(X):
    model = make_pipeline(Whitener(), make_pipeline(ScoreMatchingGaussian())).fit(X)
    assert score_matching_loss(model, X) == pytest.approx(-2.5)
    with pytest.raises(TypeError, match="Whitener"):
        score_matching_loss(model[0], X)


@pytest.mark.parametrize(
    "steps",
    [
        [],
        [Whitener()],
        [Whitener(method="zca")],
        [StandardScaler(), "passthrough", Whitener(5)],
        [MinMaxScaler(), PCA(whiten=True)],
    ],
    ids=repr,
)
def test_log_likelihood_is_in_the_units_of_x(X, steps):
    X = X * [1, 10, 100, 3, 0.1] + 7
    train, test = np.split(X, 2)
    truth = multivariate_normal(train.mean(axis=0), np.cov(train.T, bias=True), True)
    truth = truth.logpdf(test).mean()
    model = clone(make_pipeline(*steps, ScoreMatchingGaussian())).fit(train)
    assert log_likelihood(model, test) == pytest.approx(truth, abs=1e-4)


@pytest.mark.parametrize("off", [0, 0.1])
@pytest.mark.parametrize("step", [Whitener(), Whitener(method="zca")], ids=repr)
def test_log_likelihood_on_and_off_a_subspace(X, step, off):
    X = np.c_[X, 3 * X[:, 0], np.zeros(len(X))]
    plain = ScoreMatchingGaussian().fit(X)
    piped = make_pipeline(clone(step), ScoreMatchingGaussian()).fit(X)
    assert log_likelihood(piped, X + off) == pytest.approx(
        plain.score_samples(X + off).mean(), rel=1e-8
    )


def test_log_likelihood_refuses_what_rounding_would_hide(X):
    for step, extra in [(PCA(), X.sum(axis=1)), (PCA(5), 1e5 + X[::-1, 0] / 100)]:
        model = make_pipeline(step, ScoreMatchingGaussian()).fit(np.c_[X, extra])
        with pytest.raises(ValueError, match="cannot account for PCA"):
            log_likelihood(model, np.c_[X, extra])


def test_log_likelihood_compares_whitening_with_none_in_a_search(X):
    steps = [("dc", DCRemover()), ("white", None), ("model", ScoreMatchingGaussian())]
    grid = {
        "white": [Whitener(), StandardScaler(), "passthrough"],
        "model": [ScoreMatchingGaussian(), OvercompleteICA(random_state=0)],
    }
    search = GridSearchCV(Pipeline(steps), grid, scoring=log_likelihood, cv=2)
    search.fit(pd.DataFrame(X, columns=list("abcde")))
    gaussian, overcomplete = search.cv_results_["mean_test_score"].reshape(2, 3)
    assert np.ptp(gaussian) < 1e-8
    assert np.all(np.abs(overcomplete - gaussian - 0.1) < 0.1)


@pytest.mark.parametrize(
    "step",
    [Whitener(3), PCA(3), PowerTransformer(), Normalizer(), QuantileTransformer()],
    ids=repr,
)
def test_log_likelihood_names_a_step_that_it_cannot_account_for(X, step):
    model = make_pipeline(clone(step), ScoreMatchingGaussian()).fit(X)
    with pytest.raises(ValueError, match=f"cannot account for {type(step).__name__}"):
        log_likelihood(model, X)
