"""Values that stand for lost ones, in whole rows or in single cells."""

import numpy as np
import pytest
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

from skscore import ScoreMatchingICA, Whitener
from skscore._core.data.rows import Rows, Sampler
from skscore._core.ica.fills import find_fills
from tests.cases import COMPLETE, assert_same_sources, each
from tests.core.test_ica_start import events, mix


def fills_in(X):
    sampler = Sampler(Rows(Whitener().fit_transform(X), "float64"))
    return find_fills(sampler, Rows(X, "float64"), 2048)


@each(COMPLETE)
@pytest.mark.parametrize("n_lost", [2, 30, 400])
@pytest.mark.parametrize(("size", "fills"), [(5, [0]), (20, [0]), (5, [0, 1023])])
def test_lost_samples_are_no_source(model, n_lost, size, fills, rng):
    sources = rng.laplace(size=(10_000, size))
    X = mix(sources, rng) + rng.normal(512, 50, size)
    n_lost *= len(fills)
    X[:n_lost] = np.resize(fills, n_lost)[:, None]
    assert_same_sources(model.fit_transform(X)[n_lost:], sources[n_lost:], 0.01)


@pytest.mark.parametrize("lazy", [False, True])
def test_lost_samples_beside_larger_outliers(lazy, rng):
    sources = rng.laplace(size=(4000, 6))
    X = mix(sources, rng) + 100
    X[:200], X[200:220] = 0, 2000 * rng.normal(size=(20, 6))
    given = pytest.importorskip("dask.array").from_array(X, (500, 6)) if lazy else X
    found = ScoreMatchingICA(random_state=0).fit(given).transform(X)
    assert_same_sources(found[220:], sources[220:], 0.01)


def test_lost_samples_beside_a_trigger_that_goes_on(rng):
    sources = np.c_[rng.laplace(size=(10_000, 5)), events(rng, 10_000, 1, 200)]
    X = np.c_[mix(sources[:, :5], rng) + 100, sources[:, 5]]
    X[:500, :5] = 0
    found = ScoreMatchingICA(random_state=0).fit_transform(X)
    assert_same_sources(found[500:], sources[500:], 0.01)


def test_a_few_lost_samples_leave_the_density_alone(rng):
    X = mix(rng.laplace(size=(10_000, 5)), rng) + 500
    clean, torn = (
        ScoreMatchingICA(random_state=0).fit(rows).score_samples(X).mean()
        for rows in (X, np.r_[X, np.zeros((20, 5))])
    )
    assert torn == pytest.approx(clean, abs=0.02)


@pytest.mark.parametrize("fill", [0, -9999])
@pytest.mark.parametrize("share", [0.002, 0.05, 0.3])
@pytest.mark.parametrize("dtype", ["float64", "float32", "int16"])
def test_lost_cells_are_no_sources(fill, share, dtype, rng):
    sources = rng.laplace(size=(10_000, 6))
    X = (100 * mix(sources, rng) + 2000).astype(dtype)
    lost = rng.random(X.shape) < share / 6
    X[lost], whole = fill, ~lost.any(axis=1)
    found = ScoreMatchingICA(random_state=0).fit_transform(X)
    assert_same_sources(found[whole], sources[whole], 0.01)


def test_a_mark_that_one_feature_holds_only_once(rng):
    sources = rng.laplace(size=(10_000, 3))
    X = sources @ [[1, 0.1, 0], [0.1, 1, 1], [0, 0.8, 1]]
    X[0, 0] = X[1:5, 1] = X[5:12, 2] = -9999
    found = ScoreMatchingICA(random_state=0).fit_transform(X)
    assert_same_sources(found[12:], sources[12:], 0.01)


def test_imputed_means_are_no_sources(rng):
    sources = rng.uniform(size=(10_000, 8))
    X = mix(sources, rng)
    holed = np.where(rng.random(X.shape) < 0.03, np.nan, X)
    model = make_pipeline(SimpleImputer(), ScoreMatchingICA(random_state=0))
    assert_same_sources(model.fit(holed).transform(X), sources, 0.002)


@pytest.mark.parametrize("strategy", ["mean", "median"])
def test_imputed_values_among_uncorrelated_features(strategy, rng):
    sources = rng.laplace(size=(5000, 5))
    X = sources @ np.linalg.qr(rng.normal(size=(5, 5))).Q
    lost = rng.random(X.shape) < 0.04
    imputed = SimpleImputer(strategy=strategy).fit_transform(np.where(lost, np.nan, X))
    assert fills_in(imputed)[lost.any(axis=1)].all()


def test_a_few_imputed_values_in_each_of_many_features(rng):
    sources = rng.laplace(size=(10_000, 20))
    X = mix(sources * np.geomspace(1, 0.01, 20), rng)
    holed = np.where(events(rng, 10_000, 20, 6), np.nan, X)
    model = make_pipeline(SimpleImputer(), ScoreMatchingICA(random_state=0))
    assert_same_sources(model.fit(holed).transform(X), sources, 0.01)


def test_both_rails_of_an_amplifier_are_fills(rng):
    sources = rng.laplace(size=(10_000, 6))
    X = mix(sources, rng)
    rail = np.quantile(np.abs(X).max(axis=1), 0.98)
    model = ScoreMatchingICA(random_state=0).fit(X.clip(-rail, rail))
    assert_same_sources(model.transform(X), sources, 0.005)


