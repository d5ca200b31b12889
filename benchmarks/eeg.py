"""EEG and MEG, beside AMICA, Picard, extended Infomax and FastICA."""

import subprocess
import sys
import warnings
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import mne
import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.stats import spearmanr

from benchmarks.harness import duration, table, timed
from benchmarks.ica import information_removed
from skscore import ScoreMatchingICA, Whitener
from skscore.metrics import component_stability
from skscore.mne import fit_ica

# The MEG recording has only 750 samples a half.
COMPONENTS = {"eeg_eeglab": None, "eeg_motor": None, "meg_mne_sample": 20}
PEERS = {
    "AMICA": {"method": "jamica", "max_iter": 2000},
    "Picard": {"method": "picard", "fit_params": {"ortho": False, "extended": True}},
    "Picard-O": {"method": "picard"},
    "extended Infomax": {"method": "infomax", "fit_params": {"extended": True}},
    "FastICA": {"method": "fastica"},
}
mne.set_log_level("ERROR")


def recordings(real):
    """Yield each recording's name, its high-passed samples, and the two halves."""
    for name in COMPONENTS:
        if not (arrays := real.load(name)):
            continue
        names = [str(own).replace("FPz", "Fpz") for own in arrays["channels"]]
        is_meg = name.startswith("meg")
        types = [
            ("mag" if own[-1] == "1" else "grad") if is_meg else "eeg" for own in names
        ]
        info = mne.create_info(names, float(arrays["sfreq"]), types)
        raw = mne.io.RawArray(arrays["X"].T * (1 if is_meg else 1e-6), info)
        if not is_meg:
            raw.set_montage("colin27_1005", on_missing="ignore")
        middle = raw.times[raw.n_times // 2]
        halves = [
            raw.copy().crop(0, middle, include_tmax=False),
            raw.copy().crop(middle),
        ]
        yield name, [half.filter(1, None) for half in halves]


def ours(raw, n_components):
    return fit_ica(raw, ScoreMatchingICA(n_components, random_state=0))


def peer(options, raw, n_components):
    ica = mne.preprocessing.ICA(
        n_components or len(raw.ch_names), random_state=0, **options
    )
    with warnings.catch_warnings(action="ignore"):
        return ica.fit(raw)


def removed(ica, raw):
    """Return the information removed within the span of the components."""
    sources = ica.get_sources(raw).get_data().T
    return information_removed(ica.unmixing_matrix_, sources @ ica.mixing_matrix_.T)


def recurrence(first, second):
    """Return each source's correlation with its partner among the `second`."""
    size = first.shape[1]
    likeness = np.abs(np.corrcoef(first.T, second.T)[:size, size:])
    return likeness[linear_sum_assignment(likeness, maximize=True)]


def dipole_fields(info):
    """Return the channels with a place, and the fields of a grid of dipoles."""
    placed = [i for i, own in enumerate(info["chs"]) if np.isfinite(own["loc"][0])]
    if not placed:
        return None
    info = mne.pick_info(info, placed)
    sphere = mne.make_sphere_model("auto", "auto", info)
    grid = mne.setup_volume_source_space(sphere=sphere, pos=5.0, mindist=2.0)
    gain = mne.make_forward_solution(info, None, grid, sphere)["sol"]["data"]
    gain = (gain - gain.mean(axis=0)).reshape(len(placed), -1, 3)
    return placed, np.linalg.qr(gain.transpose(1, 0, 2)).Q


def n_dipolar(ica, placed, fields):
    """Count the maps of which one dipole leaves under a tenth of the variance."""
    maps = ica.get_components()[placed]
    maps -= maps.mean(axis=0)
    explained = np.square(fields.mT @ maps).sum(axis=1).max(axis=0)
    return np.sum(explained > 0.9 * np.square(maps).sum(axis=0))


def quality(real):
    row = table(
        "Fitted on each half of a recording; means of the two",
        *["data", "method", "nats removed, fitted half", "other half"],
        *["recur (r > 0.9)", "mean r", "near-dipolar", "time", "times ours"],
    )
    methods = {"skscore": ours} | {k: partial(peer, v) for k, v in PEERS.items()}
    for name, halves in recordings(real):
        fields = dipole_fields(halves[0].info)
        whole, own_time = mne.concatenate_raws([half.copy() for half in halves]), None
        ours(halves[0], 2)  # so that no import is timed
        for method, fit in methods.items():
            runs = [timed(partial(fit, half, COMPONENTS[name])) for half in halves]
            seconds, icas = np.mean([run[0] for run in runs]), [run[1] for run in runs]
            own_time = own_time or seconds
            likeness = recurrence(
                *(ica.get_sources(whole).get_data().T for ica in icas)
            )
            row(
                name,
                method,
                *(
                    f"{np.mean(list(map(removed, icas, order))):.3f}"
                    for order in (halves, halves[::-1])
                ),
                np.sum(likeness > 0.9),
                f"{likeness.mean():.3f}",
                f"{np.mean([n_dipolar(ica, *fields) for ica in icas]):.1f}"
                if fields
                else "",
                duration(seconds),
                f"{seconds / own_time:.1f}",
            )


def stability(real):
    row = table(
        "`component_stability` on one half, against recurrence in the other",
        *["data", "rank correlation", "median stability", "median recurrence"],
    )
    for name, halves in recordings(real):
        X = [half.get_data().T for half in halves]
        if COMPONENTS[name]:
            whitener = Whitener(COMPONENTS[name]).fit(np.vstack(X) / X[0].std(axis=0))
            X = [whitener.transform(own / X[0].std(axis=0)) for own in X]
        models = [ScoreMatchingICA(random_state=0).fit(own) for own in X]
        results = []
        for own, model, other in zip(X, models, models[::-1], strict=True):
            told = component_stability(model, own, random_state=0)
            true = recurrence(*(m.transform(np.vstack(X)) for m in (model, other)))
            results.append([spearmanr(told, true)[0], np.median(told), np.median(true)])
        row(name, *np.mean(results, axis=0))


CLEAN = """
import resource, time, mne, sklearn.decomposition, skscore.mne
mne.set_log_level("ERROR")
start = time.perf_counter()
raw = mne.io.read_raw("hour_raw.fif")
ica = {fit}
ica.apply(raw.load_data(), exclude=[0])
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


def save_an_hour(path, half):
    """Save 64 channels at 500 Hz: shifted copies of a real recording's sources."""
    rng, model = np.random.default_rng(0), ScoreMatchingICA(random_state=0)
    sources = model.fit_transform(half.get_data().T)
    pieces = []
    for _ in range(-(-1_800_000 // len(sources))):
        shifts = rng.integers(len(sources), size=sources.shape[1])
        places = (np.arange(len(sources))[:, None] + shifts) % len(sources)
        pieces.append(np.take_along_axis(sources, places, axis=0) @ model.mixing_.T)
    info = mne.create_info(half.ch_names, 500, "eeg")
    mne.io.RawArray(np.vstack(pieces)[:1_800_000].T, info).save(path)


def hour(real):
    """Each method runs in a process of its own, whose peak memory is taken."""
    fits = {"skscore": "skscore.mne.fit_ica(raw)"} | {
        name: f"mne.preprocessing.ICA(64, random_state=0, **{PEERS[name]}).fit(raw)"
        for name in ["FastICA", "Picard-O"]
    }
    for name, halves in recordings(real):
        if name != "eeg_motor":
            continue
        row = table(
            "An hour of 64 channels at 500 Hz, from file to cleaned data",
            *["method", "time", "peak memory"],
        )
        with TemporaryDirectory() as folder:
            save_an_hour(Path(folder) / "hour_raw.fif", halves[0])
            for method, fit in fits.items():
                command = [sys.executable, "-c", CLEAN.format(fit=fit)]
                output = subprocess.check_output(command, cwd=folder)
                seconds, kibibytes = map(float, output.split())
                row(method, duration(seconds), f"{kibibytes / 2**20:.1f} GiB")


PARTS = [quality, stability, hour]
