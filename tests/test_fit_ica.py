"""One call from a recording to an ICA, against MNE's own fit."""

import matplotlib.pyplot as plt
import mne
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import FastICA
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skscore import ScoreMatchingICA
from skscore._mne import samples
from skscore.mne import fit_ica, to_mne_ica
from tests.cases import assert_same_sources
from tests.test_pipelines import Recorder

TYPES = ["eeg"] * 8 + ["mag"] * 6 + ["grad"] * 12 + ["eog", "ecg", "stim"]
UNITS = {"eeg": 1e-5, "mag": 1e-13, "grad": 3e-12, "eog": 1e-4, "ecg": 1e-3, "stim": 0}
mne.set_log_level("ERROR")


@pytest.fixture
def raw(rng):
    """A minute of six sources and faint noise, in three types of sensor."""
    sources = rng.laplace(size=(6000, 6))
    sources[:, 0] += 12 * np.convolve(rng.random(6000) < 0.004, np.hanning(30), "same")
    sources[:, 1] += 20 * np.convolve(np.arange(6000) % 83 == 0, [1, 2, -1], "same")
    mixing = np.c_[rng.normal(size=(6, 26)), np.eye(6)[:, :3]]
    data = sources @ mixing + 0.05 * rng.laplace(size=(6000, 29))
    names = [f"E{i}" for i in range(8)] + [f"MEG 0{i}11" for i in range(6)]
    names += [f"MEG 0{i}1{k}" for i in range(6) for k in (2, 3)] + ["EOG", "ECG", "STI"]
    info = mne.create_info(names, 100, TYPES)
    spots = [*range(8), *range(6), *np.repeat(range(6), 2)]
    for channel, spot in zip(info["chs"], spots, strict=False):
        place = [np.cos(0.8 * spot), np.sin(0.8 * spot), 0.3 + spot / 8]
        channel["loc"][:] = [*0.06 * np.array(place), *np.eye(3).ravel()]
    info["dev_head_t"] = mne.transforms.Transform("meg", "head")
    data *= [UNITS[kind] for kind in TYPES]
    data[::200, -1] = 1
    return mne.io.RawArray(data.T, info).filter(1, None)


def both(inst, n_components=6, **options):
    """Return our fit and MNE's."""
    own = fit_ica(inst, ScoreMatchingICA(n_components, random_state=0), **options)
    peer = mne.preprocessing.ICA(
        n_components, random_state=0, method="infomax", max_iter=50
    )
    return own, peer.fit(inst, **options)


def assert_same_frame(own, peer, inst):
    """All but the rotation within the leading principal axes is the same."""
    for name in ["ch_names", "n_samples_", "n_components_", "current_fit", "reject_"]:
        assert getattr(own, name) == getattr(peer, name)
    assert getattr(own, "drop_inds_", None) == getattr(peer, "drop_inds_", None)
    assert_allclose(own.pre_whitener_, peer.pre_whitener_)
    assert_allclose(own.pca_mean_, peer.pca_mean_, atol=1e-10)
    assert_allclose(
        own.pca_explained_variance_, peer.pca_explained_variance_, 2e-3, 1e-10
    )
    for keep in [None, 0, own.n_components_ + 1]:
        ours, theirs = (
            ica.apply(inst.copy().load_data(), n_pca_components=keep).get_data(
                own.ch_names
            )
            / own.pre_whitener_
            for ica in (own, peer)
        )
        assert_allclose(ours, theirs, atol=1e-7)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"picks": "eeg"},
        {"picks": ["meg", "eog"], "decim": 3},
        {"picks": ["E5", "E1", "E2", "E0", "E7", "E3", "E4"], "reject": {"eeg": 1e-3}},
        {"picks": slice(4, 20), "reject_by_annotation": False},
        {"reject": {"mag": 6e-12, "eog": 1e-9}, "decim": 7},
    ],
    ids=str,
)
@pytest.mark.parametrize("preload", [True, False])
def test_channels_and_samples_are_mnes(raw, options, preload, tmp_path, monkeypatch):
    monkeypatch.setattr(samples, "_CHUNK", 5000)
    raw.info["bads"] = ["E1", "MEG 0111"]
    raw.set_annotations(
        mne.Annotations([3, 20, 40], [4.13, 1, 2], ["BAD_a", "cue", "bad"])
    )
    raw.crop(1).save(tmp_path / "a_raw.fif")
    raw = mne.io.read_raw(tmp_path / "a_raw.fif", preload=preload)
    own, peer = both(raw, **options)
    assert raw.preload == preload
    assert_same_frame(own, peer, raw)
    assert "reject" not in options or own.drop_inds_