def test_a_rare_source_that_meets_a_rail_keeps_its_rows(rng):
    blinks = events(rng, 5000, 1, 50) * rng.uniform(20, 40, (5000, 1))
    X = mix(rng.laplace(size=(5000, 5)), rng) + blinks * [2, 1, -1, 1, 0.5]
    X[:, 0] = X[:, 0].clip(max=45)
    assert not fills_in(X).any()


def test_whole_rows_of_marks_beside_a_flag(rng):
    X = np.c_[mix(rng.laplace(size=(5000, 4)), rng), rng.integers(2, size=5000)]
    X[:50] = -999
    assert np.array_equal(fills_in(X), np.arange(5000) < 50)


def test_exactly_the_filled_rows_are_found(rng):
    X = mix(rng.laplace(size=(5000, 5)), rng).round(2)
    assert not fills_in(X).any()
    X[:50, 1], X[40:100, 3] = 99, -99
    assert np.array_equal(fills_in(X), np.arange(5000) < 100)


@pytest.mark.parametrize("n_sources", [2, 3, 8])
def test_sources_at_rest_are_no_fills(n_sources, rng):
    shape = (5000, n_sources)
    assert not fills_in(
        mix(rng.laplace(size=shape) * (rng.random(shape) < 0.3), rng)
    ).any()


@pytest.mark.parametrize("share", [0.01, 0.05, 0.25])
@pytest.mark.parametrize("leak", [0, 0.5])
def test_zeros_that_the_other_features_follow_are_no_fills(share, leak, rng):
    sources = rng.normal(5, 1, (5000, 4)) * (rng.random((5000, 4)) > share)
    X = sources @ (np.eye(4) + leak * np.eye(4, k=1))
    # Only the few rows where two sources of one feature rest look like lost ones.
    assert np.all(np.sum(sources[fills_in(X)] == 0, axis=1) >= 2)
    assert_same_sources(
        ScoreMatchingICA(random_state=0).fit_transform(X), sources, 0.01
    )


@pytest.mark.parametrize("seed", range(6))
def test_sources_that_switch_off_in_sparse_mixtures(seed):
    rng = np.random.default_rng(seed)
    sources = (5 + rng.exponential(size=(3000, 8))) * (rng.random((3000, 8)) < 0.4)
    X = sources @ (np.eye(8) + rng.random((8, 8)) * (rng.random((8, 8)) < 3 / 8))
    assert_same_sources(
        ScoreMatchingICA(random_state=0).fit_transform(X), sources, 1e-4
    )


def test_many_codes_in_one_feature(rng):
    X = mix(rng.laplace(size=(5000, 5)), rng) + 50
    X[:200, 0] = np.resize([-9, -8, -7, -1, 999], 200)
    assert np.array_equal(fills_in(X), np.arange(5000) < 200)


def test_independent_features_that_are_lost_together(rng):
    X = rng.laplace(5, 1, (5000, 4))
    X[:200] = 0
    assert np.array_equal(fills_in(X), np.arange(5000) < 200)


def test_a_skewed_feature_may_be_capped(X, rng):
    X[:, 0] = rng.gamma(0.02, size=len(X)).clip(max=0.5)
    found = ScoreMatchingICA(random_state=0).fit_transform(X)
    assert np.abs(np.corrcoef(X[:, 0], found.T)[0, 1:]).max() > 0.99


def test_discrete_features_hold_no_fills(rng):
    flags = np.c_[events(rng, 5000, 2, 250), events(rng, 5000, 1, 10)].astype(float)
    assert not fills_in(flags).any()
    assert not fills_in(mix(flags, rng)).any()
    spikes = mix(events(rng, 30_000, 3, 150), rng)
    assert not fills_in(np.r_[spikes, 2 * rng.normal(size=(500, 3))]).any()


@pytest.mark.parametrize("seed", range(5))
def test_the_events_of_many_triggers_are_no_fills(seed):
    rng = np.random.default_rng(seed)
    X = mix(events(rng, 8000, 40, 10), rng)
    assert not fills_in(np.r_[X, 20 * X.std(axis=0) * rng.normal(size=(60, 40))]).any()


def test_a_third_of_the_rows_are_enough(rng):
    X = mix(rng.laplace(size=(5000, 20)), rng)
    lost = rng.random(X.shape) < 0.05
    assert np.array_equal(fills_in(np.where(lost, -9999, X)), lost.any(axis=1))


def test_rows_stay_where_nearly_all_hold_a_fill(rng):
    X = mix(rng.laplace(size=(5000, 40)), rng)
    X[rng.random(X.shape) < 0.1] = 0
    assert not fills_in(X).any()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("columns", [2, slice(2, None)])
@pytest.mark.parametrize("fill", [-999_999, 9.97e36])
def test_a_fill_that_hides_the_data_is_named(X, fill, columns, dtype):
    X[:30, columns] = fill
    with pytest.raises(ValueError, match=r"Feature 2 holds the value .* missing data"):
        ScoreMatchingICA().fit(X.astype(dtype))
