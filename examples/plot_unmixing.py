"""
Does it unmix signals better than FastICA?
==========================================

Four signals of unlike shapes are mixed. FastICA treats every source alike, whereas
``ScoreMatchingICA`` learns each source's density. Here that halves the error.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.signal import sawtooth
from sklearn.decomposition import FastICA

from skscore import ScoreMatchingICA
from skscore.metrics import amari_distance
from skscore.plotting import plot_densities, plot_sources

rng = np.random.default_rng(0)
time = np.arange(5000) / 100
sources = np.column_stack(
    [
        sawtooth(7 * time),
        rng.laplace(size=5000),
        rng.gamma(8, size=5000),
        rng.normal(1.5 * (np.sin(2 * time) > 0.7), 0.5),
    ]
)
mixing = rng.normal(size=(4, 4))
X = sources / sources.std(axis=0) @ mixing.T

# %%
# The Amari error is 0 for a perfect separation.

ica = ScoreMatchingICA(random_state=0).fit(X)
fig, axes = plt.subplots(1, 3, figsize=(11, 3.6), layout="constrained")
plot_sources(X[:500], sfreq=100, ax=axes[0]).set(title="mixtures", ylabel="channel")
for ax, model in zip(axes[1:], [FastICA(random_state=0).fit(X), ica], strict=True):
    error = amari_distance(model.components_, mixing)
    plot_sources(model.transform(X[:500]), sfreq=100, ax=ax)
    ax.set(title=f"{type(model).__name__}: error {error:.3f}", ylabel="source")

# %%
# These are the densities that it learnt.

plot_densities(ica, X)
plt.show()
