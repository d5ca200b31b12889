"""
How do I remove blinks from EEG with MNE?
=========================================

``fit_ica`` takes a recording and returns MNE's own kind of ICA, so go on as with that.
The recording here is simulated. To use yours, name a file that MNE can read::

    python examples/plot_eeg_cleaning.py recording.fif --eog Fp1
"""

import argparse

import matplotlib.pyplot as plt
import mne
import numpy as np

from skscore import ScoreMatchingICA
from skscore.metrics import component_stability
from skscore.mne import fit_ica, to_mne_ica

parser = argparse.ArgumentParser(description="Remove blinks from an EEG recording.")
parser.add_argument("recording", nargs="?", help="a file (default: a simulation)")
parser.add_argument(
    "--eog", help="the channel that shows blinks (default: those of type EOG)"
)
args = parser.parse_args()
mne.set_log_level("WARNING")


def simulate(rng, n_samples=24_000):
    """Return four minutes of waxing and waning rhythms, blinks, and sensor noise."""
    montage = mne.channels.make_standard_montage("biosemi32")
    places = np.array(list(montage.get_positions()["ch_pos"].values()))
    info = mne.create_info([*montage.ch_names, "EOG"], 100, ["eeg"] * 32 + ["eog"])
    # Each source lies under a spot of the scalp; the first is between the eyes.
    spots = np.vstack([[0, 0.1, -0.02], rng.choice(places, 7, replace=False)])
    maps = np.exp(-np.square(places[:, None] - spots).sum(axis=2) / 0.06**2)
    blinks = 30 * np.convolve(rng.random(n_samples) < 0.003, np.hanning(30), "same")
    rhythms = mne.filter.filter_data(rng.normal(size=(7, n_samples)), 100, 4, 20)
    rhythms *= np.repeat(rng.exponential(size=(7, n_samples // 100)), 100, axis=1)
    data = np.vstack([maps @ np.vstack([blinks, 2 * rhythms]), blinks])
    data += 0.3 * rng.normal(size=data.shape)
    return mne.io.RawArray(5e-6 * data, info).set_montage(montage)


raw = (
    mne.io.read_raw(args.recording, preload=True)
    if args.recording
    else simulate(np.random.default_rng(0))
)

# %%
# Slow drifts are not independent sources, so fit on a high-passed copy.

filtered = raw.copy().filter(1, None)
model = ScoreMatchingICA(12, random_state=0)
ica = fit_ica(filtered, model, picks="eeg")
ica.exclude, _ = ica.find_bads_eog(
    raw, ch_name=args.eog, measure="correlation", threshold=0.7
)
cleaned = ica.apply(raw.copy())
print(f"removed components: {[int(index) for index in ica.exclude]}")

# %%
# The scalp maps. Refits on halves of the recording say which to believe: in the
# simulation, eight are sources, and the other four are noise.

X = filtered.get_data(ica.ch_names, reject_by_annotation="omit").T
stability = component_stability(model.fit(X), X, random_state=0)
maps = to_mne_ica(model, ica.info).get_components()
if raw.get_montage():
    fig, axes = plt.subplots(2, 6, figsize=(11, 4.2), layout="constrained")
    for index, ax in enumerate(axes.flat[: len(stability)]):
        mne.viz.plot_topomap(maps[:, index], ica.info, axes=ax, show=False)
        ax.set_title(f"{index}: stability {stability[index]:.2f}", fontsize=10)

# %%
# The largest blink, at the channels that it disturbs most.

change = raw.get_data(ica.ch_names) - cleaned.get_data(ica.ch_names)
peak = raw.times[np.abs(change).max(axis=0).argmax()]
window = np.abs(raw.times - peak) < 2
names = np.take(ica.ch_names, np.argsort(-change.var(axis=1))[:3])
fig, axes = plt.subplots(1, 3, figsize=(11, 3), sharey=True, layout="constrained")
for ax, name in zip(axes, names, strict=True):
    for label, recording in [("as recorded", raw), ("cleaned", cleaned)]:
        ax.plot(
            raw.times[window], 1e6 * recording.get_data([name])[0, window], label=label
        )
    ax.set_title(name, parse_math=False)
    ax.set_xlabel("time (s)")
axes[0].set_ylabel("µV")
axes[0].legend()
plt.show()
