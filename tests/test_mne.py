"""Hand a fitted ICA to MNE."""

import matplotlib.pyplot as plt
import mne
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PowerTransformer, StandardScaler

from skscore import DCRemover, OvercompleteICA, ScoreMatchingICA, Whitener
from skscore.mne import to_mne_ica
from tests.cases import each

NAMES = ["Fp1", "Fp2", "F3", "F4", "C3", "C4", "O1", "O2"]
CHAINS = [
    ScoreMatchingICA(random_state=0),
    ScoreMatchingICA(4, random_state=0),
    make_pipeline(DCRemover(), StandardScaler(), ScoreMatchingICA(random_state=0)),
    make_pipeline(DCRemover(), Whitener(5), ScoreMatchingICA(random_state=0)),
    make_pipeline(StandardScaler(), ScoreMatchingICA(4, random_state=0)),
    make_pipeline(StandardScaler(), DCRemover(), ScoreMatchingICA(random_state=0)),
    make_pipeline(StandardScaler(), PCA(5), ScoreMatchingICA(random_state=0)),
]
mne.set_log_level("ERROR")


@pytest.fixture(params=["as recorded", "average reference"])
def raw(request, rng):
    """Eight channels of EEG with blinks, and an EOG channel."""
    sources = rng.laplace(size=(6000, 8))
    sources[:, 0] = 9 * np.convolve(rng.random(6000) < 0.004, np.hanning(30), "same")
    eeg = 1e-5 * (sources @ rng.normal(size=(8, 8)) + rng.normal(size=8))
    if request.param == "average reference":
        eeg -= eeg.mean(axis=1, keepdims=True)
    info = mne.create_info([*NAMES, "EOG"], 100, ["eeg"] * 8 + ["eog"])
    raw = mne.io.RawArray(np.c_[eeg, 1e-5 * sources[:, 0]].T, info)
    angles = np.linspace(0, 2 * np.pi, 8, endpoint=False)
    places = 0.07 * np.c_[np.cos(angles), np.sin(angles), np.linspace(0.2, 1, 8)]
    montage = mne.channels.make_dig_montage(
        dict(zip(NAMES, places, strict=True)), coord_frame="head"
    )
    return raw.set_montage(montage)


def convert(model, raw):
    X = raw.get_data("eeg").T
    return X, to_mne_ica(model.fit(X), raw.copy().pick("eeg").info)


@each(CHAINS)
def test_sources_and_apply(model, raw):
    X, ica = convert(model, raw)
    sources = model.transform(X)
    assert_allclose(ica.get_sources(raw).get_data().T, sources, atol=1e-8)
    assert_allclose(ica.apply(raw.copy()).get_data(), raw.get_data(), atol=1e-15)

    without = sources * (np.arange(sources.shape[1]) != 1)
    removed = model.inverse_transform(sources) - model.inverse_transform(without)
    cleaned = ica.apply(raw.copy(), exclude=[1]).get_data("eeg").T
    assert_allclose(cleaned, X - removed, atol=1e-14)


@each(CHAINS)
def test_maps_are_in_true_proportions_and_survive_a_file(model, raw, tmp_path):
    raw.apply_function(
        lambda data: data * np.arange(1, 9)[:, None], "eeg", channel_wise=False
    )
    X, ica = convert(model, raw)
    ica.save(tmp_path / "test-ica.fif")
    loaded, size = (
        mne.preprocessing.read_ica(tmp_path / "test-ica.fif"),
        ica.n_components_,
    )
    maps = model.inverse_transform(np.eye(size)) - model.inverse_transform(
        np.zeros((1, size))
    )
    for own in (ica, loaded):
        ratios = own.get_components() / maps.T
        assert_allclose(ratios, ratios[0, 0], rtol=1e-6)
        assert_allclose(
            own.get_sources(raw).get_data().T, model.transform(X), atol=1e-8
        )
        assert own.n_samples_ == 6000


@each([ScoreMatchingICA(3), make_pipeline(Whitener(3), ScoreMatchingICA())])
def test_the_dropped_principal_axes_are_the_real_ones(model, raw):
    X, ica = convert(model, raw)
    pca = PCA(5).fit(X)
    kept = ica.apply(raw.copy(), n_pca_components=5).get_data("eeg").T
    assert_allclose(kept, pca.inverse_transform(pca.transform(X)), atol=1e-13)
    shares = ica.pca_explained_variance_ / ica.pca_explained_variance_.sum()
    assert_allclose(shares[:5], pca.explained_variance_ratio_)


def test_after_a_scaler_the_dropped_part_loses_its_smallest_axes(raw):
    model = make_pipeline(StandardScaler(), ScoreMatchingICA(3, random_state=0))
    X, ica = convert(model, raw)
    lost = X - ica.apply(raw.copy(), n_pca_components=5).get_data("eeg").T
    dropped = X - model.inverse_transform(model.transform(X))
    assert_allclose(
        lost.var(axis=0).sum(),
        np.linalg.eigvalsh(np.cov(dropped.T, bias=True))[:-2].sum(),
    )


def test_axes_that_no_step_remembers_are_not_taken_for_empty(raw):
    X, ica = convert(make_pipeline(PCA(4), ScoreMatchingICA()), raw)
    kept = ica.apply(raw.copy(), n_pca_components=0.9999).get_data("eeg").T
    assert_allclose(kept, X, atol=1e-15)


def test_a_projector_of_more_channels_leaves_the_fit_as_it_is(raw):
    raw.set_eeg_reference(projection=True).apply_proj()
    assert convert(ScoreMatchingICA(), raw)[1].info["projs"]
    raw.pick(NAMES[:6])
    X, ica = convert(model := ScoreMatchingICA(random_state=0), raw)
    assert_allclose(ica.get_sources(raw).get_data().T, model.transform(X), atol=1e-8)
    assert_allclose(ica.apply(raw.copy()).get_data().T, X, atol=1e-15)
    assert raw.info["projs"]


def test_finds_blinks_plots_and_saves(raw, tmp_path):
    _, ica = convert(ScoreMatchingICA(random_state=0), raw)
    bads, scores = ica.find_bads_eog(raw, measure="correlation", threshold=0.8)
    assert len(bads) == 1
    assert abs(scores[bads[0]]) > 0.9
    assert len(ica.plot_components(show=False).axes) >= ica.n_components_
    plt.close("all")

    ica.exclude = bads
    ica.save(tmp_path / "test-ica.fif")
    loaded = mne.preprocessing.read_ica(tmp_path / "test-ica.fif")
    expected = ica.apply(raw.copy()).get_data()
    assert_allclose(loaded.apply(raw.copy()).get_data(), expected, atol=1e-12)
    assert "components" in repr(loaded)


def test_what_mne_cannot_hold_is_refused(raw):
    with pytest.raises(ValueError, match="more components"):
        convert(OvercompleteICA(random_state=0), raw)
    with pytest.raises(ValueError, match="linear"):
        convert(
            make_pipeline(StandardScaler(), PowerTransformer(), ScoreMatchingICA(3)),
            raw,
        )
    with pytest.raises(ValueError, match="first step that whitens"):
        convert(make_pipeline(Whitener(), ScoreMatchingICA(3)), raw)
    with pytest.raises(ValueError, match="9 channels"):
        to_mne_ica(ScoreMatchingICA().fit(raw.get_data("eeg").T), raw.info)