@pytest.mark.parametrize("preload", [True, False])
def test_epochs_are_mnes(raw, preload):
    events = mne.find_events(raw)
    epochs = mne.Epochs(
        raw, events, None, 0, 1.5, None, reject={"mag": 7e-12}, preload=preload
    )
    own, peer = both(epochs, decim=2)
    assert len(epochs) < len(events)
    assert_same_frame(own, peer, epochs)
    with pytest.warns(RuntimeWarning, match="ignored"):
        fit_ica(epochs, reject={"eeg": 1})
    with pytest.warns(RuntimeWarning, match="baseline"):
        fit_ica(epochs.load_data().apply_baseline((0, 1)))


@pytest.mark.parametrize("picks", [None, slice(2, 22)])
def test_projectors_are_mnes_and_lower_the_rank(raw, picks):
    raw.add_proj(mne.compute_proj_raw(raw, n_grad=1, n_mag=1, n_eeg=0))
    raw.set_eeg_reference(projection=True).apply_proj()
    raw.add_proj(mne.compute_proj_raw(raw, n_grad=0, n_mag=0, n_eeg=1))
    own, peer = both(raw, picks=picks)
    assert_same_frame(own, peer, raw)
    assert fit_ica(raw, picks=picks).n_components_ == len(own.ch_names) - 3


def test_an_export_of_mixed_types_has_mnes_frame(raw):
    data = raw.copy().pick("data")
    own = to_mne_ica(ScoreMatchingICA(random_state=0).fit(data.get_data().T), data.info)
    peer = mne.preprocessing.ICA(26, method="infomax", max_iter=1).fit(raw)
    assert_allclose(own.pre_whitener_, peer.pre_whitener_)
    assert_allclose(own.pca_explained_variance_, peer.pca_explained_variance_, 1e-3)
    change = own.apply(data.copy()).get_data() - data.get_data()
    assert_allclose(change / own.pre_whitener_, 0, atol=1e-7)


@pytest.mark.parametrize("scaler", ["passthrough", StandardScaler()])
def test_the_tools_of_mne_agree_with_its_own_fit(raw, scaler, tmp_path):
    raw.set_eeg_reference(projection=True).apply_proj()
    peer = both(raw)[1]
    fit_ica(raw, make_pipeline(scaler, ScoreMatchingICA(6, random_state=0))).save(
        tmp_path / "a-ica.fif"
    )
    own = mne.preprocessing.read_ica(tmp_path / "a-ica.fif")
    assert "skscore" in repr(own)
    assert_same_sources(
        *(ica.get_sources(raw).get_data().T for ica in (own, peer)), 0.01
    )
    unchanged = (
        own.apply(raw.copy()).get_data("data")
        / raw.get_data("data").std(axis=1)[:, None]
    )
    assert_allclose(
        unchanged,
        raw.get_data("data") / raw.get_data("data").std(axis=1)[:, None],
        atol=1e-5,
    )
    for finder, options in [("eog", {}), ("ecg", {"method": "correlation"})]:
        shares = []
        for ica in (own, peer):
            find = getattr(ica, f"find_bads_{finder}")
            (bad,), _ = find(raw, measure="correlation", threshold=0.8, **options)
            shares.append(ica.get_explained_variance_ratio(raw, components=bad))
        assert shares[0] == pytest.approx(shares[1], abs=0.02)
    assert len(own.find_bads_muscle(raw)[1]) == 6


@pytest.mark.parametrize("scaler", ["passthrough", StandardScaler()])
def test_the_plots_draw(raw, scaler):
    ica = fit_ica(raw, make_pipeline(scaler, ScoreMatchingICA(6, random_state=0)))
    figures = [
        ica.plot_components(ch_type="mag", show=False),
        ica.plot_sources(raw, show=False),
        ica.plot_overlay(raw, exclude=[0], picks="eeg", show=False),
        *ica.plot_properties(raw, picks=0, show=False),
    ]
    assert all(figure.axes for figure in figures)
    plt.close("all")


