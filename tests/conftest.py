import os

# SciPy reads this when it is first imported; array API dispatch needs it.
os.environ["SCIPY_ARRAY_API"] = "1"
os.environ["MPLBACKEND"] = "agg"

from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import load_sample_images
from sklearn.feature_extraction.image import extract_patches_2d


@pytest.fixture
def model(request):
    return clone(request.param)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def mixing():
    return np.random.default_rng(1).normal(size=(5, 5))


@pytest.fixture
def X(rng, mixing):
    """2000 samples of 5 Laplace sources, randomly mixed."""
    return rng.laplace(size=(2000, 5)) @ mixing.T


@pytest.fixture(scope="session")
def patches():
    """12,000 grey 5×5 patches of a photograph, in random order."""
    grey = load_sample_images().images[0].mean(axis=2)
    cut = extract_patches_2d(grey, (5, 5), max_patches=12_000, random_state=0)
    return cut.reshape(-1, 25)


@pytest.fixture(scope="session")
def real_data():
    """Load a real data set from the folder that SKSCORE_DATA names, or skip."""

    def load(name):
        path = Path(os.environ.get("SKSCORE_DATA", "")) / f"{name}.npz"
        if not path.exists():
            pytest.skip(f"SKSCORE_DATA has no {name}.npz")
        return np.load(path)

    return load


@pytest.fixture
def walk(rng):
    """A chain of 30 features, in unlike units."""
    X = rng.normal(size=(400, 30))
    for column in range(1, 30):
        X[:, column] += 0.6 * X[:, column - 1]
    return X * rng.lognormal(size=30) + 3
