"""Invariances, on seeded random problems."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from skscore import ScoreMatchingGaussian, Whitener
from tests.cases import COMPLETE, LINEAR, assert_same_sources, each

EXACT = [ScoreMatchingGaussian(), ScoreMatchingGaussian(0.1)]


@pytest.fixture(params=range(4))
def X(request):
    rng = np.random.default_rng(request.param)
    n_samples, size = rng.integers([1500, 2], [4000, 7])
    draws = [rng.laplace, rng.uniform, rng.exponential]
    sources = np.column_stack(
        [draws[rng.integers(3)](size=n_samples) for _ in range(size)]
    )
    return sources @ (np.eye(size) + 0.4 * rng.normal(size=(size, size))) + rng.normal(
        size=size
    )


@each([*EXACT, *COMPLETE])
def test_rescaling_shifts_the_log_density_by_its_jacobian(model, X, rng):
    units = 10 ** rng.uniform(-6, 6, X.shape[1]) * rng.choice([-1, 1], X.shape[1])
    plain, scaled = clone(model).fit(X), model.fit(X * units)
    shift = scaled.score_samples(X * units) - plain.score_samples(X)
    assert_allclose(shift.mean(), -np.log(np.abs(units)).sum(), atol=0.01)
    assert_allclose(scaled.score(X * units), plain.score(X), rtol=0.02)


@each([Whitener(), *COMPLETE])
def test_rotation_leaves_the_outputs(model, X, rng):
    rotation = np.linalg.qr(rng.normal(size=(X.shape[1],) * 2)).Q
    assert_same_sources(model.fit_transform(X @ rotation), model.fit_transform(X))


@each([Whitener(), *EXACT, *COMPLETE])
def test_row_order_leaves_the_outputs(model, X):
    ordered = clone(model).fit(X[np.argsort(X[:, 0])])
    assert_same_sources(ordered.transform(X), model.fit_transform(X))


@each(LINEAR)
def test_new_rows_make_a_round_trip(model, X):
    model.fit(X[:1000])
    assert_allclose(model.inverse_transform(model.transform(X)), X, atol=1e-9)


@each([Whitener(), *EXACT])
def test_any_chunks_give_the_whole(model, X, rng):
    for chunk in np.split(
        X, np.sort(rng.choice(np.arange(1, len(X)), 5, replace=False))
    ):
        model.partial_fit(chunk)
    assert_allclose(model.transform(X), clone(model).fit_transform(X), atol=1e-6)
