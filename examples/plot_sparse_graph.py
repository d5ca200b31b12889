"""
Which features depend directly on which?
========================================

A zero in the precision means that two features are independent given all the
others. Cross-validation chooses how many zeros there are, here for the chemistry of
178 wines. The columns are in unlike units, and need no scaling.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_wine
from sklearn.model_selection import KFold

from skscore import ScoreMatchingGaussianCV

wine = load_wine()
# The rows are sorted by grower, so the folds are shuffled.
model = ScoreMatchingGaussianCV(cv=KFold(5, shuffle=True, random_state=0)).fit(
    wine.data
)

scale = np.sqrt(np.diag(model.precision_))
partial = np.where(
    np.tri(13, k=-1) * model.precision_ != 0,
    -model.precision_ / np.outer(scale, scale),
    np.nan,
)

fig, (left, right) = plt.subplots(
    1, 2, figsize=(11, 5), width_ratios=[2, 3], layout="constrained"
)
left.semilogx(model.cv_results_["alphas"], model.cv_results_["mean_test_score"], "o-")
left.axvline(model.alpha_, color="0.5", linestyle="--")
left.set(xlabel="alpha", ylabel="held-out score", title=f"alpha = {model.alpha_:.3f}")
image = right.imshow(partial, cmap="coolwarm", vmin=-0.6, vmax=0.6)
names = [name[:18] for name in wine.feature_names]
right.set_xticks(range(13), names, rotation=60, ha="right")
right.set_yticks(range(13), names)
right.set_title(f"{np.isfinite(partial).sum()} of 78 possible edges")
fig.colorbar(image, label="partial correlation")
plt.show()
