"""
Which rows are unusual?
=======================

``score_samples`` is low where the model finds a row improbable. These data fill a
slanted box with one hard edge and one long tail. A Gaussian flags ordinary rows in
the tail and misses strays just outside the edges; learnt densities do neither.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.metrics import average_precision_score

from skscore import ScoreMatchingGaussian, ScoreMatchingICA

rng = np.random.default_rng(0)
mixing = np.array([[1.0, 0.5], [-0.4, 1.0]])
ordinary = np.c_[rng.uniform(-1, 1, 4000), rng.exponential(0.7, 4000)] @ mixing
strays = (
    np.c_[rng.choice([-1, 1], 20) * rng.uniform(1.2, 1.6, 20), rng.uniform(-0.5, 2, 20)]
    @ mixing
)
train, test = ordinary[:3000], np.vstack([ordinary[3000:], strays])
is_stray = np.arange(len(test)) >= 1000

fig, axes = plt.subplots(1, 2, figsize=(10, 4.4), sharey=True, layout="constrained")
for ax, model in zip(
    axes, [ScoreMatchingGaussian(), ScoreMatchingICA(random_state=0)], strict=True
):
    log_density = model.fit(train).score_samples(test)
    flagged = np.argsort(log_density)[:20]
    ax.scatter(*test[~is_stray].T, s=4, color="0.6", label="ordinary")
    ax.scatter(*strays.T, s=14, color="C0", label="stray")
    ax.scatter(
        *test[flagged].T, s=90, facecolor="none", edgecolor="C3", label="20 lowest"
    )
    precision = average_precision_score(is_stray, -log_density)
    ax.set(
        title=f"{type(model).__name__}: average precision {precision:.2f}",
        xlabel="feature 0",
    )
axes[0].set_ylabel("feature 1")
axes[0].legend()
plt.show()
