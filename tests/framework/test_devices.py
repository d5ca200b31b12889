"""Arrays of other libraries, under array API dispatch."""

import matplotlib.pyplot as plt
import mne
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.utils._array_api import move_estimator_to

from skscore import (
    OvercompleteICA,
    ScoreMatchingGaussian,
    ScoreMatchingICA,
    Whitener,
    plotting,
)
from skscore._core.data import blocks
from skscore._core.data.arrays import namespace, to_numpy
from skscore.metrics import amari_distance
from skscore.mne import to_mne_ica
from tests.cases import ALL, COMPLETE, each

MORE = [
    OvercompleteICA(density="adaptive", tol=0.02, random_state=0),
    ScoreMatchingICA(density="logistic", n_components=3, random_state=0),
]


@pytest.fixture(params=["cpu", "cuda"])
def torch_device(request):
    torch = pytest.importorskip("torch")
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("no CUDA device")
    return request.param


@pytest.fixture(params=["torch", "torch-cuda", "cupy", "array_api_strict"])
def put(request):
    """Turn dispatch on, and return the function that moves an array over."""
    library, _, device = request.param.partition("-")
    xp = pytest.importorskip(library)
    if (device or library == "cupy") and not xp.cuda.is_available():
        pytest.skip("no CUDA device")
    if library == "array_api_strict":
        device = xp.Device("device1")
    where = {"device": device} if device else {}
    with config_context(array_api_dispatch=True):
        yield lambda array: xp.asarray(array, **where)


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


@each(ALL)
def test_a_fitted_model_moves_there_and_back(model, put, X):
    expected, moved = model.fit(X).transform(X), put(X)
    there = move_estimator_to(model, namespace(moved), moved.device)
    assert_allclose(to_numpy(there.transform(moved)), expected, atol=1e-9)
    assert_allclose(move_estimator_to(there, np, "cpu").transform(X), expected)
    assert_allclose(model.transform(X), expected)


def test_starts_plots_and_the_export_take_device_arrays(put, X, mixing):
    ica = ScoreMatchingICA(w_init=put(np.eye(5)))
    model = make_pipeline(Whitener(), ica).fit(put(X))
    sources = model.transform(put(X))
    assert amari_distance(ica.components_ @ model[0].components_, put(mixing)) < 0.05
    assert len(plotting.plot_filters(model, (1, 5)).images) == 1
    assert len(plotting.plot_sources(sources).lines) == 5
    assert len(plotting.plot_densities(model, put(X)).lines) == 5
    plt.close("all")
    info = mne.create_info(5, 100, "eeg")
    found = to_mne_ica(model, info).get_sources(mne.io.RawArray(X.T, info))
    assert_allclose(found.get_data().T, to_numpy(sources), atol=1e-6)


def test_more_blocks_take_no_more_transfers(put, rng, monkeypatch):
    X = put(rng.laplace(size=(20_000, 5)))
    model = OvercompleteICA(tol=0.1, random_state=0).fit(X)
    xp, calls = namespace(X), []
    for module, name in [(xp, "asarray"), (blocks, "to_numpy")]:
        real = getattr(module, name)
        monkeypatch.setattr(
            module, name, lambda *a, real=real, **k: calls.append(1) or real(*a, **k)
        )

    def count(size):
        for name in ("_BLOCK_SIZE", "_GPU_BLOCK_SIZE"):
            monkeypatch.setattr(blocks, name, size)
        calls.clear()
        model.score(X), model.transform(X), model.score_samples(X)
        return len(calls)

    assert count(10_000) == count(10**6)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_half_precision_keeps_its_rank(X, dtype, torch_device):
    torch = pytest.importorskip("torch")
    X = torch.asarray(X).to(torch_device, getattr(torch, dtype))
    with config_context(array_api_dispatch=True):
        assert Whitener().fit(X).n_components_ == 5
        model = ScoreMatchingICA(random_state=0).fit(X - X.mean(1, keepdim=True))
    assert model.n_components_ == 4
    with pytest.raises(ValueError, match="array_api_dispatch"):
        model.fit(X.bfloat16())


def test_reduced_matmul_precision_is_not_used(rng, torch_device):
    torch = pytest.importorskip("torch")
    X = rng.normal(size=(3000, 64)) @ rng.normal(size=(64, 64))
    X = torch.asarray(X).to(torch_device, torch.float32)
    with config_context(array_api_dispatch=True):
        expected = Whitener().fit_transform(X)
        torch.set_float32_matmul_precision("medium")
        try:
            with torch.autocast(torch_device):
                model = Whitener()
                results = model.fit_transform(X), model.transform(X)
            assert torch.get_float32_matmul_precision() == "medium"
        finally:
            torch.set_float32_matmul_precision("highest")
    for result in results:
        assert_allclose(to_numpy(result), to_numpy(expected), atol=1e-3)
