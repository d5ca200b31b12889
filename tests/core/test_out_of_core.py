"""Memory maps, files and Dask arrays."""

import os
import subprocess
import sys
import tracemalloc

import dask.array as da
import h5py
import joblib
import numpy as np
import pytest
import zarr
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from skscore import (
    DCRemover,
    OvercompleteICA,
    ScoreMatchingDensity,
    ScoreMatchingGaussian,
    ScoreMatchingICA,
    Whitener,
)
from skscore._core.data import chunks, rows
from tests.cases import ALL, LINEAR, each
from tests.test_pipelines import Recorder


@pytest.fixture
def long(rng, mixing):
    return rng.laplace(size=(60_000, 5)) @ mixing.T + 10


@pytest.fixture
def small_memory(monkeypatch):
    """Shrink the caches, so that a few megabytes count as too large to hold."""
    monkeypatch.setattr(rows, "_CACHE_BYTES", 2**19)
    monkeypatch.setattr(rows, "_POOL_SIZE", 2**15)
    monkeypatch.setattr(chunks, "_LEAST_SLAB", 2**15)


@pytest.fixture(scope="module")
def client():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "dashboard_address": "127.0.0.1:0",
    }
    with (
        LocalCluster(host="127.0.0.1", **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def assert_same_model(model, other, X):
    if isinstance(model, OvercompleteICA):
        assert_allclose(model.score(X), other.score(X), rtol=2e-3)
    else:
        atol = 1e-2 if isinstance(model, ScoreMatchingICA) else 1e-7
        assert_allclose(model.transform(X), other.transform(X), atol=atol)


@each(LINEAR)
def test_a_memory_map_is_never_copied(model, small_memory, rng, tmp_path):
    X = rng.integers(-50, 50, size=(10**6, 8)) ** 3 // 8 @ (np.eye(8, dtype=int) + 1)
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    if isinstance(model, OvercompleteICA):
        model.set_params(tol=1e-2)
    tracemalloc.start()
    model.fit(mapped)
    score = model.score(mapped) if hasattr(model, "score") else 1
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert score > 0
    assert peak < 0.7 * X.nbytes


@each(ALL)
@pytest.mark.parametrize("chunks", [(20_000, 5), ((1, 0, 45_000, 14_999, 0), (2, 3))])
def test_any_chunks_give_the_same_model(model, chunks, long, small_memory):
    lazy = da.from_array(long, chunks=chunks)
    plain = clone(model).fit(long)
    assert_same_model(model.fit(lazy), plain, long)
    for name in ["transform", "score_samples", "grad_log_density"]:
        if hasattr(model, name):
            result = getattr(model, name)(lazy)
            assert isinstance(result, da.Array)
            assert_allclose(result.compute(), getattr(model, name)(long), atol=1e-9)


@each([*ALL, ScoreMatchingDensity()])
@pytest.mark.parametrize("library", ["h5py", "zarr"])
def test_a_file_is_read_by_slabs(
    model, library, long, small_memory, tmp_path, monkeypatch
):
    with h5py.File(tmp_path / "X.h5", "w") as file:
        if library == "h5py":
            stored = file.create_dataset("X", data=long)
        else:
            stored = zarr.create_array(tmp_path / "X", data=long, chunks=(5000, 3))
        read, sizes = type(stored).__getitem__, []

        def counted(self, key):
            sizes.append(len(values := read(self, key)))
            return values

        monkeypatch.setattr(type(stored), "__getitem__", counted)
        monkeypatch.setattr(type(stored), "__array__", None)
        plain = clone(model).fit(long)
        model.fit(stored)
        for name in ["transform", "score_samples", "score"]:
            if hasattr(model, name):
                assert_allclose(
                    getattr(model, name)(stored), getattr(model, name)(long), atol=1e-9
                )
    assert max(sizes) <= 10_000
    if isinstance(model, ScoreMatchingDensity):
        assert_allclose(model.score(long), plain.score(long), atol=1e-9)
    else:
        assert_same_model(model, plain, long)


@each([Whitener(), ScoreMatchingICA(random_state=0)])
@pytest.mark.parametrize("hold", [lambda X: X, da.from_array], ids=["numpy", "dask"])
def test_a_masked_array_must_hide_nothing(model, hold, X):
    expected, masked = clone(model).fit(X), np.ma.masked_invalid(X)
    assert_same_model(model.fit(hold(masked)), expected, X)
    masked[7, 1] = np.ma.masked
    for method in (model.fit, model.transform):
        with pytest.raises(ValueError, match="masked"):
            np.asarray(method(hold(masked)))


@each([DCRemover(), ScoreMatchingICA(random_state=0), ScoreMatchingDensity()])
def test_unknown_sizes_stay_lazy(model, X):
    reads = []
    lazy = da.from_array(X, chunks=(500, 5)).map_blocks(
        lambda chunk: reads.append(1) or chunk, meta=X[:0]
    )
    kept = (X[:, 0] > 0) & (np.arange(len(X)) >= 500)
    method = getattr(model.fit(X), "score_samples", None) or model.transform
    result = method(lazy[da.from_array(kept, chunks=500)])
    assert not reads
    assert_allclose(result.compute(), method(X[kept]))
    assert_allclose(method(lazy[:, da.ones(5, dtype=bool)]).compute(), method(X))


def test_query_planning():
    script = """
import dask.array as da, numpy as np, skscore
X = np.random.default_rng(0).laplace(size=(6000, 3))
lazy = da.from_array(X, chunks=(2000, 2)) + 0
model = skscore.ScoreMatchingICA(random_state=0).fit(lazy)
result = model.transform(lazy)
assert da.array_expr_enabled() and isinstance(result, da.Array)
np.testing.assert_allclose(result.compute(), model.fit_transform(X), atol=1e-2)
np.testing.assert_allclose(model.score(lazy), model.score(X))
"""
    settings = os.environ | {"DASK_ARRAY__QUERY_PLANNING": "True"}
    subprocess.run([sys.executable, "-c", script], env=settings, check=True)


def test_weights_unknown_sizes_and_bad_values(long, rng):
    weight, lazy = rng.uniform(size=len(long)), da.from_array(long, chunks=(7000, 5))
    model = ScoreMatchingGaussian().fit(lazy, sample_weight=da.from_array(weight))
    assert_allclose(model.covariance_, np.cov(long.T, aweights=weight, bias=True))
    assert_allclose(
        model.fit(lazy[lazy[:, 0] > 10]).location_, long[long[:, 0] > 10].mean(0)
    )
    with pytest.raises(ValueError, match="NaN"):
        model.fit(da.where(lazy > 30, np.nan, lazy))
    with pytest.raises(ValueError, match="2D array"):
        model.fit(lazy[:, 0])


def test_a_pipeline_on_a_cluster_stays_lazy(client, long):
    model = make_pipeline(
        DCRemover(), Whitener(), OvercompleteICA(tol=1e-2, random_state=0)
    )
    lazy = da.from_array(long, chunks=(15_000, 5)).persist()
    assert_allclose(
        model.fit(lazy).score(lazy), clone(model).fit(long).score(long), rtol=1e-2
    )
    restored = model.inverse_transform(model.transform(lazy))
    assert isinstance(restored, da.Array)
    assert_allclose(
        restored.compute(), long - long.mean(axis=1, keepdims=True), atol=1e-9
    )


def test_grid_search_on_joblibs_dask_backend(client, X):
    search = GridSearchCV(
        ScoreMatchingICA(random_state=0), {"n_components": [2, 5]}, cv=2
    )
    expected = search.fit(X).cv_results_["mean_test_score"]
    with joblib.parallel_config(backend="dask"):
        assert_allclose(
            search.set_params(n_jobs=2).fit(X).cv_results_["mean_test_score"], expected
        )


def test_a_fit_survives_the_loss_of_a_worker(client, long):
    class Killer(Recorder):
        def on_fit_task_end(self, estimator, context):
            if context.task_name == "iteration" and context.task_id == 0:
                self.victim = min(client.scheduler_info()["workers"])
                client.restart_workers([self.victim])

    model, killer = ScoreMatchingICA(tol=1e-6, random_state=0), Killer()
    lazy = da.from_array(long, chunks=(10_000, 5)).map_blocks(np.copy).persist()
    expected = clone(model).fit(lazy).components_
    assert_allclose(model.set_callbacks(killer).fit(lazy).components_, expected)
    assert killer.victim not in client.scheduler_info()["workers"]
