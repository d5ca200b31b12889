"""
How many sources, and which model?
==================================

Every model's ``score`` measures held-out fit on one scale, so ``GridSearchCV`` needs
no scorer and no labels.
"""

import matplotlib.pyplot as plt
import numpy as np
from skimage import data
from sklearn.feature_extraction.image import extract_patches_2d
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

from skscore import (
    DCRemover,
    OvercompleteICA,
    ScoreMatchingGaussian,
    ScoreMatchingICA,
    Whitener,
)

# %%
# Four sources are heard on ten noisy channels. Further components fit only noise.

rng = np.random.default_rng(0)
X = rng.laplace(size=(3000, 4)) @ rng.normal(size=(4, 10)) + 0.3 * rng.normal(
    size=(3000, 10)
)
counts = range(1, 11)
by_count = GridSearchCV(ScoreMatchingICA(random_state=0), {"n_components": counts}).fit(
    X
)
print(by_count.best_params_)

# %%
# One grid can also hold different classes, here for patches of a photograph.

models = {
    "Gaussian": ScoreMatchingGaussian(),
    "complete, logistic": ScoreMatchingICA(density="logistic", random_state=0),
    "complete, adaptive": ScoreMatchingICA(random_state=0),
    "overcomplete, log cosh": OvercompleteICA(random_state=0),
    "overcomplete, Student's t": OvercompleteICA(density="student_t", random_state=0),
}
patches = extract_patches_2d(data.gravel(), (5, 5), max_patches=60_000, random_state=0)
steps = Pipeline([("dc", DCRemover()), ("white", Whitener()), ("model", None)])
by_model = GridSearchCV(
    steps.set_params(model=models["Gaussian"]),
    {"model": list(models.values())},
    cv=3,
    refit=False,
)
by_model.fit(patches.reshape(-1, 25))

fig, (left, right) = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
left.plot(counts, by_count.cv_results_["mean_test_score"], "o-")
left.set(
    xlabel="n_components", ylabel="held-out score", title="4 sources in 10 channels"
)
right.barh(list(models), by_model.cv_results_["mean_test_score"])
right.set(xlabel="held-out score", title="5 × 5 patches")
plt.show()
