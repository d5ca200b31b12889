"""Which components to believe, and how much of the variance each holds."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skscore import OvercompleteICA, ScoreMatchingICA
from skscore.metrics import component_stability


def test_sources_are_stable_and_noise_is_not(rng):
    X = np.c_[5 * rng.laplace(size=(4000, 3)), rng.normal(size=(4000, 9))]
    X = X @ np.linalg.qr(rng.normal(size=(12, 12))).Q
    ica = ScoreMatchingICA(random_state=0).fit(X)
    before = ica.components_.copy()
    stability = component_stability(ica, X, random_state=0)
    assert stability[:3].min() > 0.98
    assert 0 < np.median(stability[3:]) < 0.8
    assert_array_equal(ica.components_, before)


def test_a_source_of_one_short_stretch_is_not_believed(rng):
    X = np.c_[9 * rng.laplace(size=6000), rng.normal(size=(6000, 7))]
    X[:300, 1] += 12 * rng.laplace(size=300)
    stability = component_stability(
        ScoreMatchingICA(random_state=0).fit(X), X, random_state=0
    )
    assert stability[1] < 0.9 < stability[0]


def test_pipelines_frames_and_jobs_give_the_same(X):
    model = make_pipeline(StandardScaler(), ScoreMatchingICA(0.9)).fit(X)
    expected = component_stability(model, X, n_resamples=3, random_state=0)
    assert expected.shape == (model[-1].n_components_,)
    for rows, n_jobs in [(pd.DataFrame(X), None), (X.tolist(), 2)]:
        found = component_stability(
            model, rows, n_resamples=3, random_state=0, n_jobs=n_jobs
        )
        assert_allclose(found, expected, atol=1e-4)


def test_bad_input_is_named(X):
    with pytest.raises(NotFittedError):
        component_stability(ScoreMatchingICA(), X)
    with pytest.raises(ValueError, match="n_resamples"):
        component_stability(ScoreMatchingICA().fit(X), X, n_resamples=0)
    with pytest.raises(ValueError, match="share"):
        ScoreMatchingICA(1.5).fit(X)
    with pytest.raises(ValueError, match="n_components"):
        OvercompleteICA(0.5).fit(X)


@pytest.mark.parametrize("share", [0.5, 0.9, 0.99, 0.999999])
def test_a_share_of_the_variance_counts_as_in_pca(X, share):
    ica = ScoreMatchingICA(share, random_state=0).fit(X)
    pca = PCA(share).fit(X)
    assert ica.n_components_ == pca.n_components_
    parts = ica.transform(X)[:, None] * ica.mixing_
    shares = parts.var(axis=0).sum(axis=0) / X.var(axis=0).sum()
    assert_allclose(ica.explained_variance_ratio_, shares)
    assert_array_equal(np.argsort(-shares), range(len(shares)))


def test_the_guides_recipe_finds_positive_fmri_maps(rng):
    guide = Path(__file__).parents[1] / "docs" / "guide" / "eeg.md"
    recipe = re.findall("```python(.*?)```", guide.read_text("utf-8"), re.DOTALL)[-1]
    spots = np.zeros((20, 80, 80))
    spots[range(20), *(8 + 15 * np.indices((4, 5)).reshape(2, -1))] = 100
    truth = ndimage.gaussian_filter(spots, (0, 3, 3)).reshape(20, -1)
    courses = rng.normal(size=(120, 20))
    scans = courses @ truth + rng.normal(rng.uniform(500, 1000, 6400), 0.2, (120, 6400))
    found = {"np": np, "ScoreMatchingICA": ScoreMatchingICA, "scans": scans}
    exec(recipe, found)
    for own, true in [(found["maps"].T, truth), (found["courses"].T, courses.T)]:
        assert np.corrcoef(own, true)[:20, 20:].max(axis=0).min() > 0.95


def test_refits_do_not_start_from_the_answer(rng):
    X = rng.normal(size=(4000, 20))
    first = ScoreMatchingICA(random_state=0).fit(X)
    started = ScoreMatchingICA(w_init=first.components_).fit(X)
    found = component_stability(started, X, n_resamples=4, random_state=0)
    assert np.median(found) < 0.58


def test_what_is_no_estimator_is_refused(X):
    with pytest.raises(TypeError, match="to_mne_ica"):
        component_stability(object(), X)
