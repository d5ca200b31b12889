"""Outliers and fills, where the sources span fewer directions than the features."""

import mne
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import subspace_angles
from scipy.stats import multivariate_normal
from sklearn.decomposition import PCA

from skscore import ScoreMatchingICA
from skscore.metrics import amari_distance
from skscore.mne import to_mne_ica
from tests.cases import assert_same_sources, differences
from tests.core.test_ica_start import events

N_ROWS, N_FAULTS = 6000, 60


def spoil(X, fault, rng):
    """Damage the first rows."""
    X, first = X.copy(), np.arange(N_FAULTS)
    if fault == "outliers":
        X[first] += 30 * X.std() * rng.normal(size=X[first].shape)
    elif fault == "dropouts":
        X[first] = 0
    else:
        X[first, first % X.shape[1]] = -9999
    return X


def recording(rng, n_channels, noise=0.0):
    sources, maps = rng.laplace(size=(N_ROWS, 4)), rng.normal(size=(n_channels, 4))
    X = sources @ maps.T + rng.normal(40, noise, (N_ROWS, n_channels))
    return X, sources, maps


@pytest.mark.parametrize("fault", ["outliers", "dropouts", "marks"])
@pytest.mark.parametrize("n_channels", [5, 9])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_faults_that_raise_the_rank_get_components_of_their_own(
    fault, n_channels, dtype, rng
):
    clean, sources, _ = recording(rng, n_channels)
    X = spoil(clean, fault, rng).astype(dtype)
    model = ScoreMatchingICA(random_state=0).fit(X)
    found = model.transform(X.astype(float))
    assert_allclose(model.inverse_transform(found), X, atol=1e-2)
    assert_allclose(found.std(axis=0), 1, rtol=1e-3)
    live = np.argsort(found[N_FAULTS:].std(axis=0))[-4:]
    assert_same_sources(found[N_FAULTS:, live], sources[N_FAULTS:], 0.01)
    scores = model.score_samples(X)
    assert -1e4 < scores.min() < scores[:N_FAULTS].max() < np.median(scores)


@pytest.mark.parametrize("fault", ["outliers", "dropouts", "marks"])
@pytest.mark.parametrize("n_components", [4, 0.99])
@pytest.mark.parametrize("noise", [0, 0.05])
def test_faults_do_not_choose_the_principal_axes(fault, n_components, noise, rng):
    clean, sources, maps = recording(rng, 12, noise)
    X = spoil(clean, fault, rng)
    model = ScoreMatchingICA(n_components, random_state=0).fit(X)
    found = model.transform(X)
    assert_same_sources(found[N_FAULTS:], sources[N_FAULTS:], 0.01)
    assert subspace_angles(model.mixing_, maps).max() < 0.01
    assert_allclose(
        model.inverse_transform(found)[N_FAULTS:], clean[N_FAULTS:], atol=0.3
    )
    assert_allclose([found.mean(axis=0) + 1, found.std(axis=0)], 1, rtol=1e-6)


@pytest.mark.parametrize("spread", [0, 0.1])
def test_a_mark_is_one_in_a_flag_too(spread, rng):
    clean, sources, _ = recording(rng, 12, 0.05)
    flag = spread * rng.integers(2, size=N_ROWS)
    X = spoil(np.c_[clean, flag], "marks", rng)
    found = ScoreMatchingICA(0.99, random_state=0).fit_transform(X)
    assert_same_sources(found[N_FAULTS:], sources[N_FAULTS:], 0.01)


def test_harmless_fills_leave_the_principal_axes_alone(rng):
    X = recording(rng, 12, 0.05)[0]
    X[:N_FAULTS, 0] = 40
    model, pca = ScoreMatchingICA(3, random_state=0).fit(X), PCA(3).fit(X)
    assert subspace_angles(model.mixing_, pca.components_.T).max() < 1e-8
    assert_allclose(model.mean_, pca.mean_)


def test_that_model_is_still_a_density(rng):
    X = spoil(recording(rng, 7, 0.1)[0], "outliers", rng)
    model = ScoreMatchingICA(4, random_state=0).fit(X)
    draws = model.sample(100_000, random_state=0)
    slopes = differences(model.score_samples, draws[:5])
    assert_allclose(model.grad_log_density(draws[:5]), slopes, atol=1e-4)
    # Under the model, the ratio of a narrower density to it averages 1.
    narrow = multivariate_normal(draws.mean(axis=0), np.cov(draws.T) / 2)
    ratios = np.exp(narrow.logpdf(draws) - model.score_samples(draws))
    assert ratios.mean() == pytest.approx(1, abs=0.05)


def test_mne_finds_the_same_sources_in_those_directions(rng):
    X = 1e-6 * spoil(recording(rng, 9, 0.1)[0], "outliers", rng)
    model, info = ScoreMatchingICA(4, random_state=0), mne.create_info(9, 100, "eeg")
    ica, raw = to_mne_ica(model.fit(X), info), mne.io.RawArray(X.T, info)
    assert_allclose(ica.get_sources(raw).get_data().T, model.transform(X), atol=1e-6)
    assert_allclose(ica.apply(raw.copy()).get_data().T, X, atol=1e-12)


def test_triggers_of_one_event_each_are_told_apart(rng):
    sources = np.c_[rng.laplace(size=(N_ROWS, 4)), events(rng, N_ROWS, 3, 1)]
    X = sources @ rng.normal(size=(7, 7))
    assert_same_sources(
        ScoreMatchingICA(random_state=0).fit_transform(X), sources, 0.01
    )


def test_a_warm_start_goes_on_from_such_a_fit(rng):
    clean, _, maps = recording(rng, 6)
    X = spoil(clean, "outliers", rng)
    model = ScoreMatchingICA(warm_start=True, random_state=0).fit(X).fit(X)
    responses = model.components_ @ maps
    live = np.argsort(np.abs(responses).max(axis=1))[-4:]
    assert amari_distance(model.components_[live], maps) < 0.03