def test_what_is_marked_bad_has_no_say(raw):
    raw.info["bads"] = ["E3"]
    raw.set_annotations(mne.Annotations([10], [5], ["BAD_glitch"]))
    clean = fit_ica(raw)
    raw["E3", :] = raw[:, 1000:1500] = np.nan
    assert_array_equal(fit_ica(raw).unmixing_matrix_, clean.unmixing_matrix_)
    with pytest.raises(ValueError, match="NaN"):
        fit_ica(raw, reject_by_annotation=False)


def test_a_long_recording_is_held_in_float32(raw, monkeypatch):
    raw.set_eeg_reference()
    expected = fit_ica(raw, picks="eeg").get_sources(raw).get_data().T
    monkeypatch.setattr(samples, "_MOST_DOUBLES", 1000)
    ica = fit_ica(raw, picks="eeg")
    assert_same_sources(ica.get_sources(raw).get_data().T, expected)
    assert_allclose(
        ica.apply(raw.copy()).get_data("eeg"), raw.get_data("eeg"), atol=1e-15
    )


def test_callbacks_run_on_a_clone_of_the_estimator(raw):
    model = ScoreMatchingICA(0.9).set_callbacks(recorder := Recorder())
    assert fit_ica(raw, model).n_components_ <= 6
    assert recorder.events
    assert not hasattr(model, "components_")


def test_bad_input_is_named(raw):
    with pytest.raises(TypeError, match="Raw or Epochs"):
        fit_ica(raw.get_data())
    with pytest.raises(TypeError, match="skscore ICA"):
        fit_ica(raw, FastICA())
    for options, cause in [
        ({"picks": ["eeg", "stim"]}, "stim"),
        ({"decim": 0}, "decim"),
        ({"reject": {"eeg": 1e-9}}, "No samples"),
        ({"reject": {"EEG": 1e-4}}, "'EEG'"),
    ]:
        with pytest.raises(ValueError, match=cause):
            fit_ica(raw, **options)


def test_unfiltered_data_gets_mnes_warning(rng):
    raw = mne.io.RawArray(rng.laplace(size=(3, 500)), mne.create_info(3, 100, "eeg"))
    with mne.use_log_level("WARNING"), pytest.warns(RuntimeWarning, match="high-pass"):
        fit_ica(raw)


@pytest.mark.parametrize("scaler", ["passthrough", StandardScaler()])
def test_a_dead_channel_with_an_offset_gets_no_component(raw, scaler):
    raw.pick("eeg")["E5", :] = 4e-3
    filtered, model = (
        raw.copy().filter(1, None),
        make_pipeline(scaler, ScoreMatchingICA()),
    )
    ica = fit_ica(filtered, model)
    assert ica.n_components_ == 7
    assert_allclose(ica.apply(raw.copy(), exclude=[0]).get_data("E5"), 4e-3)
    assert np.abs(ica.get_sources(raw).get_data()).max() < 100
    with pytest.raises(ValueError, match="E5 is flat"):
        to_mne_ica(model.fit(filtered.get_data().T), filtered.info)


@pytest.mark.parametrize("step", [0, 1e-8])
def test_the_rounding_of_a_file_is_no_component(raw, step, rng):
    eeg = raw.pick("eeg").get_data() + 0.02 * rng.normal(size=(8, 1))
    stored = eeg.copy()
    stored[3] = [0.6, 0.3, 0.2, -0.1] @ eeg[4:]  # as interpolated
    stored -= stored.mean(axis=0)
    stored = step * np.round(stored / step) if step else stored.astype(np.float32)
    read, other = (mne.io.RawArray(x, raw.info).filter(1, None) for x in (stored, eeg))
    ica = fit_ica(read)
    assert ica.n_components_ == 6
    cleaned = ica.apply(other.copy(), exclude=[0])
    assert cleaned.get_data().std() < 1.5 * other.get_data().std()


@pytest.mark.parametrize("count", [1, 6])
def test_huge_artefacts_leave_the_rank_alone(count, rng):
    data = 1e-5 * rng.laplace(size=(16, 4000))
    data += 0.1 * rng.normal(size=(16, count)) @ rng.uniform(-1, 1, (count, 4000))
    raw = mne.io.RawArray(data, mne.create_info(16, 100, "eeg")).filter(1, None)
    assert fit_ica(raw).n_components_ == 16


def test_the_export_says_whether_the_fit_converged(raw):
    assert fit_ica(raw, picks="eeg").converged_
    with pytest.warns(ConvergenceWarning):
        assert not fit_ica(raw, ScoreMatchingICA(max_iter=1), picks="eeg").converged_
