"""Which rows count in complete ICA, and its rough separation."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import detrend
from threadpoolctl import threadpool_limits

from benchmarks.sources import draw_sources
from skscore import ScoreMatchingICA
from skscore._core.data.rows import Rows, Sampler
from skscore._core.ica.silence import find_silence
from tests.cases import COMPLETE, assert_same_sources, each


def mix(sources, rng):
    return sources @ rng.normal(size=(sources.shape[1],) * 2)


def events(rng, n_rows, n_sources, count):
    return rng.permuted(np.tile(np.arange(n_rows) < count, (n_sources, 1)), axis=1).T


def test_a_subsample_keeps_rare_rows_and_weighs_them_back(rng):
    z = np.c_[rng.normal(size=(200_000, 3)), 200 * events(rng, 200_000, 1, 5)]
    sample = Sampler(Rows(z, "float64")).draw(2000)
    assert abs(len(sample) - 2000) < 400
    assert np.count_nonzero(sample.data[:, 3]) == 5
    (second,) = sample.mean(lambda block, weight: [weight @ block**2])
    assert_allclose(second, 1, atol=0.1)


@each(COMPLETE)
@pytest.mark.parametrize("count", [1, 10])
def test_a_trigger_column_is_one_source(model, count, rng):
    sources = np.c_[rng.laplace(size=(20_000, 7)), events(rng, 20_000, 1, count)]
    X = np.c_[mix(sources[:, :7], rng), sources[:, 7]]
    assert_same_sources(model.fit_transform(X), sources, 0.01)


@each(COMPLETE)
@pytest.mark.parametrize(("n_rows", "count"), [(30_000, 60), (100_000, 10)])
def test_sources_that_are_all_rare(model, n_rows, count, rng):
    sources = events(rng, n_rows, 6, count)
    assert_same_sources(model.fit_transform(mix(sources, rng)), sources)


@each(COMPLETE)
@pytest.mark.parametrize("kind", ["Laplace", "uniform", "exponential"])
@pytest.mark.parametrize(("gain", "offset"), [(0, 0), (0.01, 0), (0, 3)])
def test_silence_in_nine_rows_of_ten(model, kind, gain, offset, rng):
    sources = draw_sources(kind, 20_000, 6, rng)
    X = mix(sources, rng) + offset
    X[2000:] *= gain
    assert_same_sources(model.fit(X).transform(X[:2000]), sources[:2000], 0.01)


@pytest.mark.parametrize(("size", "n_outliers"), [(3, 8), (5, 20)])
def test_outliers_that_line_up_or_hide_others_beside_silence(size, n_outliers):
    missed = 0
    for rng in map(np.random.default_rng, range(40)):
        sources = rng.laplace(size=(2000, size))
        sources[800:] = 0
        X = mix(sources, rng)
        X[:n_outliers] = 30 * X.std(axis=0) * rng.normal(size=(n_outliers, size))
        found = ScoreMatchingICA(random_state=0).fit_transform(X)
        match = np.corrcoef(found[n_outliers:].T, sources[n_outliers:].T)[size:, :size]
        missed += np.abs(match).max(axis=1).min() < 0.95
    assert missed <= 1


@each(COMPLETE)
@pytest.mark.parametrize("kind", ["Laplace", "uniform"])
@pytest.mark.parametrize(("size", "n_outliers"), [(6, 200), (20, 10), (20, 30)])
def test_outliers_are_left_out_and_score_lowest(model, kind, size, n_outliers, rng):
    sources = draw_sources(kind, 10_000, size, rng)
    X = mix(sources, rng)
    X[:n_outliers] = 20 * X.std(axis=0) * rng.normal(size=(n_outliers, size))
    found = model.fit_transform(X)
    assert_same_sources(found[n_outliers:], sources[n_outliers:], 0.01)
    assert np.argsort(model.score_samples(X))[:n_outliers].max() == n_outliers - 1


@pytest.mark.parametrize(("size", "noise"), [(5, 0.5), (20, 2)])
def test_silence_whose_noise_is_strong_in_one_direction(size, noise, rng):
    sources = draw_sources("uniform", 5000, size, rng)
    heard = np.r_[sources, np.zeros_like(sources)]
    heard += np.r_[noise, [0.03] * (size - 1)] * rng.normal(size=heard.shape)
    found = ScoreMatchingICA(random_state=0).fit_transform(mix(heard, rng))
    assert_same_sources(found[:5000], heard[:5000], 0.02)


def test_silence_whose_noise_varies_in_level(rng):
    sources = draw_sources("uniform", 700, 16, rng)
    X = np.r_[sources, np.zeros((300, 16))]
    X += 0.1 * rng.laplace(size=(1000, 1)) * rng.normal(size=X.shape)
    found = ScoreMatchingICA(random_state=0).fit_transform(mix(X, rng))
    assert_same_sources(found[:700], X[:700], 0.05)


@pytest.mark.parametrize("noise", [0, 0.001])
def test_silence_in_24_rows_of_25(noise, rng):
    sources = draw_sources("uniform", 2000, 5, rng)
    X = np.r_[mix(sources, rng), noise * rng.normal(size=(48_000, 5))]
    found = ScoreMatchingICA(random_state=0).fit_transform(X)
    assert_same_sources(found[:2000], sources, 0.01)


@pytest.mark.parametrize("gain", [0, 1e-3])
def test_the_only_loud_rows_are_no_outliers(gain, rng):
    sources = rng.laplace(size=(20_000, 4))
    X = mix(sources, rng)
    X[1000:] = gain * rng.normal(size=(19_000, 4))
    found = ScoreMatchingICA(random_state=0).fit_transform(X)
    assert_same_sources(found[:1000], sources[:1000], 0.02)


@pytest.mark.parametrize("size", [2, 3, 5])
@pytest.mark.parametrize("kind", ["Laplace", "uniform", "exponential"])
def test_outliers_among_few_sources(size, kind):
    for rng in map(np.random.default_rng, range(6)):
        sources = draw_sources(kind, 10_000, size, rng)
        X = mix(sources, rng)
        X[:200] = 20 * X.std(axis=0) * rng.normal(size=(200, size))
        found = ScoreMatchingICA(random_state=0).fit_transform(X)
        assert_same_sources(found[200:], sources[200:], 0.01)


@pytest.mark.parametrize("seed", range(3))
def test_a_trigger_is_no_outlier_among_outliers(seed):
    rng = np.random.default_rng(seed)
    sources = np.c_[rng.laplace(size=(20_000, 9)), events(rng, 20_000, 1, 20)]
    X = mix(sources, rng)
    X[:100] = 20 * X.std(axis=0) * rng.normal(size=(100, 10))
    found = ScoreMatchingICA(random_state=0).fit_transform(X)
    assert_same_sources(found[100:], sources[100:], 0.01)


@pytest.mark.parametrize("seed", range(3))
def test_many_light_tailed_sources_in_few_rows(seed):
    rng = np.random.default_rng(seed)
    sources = rng.uniform(size=(2000, 50))
    found = ScoreMatchingICA(random_state=0).fit_transform(mix(sources, rng))
    assert_same_sources(found, sources, 0.03)


def test_sources_that_only_skew_tells_apart(rng):
    sources = draw_sources("skewed mixture", 10_000, 40, rng)
    found = ScoreMatchingICA(random_state=0).fit_transform(mix(sources, rng))
    assert_same_sources(found, sources, 0.01)


@pytest.mark.parametrize("size", [2, 3, 5])
@pytest.mark.parametrize(("share", "n_rows"), [(0.3, 4000), (0.2, 4000), (0.1, 9000)])
def test_the_main_peaks_of_all_sources_are_no_silence(size, share, n_rows):
    for rng in map(np.random.default_rng, range(5)):
        sources = rng.normal(rng.random((n_rows, size)) < share, 0.07)
        found = ScoreMatchingICA(random_state=rng).fit_transform(mix(sources, rng))
        assert_same_sources(found, sources, 0.01)


def test_one_of_several_equal_clusters_is_no_silence():
    for rng in map(np.random.default_rng, range(10)):
        angles = rng.integers(5, size=2000) * 2 * np.pi / 5
        z = np.c_[np.cos(angles), np.sin(angles)] * 2**0.5
        assert not find_silence(Sampler(Rows(z, "float64")), np.eye(2)).any()


def test_no_subsample_aliases_short_periods(rng):
    phases = np.outer(np.arange(2**19), [np.pi / 2, np.pi / 4]) + rng.uniform(size=2)
    sources = np.c_[np.sin(phases), rng.laplace(size=2**19)]
    found = ScoreMatchingICA(random_state=0).fit_transform(mix(sources, rng))
    assert_same_sources(found, sources)


@pytest.mark.parametrize("name", ["eeg_motor", "patches"])
def test_one_seed_repeats_in_any_unit_and_thread_count(name, real_data, patches):
    """Such data has many minima, so rounding must not decide among them."""
    X = patches if name == "patches" else detrend(real_data(name)["X"], axis=0)
    model = ScoreMatchingICA(random_state=0)
    found = model.fit_transform(X)
    assert_same_sources(model.fit_transform(X * 1e-6), found, 0.01)
    units = np.geomspace(1, 1e6, X.shape[1])
    assert_same_sources(model.fit_transform(X * units), found, 0.01)
    with threadpool_limits(1):
        assert_same_sources(model.fit_transform(X), found, 0.01)
