"""Saved models: those made now, and those of the first release in `saved/`."""

import pickle
import pickletools
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import skscore
from skscore import OvercompleteICA, ScoreMatchingDensity
from tests.cases import ALL

SAVED = sorted((Path(__file__).parents[1] / "saved").glob("*.pickle"))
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


@pytest.mark.parametrize("path", SAVED, ids=lambda path: path.stem)
def test_a_model_of_the_first_release_opens_whole(path):
    model, X, expected = pickle.loads(path.read_bytes())
    for name, result in outputs(model, X).items():
        assert_allclose(result, expected[name], atol=1e-9)
    if hasattr(model, "denoise"):
        assert np.isfinite([model.denoise(X, 1), model.sample(len(X), 0)]).all()
    if hasattr(model, "partial_fit"):
        assert np.isfinite(model.partial_fit(X).transform(X)).all()
