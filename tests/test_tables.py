"""The models as densities of rounded, tied and short tables."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_digits, load_iris, load_wine

from skscore import OvercompleteICA, ScoreMatchingGaussian, ScoreMatchingICA
from skscore._core.data.rounding import rounding_steps
from skscore.metrics import amari_distance, log_likelihood
from tests.cases import COMPLETE, each

TABLES = {
    "counts": lambda rng: rng.poisson(0.3, (3000, 4)) + (rng.random((3000, 1)) < 0.02),
    "flags": lambda rng: rng.random((3000, 4)) < 0.5,
    "rare flags": lambda rng: rng.random((3000, 4)) < [0.01, 0.03, 0.1, 0.3],
    "imputed": lambda rng: np.where(
        rng.random((3000, 4)) < 0.02, 0.2, rng.random((3000, 4)) < 0.2
    ),
    "ratings": lambda rng: rng.integers(1, 6, (3000, 4)),
}


def spread(X, rng):
    return X + rng.uniform(-0.5, 0.5, X.shape)


def test_the_steps_of_columns_as_tables_hold_them(rng):
    X = np.c_[
        rng.normal(size=50_000),
        np.ones(50_000),
        rng.normal(size=50_000).round(1) * 0.3 + 0.1,
        np.where(rng.random(50_000) < 0.1, 40.03, rng.integers(18, 80, 50_000)),
        np.arange(50_000) == 31_415,
    ]
    assert_allclose(rounding_steps(X, X.std(axis=0) > 0), [0, 0, 0.03, 1, 1], atol=1e-4)


@pytest.mark.parametrize("kind", TABLES)
def test_ica_is_the_likeliest_on_tied_values_and_score_agrees(kind, rng):
    train, test = np.split(TABLES[kind](rng).astype(float), [2000])
    models = [
        ScoreMatchingICA(random_state=0).fit(train),
        ScoreMatchingGaussian().fit(train),
        OvercompleteICA(random_state=0).fit(train),
    ]
    blurred = spread(test, rng)
    assert np.argmax([log_likelihood(model, blurred) for model in models]) == 0
    assert np.argmax([model.score(test) for model in models]) == 0


@pytest.mark.parametrize("density", ["logcosh", "student_t", "adaptive"])
@pytest.mark.parametrize("kind", ["counts", "rare flags"])
def test_overcomplete_widths_stay_above_the_rounding(density, kind, rng):
    X = TABLES[kind](rng)
    model = OvercompleteICA(density=density, random_state=0).fit(X)
    blurred = spread(X, rng)
    gaussian = ScoreMatchingGaussian().fit(blurred)
    assert log_likelihood(model, blurred) > log_likelihood(gaussian, blurred) - 0.4
    assert_allclose(model.transform(X).var(axis=0), 1)


@pytest.mark.filterwarnings("ignore:.*did not converge")  # J has no minimum on ties
def test_fixed_widths_stay_above_the_rounding(rng):
    model = ScoreMatchingICA(density="student_t", random_state=0)
    filters = model.fit(TABLES["counts"](rng)).components_ * model.scales_[:, None]
    assert np.square(filters).sum(axis=1).max() / 12 == pytest.approx(1)


def test_digits_are_likelier_than_under_a_gaussian_of_their_cells(rng):
    train, test = np.split(rng.permutation(load_digits().data), [1200])
    varies = train.std(axis=0) > 0
    train, test = train[:, varies], spread(test[:, varies], rng)
    gaussian = ScoreMatchingGaussian().fit(spread(train, rng))
    model = ScoreMatchingICA(random_state=0).fit(train)
    assert log_likelihood(model, test) > log_likelihood(gaussian, test) + 2


@pytest.mark.parametrize("load", [load_iris, load_wine])
def test_short_tables_lose_nothing_to_the_gaussian(load, rng):
    gains = []
    for _ in range(10):
        train, test = np.split(rng.permutation(load().data), [100])
        fits = ScoreMatchingICA(random_state=0), ScoreMatchingGaussian()
        gains.append(np.subtract(*(log_likelihood(m.fit(train), test) for m in fits)))
    assert np.mean(gains) > -0.05


def test_sources_without_shape_make_the_gaussian(rng):
    X = rng.normal(size=(60, 12))
    own, plain = ScoreMatchingICA(random_state=0).fit(X), ScoreMatchingGaussian().fit(X)
    assert_allclose(own.score_samples(X), plain.score_samples(X), atol=0.01)


@each(COMPLETE)
@pytest.mark.parametrize("share", [0.5, 0.005])
@pytest.mark.parametrize("whole", [False, True])
def test_discrete_sources_still_separate_sharply(model, share, whole, rng):
    mixing = np.eye(4) + np.triu(np.ones((4, 4))) if whole else rng.normal(size=(4, 4))
    X = (rng.random((5000, 4)) < share) @ mixing.T
    assert amari_distance(model.fit(X).components_, mixing) < 0.002


@pytest.mark.parametrize("seed", range(3))
def test_a_trigger_that_bleeds_into_dependent_channels_stays_apart(seed):
    rng = np.random.default_rng(seed)
    sources = rng.laplace(size=(20_000, 4))
    sources[:, 1] += sources[:, 0] ** 2 / 2
    sources[:, 3] += np.abs(sources[:, 0] + sources[:, 2])
    trigger = rng.random((20_000, 1)) < 0.005
    channels = sources @ rng.normal(size=(4, 4)) + 10 * trigger * rng.normal(size=4)
    found = ScoreMatchingICA(random_state=0).fit_transform(np.c_[channels, trigger])
    likeness = np.sort(np.abs(np.corrcoef(trigger.T, found.T)[0, 1:]))
    assert likeness[-1] > 0.999
    assert likeness[-2] < 0.03
