"""Saved models: those made now, and those of the first release in `saved/`."""

import pickle
import pickletools
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.base import clone

import skscore
from skscore import (
    OvercompleteICA,
    ScoreMatchingDensity,
    ScoreMatchingGaussian,
    ScoreMatchingICA,
    Whitener,
)
from skscore._core.data.arrays import unit_rows
from tests.cases import ALL, each

SAVED = sorted((Path(__file__).parents[1] / "saved").glob("*.pickle"))
DENOISER = SAVED[0].with_name("ImageDenoiser.pickle")
MODELS = [
    *ALL,
    OvercompleteICA(density="adaptive", random_state=0),
    ScoreMatchingDensity(),
]
METHODS = ["transform", "score_samples", "grad_log_density", "score"]


def outputs(model, X):
    return {name: getattr(model, name)(X) for name in METHODS if hasattr(model, name)}


def test_models_load_in_a_new_process(X, tmp_path):
    models = [clone(model).fit(X) for model in MODELS]
    joblib.dump((models, X, [outputs(model, X) for model in models]), tmp_path / "a")
    (tmp_path / "b").write_bytes(pickle.dumps(models))
    script = """
import joblib, numpy, pickle
models, X, expected = joblib.load("a")
for model, results in zip(models + pickle.load(open("b", "rb")), expected * 2):
    for name, result in results.items():
        numpy.testing.assert_allclose(getattr(model, name)(X), result, atol=1e-10)
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == 0
    names = [arg for _, arg, _ in pickletools.genops(pickle.dumps(models))]
    assert not [name for name in names if str(name).startswith("skscore._")]


class Scaled(skscore.Whitener):
    def __init__(self, factor):
        self.factor = factor


def test_a_subclass_pickles_as_itself():
    loaded = pickle.loads(pickle.dumps(Scaled(3)))
    assert (type(loaded), loaded.factor) == (Scaled, 3)


def test_every_class_has_a_saved_model():
    classes = {name for name in skscore.__all__ if name[0].isupper()}
    assert {path.stem.partition("-")[0] for path in SAVED} == classes


def test_a_saved_denoiser_opens_whole():
    model, noisy, expected = pickle.loads(DENOISER.read_bytes())
    # Rounding moves a few responses across their thresholds.
    assert np.abs(model.transform(noisy) - expected).mean() < 0.01 * model.noise_std_
    assert model.ica_.components_.shape == (8, 48)


@pytest.mark.parametrize("path", sorted({*SAVED} - {DENOISER}), ids=lambda p: p.stem)
def test_a_model_of_the_first_release_opens_whole(path):
    model, X, expected = pickle.loads(path.read_bytes())
    for name, result in outputs(model, X).items():
        assert_allclose(result, expected[name], atol=1e-9)
    if hasattr(model, "precision_"):
        assert (model.refit, model.shrinkage_) == (False, 0)
        assert_allclose(np.diag(model.partial_correlation_), 1)
        assert clone(model).fit(X).converged_
    if hasattr(model, "denoise"):
        assert np.isfinite([model.denoise(X, 1), model.sample(len(X), 0)]).all()
    if hasattr(model, "partial_fit"):
        assert np.isfinite(model.partial_fit(X).transform(X)).all()


def likeness(model, X):
    """Return how near to a row of `X` any saved row comes, as a correlation."""
    buffers = []
    pickle.dumps(model, protocol=5, buffer_callback=buffers.append)
    arrays = [a for a in map(np.asarray, buffers) if a.shape[1:] == X.shape[1:]]
    rows = unit_rows(np.vstack(arrays))
    return max(abs(unit_rows(own) @ rows.T).max() for own in (X, X - X.mean(axis=0)))


@each([Whitener(3), ScoreMatchingGaussian(), OvercompleteICA(3), ScoreMatchingICA(3)])
def test_a_saved_model_holds_no_training_rows(model, rng):
    X = rng.normal(size=(60, 200))
    assert likeness(clone(model).fit(X), X) < 0.8
    if hasattr(model, "partial_fit"):
        for chunk in np.split(X, 3):
            model.partial_fit(chunk)
        assert likeness(model, X) < 0.8


@each([Whitener(3), OvercompleteICA(3), ScoreMatchingICA(3)])
def test_loading_format_1_drops_its_training_rows(model, rng):
    X = rng.normal(size=(60, 200))
    expected, state = outputs(model.fit(X), X), dict(vars(model))
    state.pop("_stray", None)
    state["_waiting"] = X
    state["_moments"] = {
        "weight": 60.0,
        "mean": X.mean(axis=0),
        "spread": (X - X.mean(axis=0)) / 60**0.5,
        "eps": 2.0**-52,
        "past_eps": 2.0**-52,
        "typical": np.ptp(X[::7], axis=0),
    }
    loaded = type(model)()
    loaded.__setstate__(state | {"_sklearn_version": sklearn.__version__})
    assert not hasattr(loaded, "_waiting")
    assert likeness(loaded, X) < 0.8
    for name, result in outputs(loaded, X).items():
        assert_allclose(result, expected[name])
    if isinstance(model, Whitener):
        more = rng.normal(size=(10, 200))
        whole = clone(model).fit(np.vstack([X, more]))
        assert_allclose(loaded.partial_fit(more).components_, whole.components_)
