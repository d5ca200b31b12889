"""
How do I remove blinks from EEG with MNE?
=========================================

Fit ``ScoreMatchingICA`` on the samples, hand it to MNE, and go on as with MNE's own
ICA. The recording here is simulated. To use yours, name a file that MNE can read::

    python examples/plot_eeg_cleaning.py recording.fif --eog Fp1
"""

import argparse

import matplotlib.pyplot as plt
import mne
import numpy as np

from skscore import ScoreMatchingICA
from skscore.mne import to_mne_ica
from skscore.plotting import plot_sources

parser = argparse.ArgumentParser(description="Remove blinks from an EEG recording.")
parser.add_argument("recording", nargs="?", help="a file (default: a simulation)")
parser.add_argument(
    "--eog", help="the channel that shows blinks (default: those of type EOG)"
)
args = parser.parse_args()
mne.set_log_level("WARNING")


def simulate(rng, n_samples=12_000):
    """Return two minutes of waxing and waning rhythms, with blinks at the front."""
    names = ["Fp1", "Fp2", "F3", "F4", "C3", "C4", "P3", "P4", "O1", "O2"]
    blinks = np.convolve(rng.random(n_samples) < 0.004, np.hanning(30), "same")
    rhythms = mne.filter.filter_data(rng.normal(size=(9, n_samples)), 100, 2, 20)
    rhythms *= np.repeat(rng.exponential(size=(9, n_samples // 100)), 100, axis=1)
    eeg = rng.normal(size=(10, 9)) @ rhythms + np.outer(
        40 * 0.7 ** np.arange(10), blinks
    )
    eog = 40 * blinks + rng.normal(size=n_samples)
    info = mne.create_info([*names, "EOG"], 100, ["eeg"] * 10 + ["eog"])
    return mne.io.RawArray(4e-6 * np.vstack([eeg, eog]), info)


raw = (
    mne.io.read_raw(args.recording, preload=True)
    if args.recording
    else simulate(np.random.default_rng(0))
)

# %%
# Slow drifts are not independent sources, so fit on a high-passed copy.

eeg = raw.copy().pick("eeg", exclude="bads").filter(1, None)
model = ScoreMatchingICA(objective="likelihood", random_state=0).fit(eeg.get_data().T)
ica = to_mne_ica(model, eeg.info)
ica.exclude, _ = ica.find_bads_eog(
    raw, ch_name=args.eog, measure="correlation", threshold=0.7
)
cleaned = ica.apply(raw.copy())
print(f"removed components: {[int(index) for index in ica.exclude]}")

names, sfreq = eeg.ch_names[:10], raw.info["sfreq"]
fig, axes = plt.subplots(1, 2, figsize=(11, 4.5), layout="constrained")
for ax, (title, recording) in zip(
    axes, [("as recorded", raw), ("cleaned", cleaned)], strict=True
):
    samples = recording.get_data(names, stop=int(15 * sfreq)).T
    plot_sources(samples, sfreq=sfreq, names=names, ax=ax).set_title(title)
plt.show()
