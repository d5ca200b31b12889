"""Every snippet of the manual runs, page by page, on small stand-ins for its data."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import mne
import numpy as np
import pytest
import sklearn
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, QuantileTransformer

import skscore
import skscore.plotting

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "docs" / "index.md", *ROOT.glob("docs/guide/*.md")]
TOOLS = [
    GridSearchCV,
    LinearDiscriminantAnalysis,
    Pipeline,
    FunctionTransformer,
    QuantileTransformer,
    make_pipeline,
]


def snippets(page):
    return re.findall("```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def recording(rng):
    sources = rng.laplace(size=(6, 4000))
    sources[0] = 20 * np.convolve(rng.random(4000) < 0.005, np.hanning(30), "same")
    channels = np.vstack([rng.normal(size=(6, 6)) @ sources, sources[0]])
    return mne.io.RawArray(
        1e-5 * channels, mne.create_info(7, 100, ["eeg"] * 6 + ["eog"])
    )


def run(page, patches, rng):
    """Run a page with the names that it takes for granted, and return all its names."""
    width = 20 if page.stem == "from_fastica" else 3
    X = rng.laplace(size=(1500, width)) @ rng.normal(size=(width, width))
    if page.stem == "own_density":
        X = rng.normal(rng.choice([-1, 1], size=(1500, 2)), 0.5)
    np.save("long.npy", X)
    patches = patches[:1500].reshape(-1, 5, 5)[:, :3, :3].reshape(-1, 9)
    names = {name: getattr(skscore, name) for name in skscore.__all__}
    names |= {tool.__name__: tool for tool in TOOLS}
    names |= {
        "np": np,
        "sklearn": sklearn,
        "skscore": skscore,
        "X": X,
        "tensor": X,
        "n_features": width,
        "subject": np.arange(len(X)) % 4,
        "counts": rng.poisson(np.exp(X / X.std() / 2)),
        "covariance": np.cov(X.T),
        "patches": patches,
        "test": patches,
        "noisy_patches": rng.normal(patches, 25),
        "scans": rng.normal(size=(40, 20)) @ rng.exponential(size=(20, 1500)),
        "raw": recording(rng),
        "model": skscore.ScoreMatchingICA(),
        "pipeline": make_pipeline(skscore.Whitener(), skscore.ScoreMatchingICA()),
    }
    for code in snippets(page):
        exec(compile(code, page.name, "exec"), names)
    plt.close("all")
    return names


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # MNE hands SciPy a masked array, which it refuses under the tests' SCIPY_ARRAY_API.
    monkeypatch.setattr("scipy.stats.zscore", lambda x: (x - x.mean()) / x.std())
    # The pages leave `random_state` out, so they draw from the global generator.
    state = np.random.mtrand._rand.get_state()
    np.random.mtrand._rand.seed(0)
    yield
    np.random.mtrand._rand.set_state(state)


@pytest.mark.parametrize(
    "page", sorted(filter(snippets, PAGES)), ids=lambda page: page.stem
)
def test_a_page_runs_without_a_warning(page, patches, rng):
    names = run(page, patches, rng)
    if page.stem == "images":
        clean = names["patches"] - names["patches"].mean(axis=1, keepdims=True)
        assert names["draws"].shape == (100, 9)
        assert np.abs(names["draws"].sum(axis=1)).max() < 1e-6
        assert 0.1 < np.abs(names["draws"]).mean() / np.abs(clean).mean() < 10
        assert np.std(names["denoised"] - names["patches"]) < 0.95 * 25
