"""Arrays of other libraries, under array API dispatch."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.base import clone

from skscore import OvercompleteICA, ScoreMatchingGaussian, ScoreMatchingICA
from skscore._core.data.arrays import to_numpy
from tests.cases import ALL, COMPLETE, each

MORE = [
    OvercompleteICA(density="adaptive", tol=0.02, random_state=0),
    ScoreMatchingICA(density="logistic", n_components=3, random_state=0),
]


@pytest.fixture(params=["torch", "array_api_strict"])
def put(request):
    """Turn dispatch on, and return the function that moves an array over."""
    xp = pytest.importorskip(request.param)
    device = "cpu" if request.param == "torch" else xp.Device("device1")
    with config_context(array_api_dispatch=True):
        yield lambda array: xp.asarray(array, device=device)


@each([*ALL, *MORE])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_gives_the_numpy_model_and_stays_on_the_device(model, put, dtype, rng, mixing):
    X = (rng.laplace(size=(20_000, 5)) @ mixing.T).astype(dtype)
    plain, moved = clone(model).fit(X), put(X)
    model.fit(moved)
    calls = {
        "transform": [],
        "score_samples": [],
        "grad_log_density": [],
        "denoise": [1.0],
    }
    for name, args in calls.items():
        if hasattr(model, name):
            result = getattr(model, name)(moved, *args)
            assert (type(result), result.device, result.dtype) == (
                type(moved),
                moved.device,
                moved.dtype,
            )
            if not isinstance(model, OvercompleteICA):
                error = to_numpy(result) - getattr(plain, name)(X, *args)
                assert np.abs(error).mean() < 5e-3
    if hasattr(model, "score"):
        assert_allclose(model.score(moved), plain.score(X), rtol=1e-2)
        assert model.sample(3).device == model.loss_curve_.device == moved.device


@each([ScoreMatchingGaussian(0.1), OvercompleteICA(random_state=0)])
def test_a_stream_goes_on_from_arrays_on_the_device(model, put, X):
    plain = clone(model)
    for chunk in np.split(X, 2):
        model.partial_fit(put(chunk))
        plain.partial_fit(chunk)
    assert_allclose(model.score(put(X)), plain.score(X), rtol=1e-3)


@each(COMPLETE)
def test_heavy_tails_and_bad_values(model, put, rng):
    X = rng.standard_cauchy((3000, 3))
    assert model.fit(put(X)).converged_
    X[5, 1] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        model.fit(put(X))
