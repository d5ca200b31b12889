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
# Four sources are heard on ten noisy channels. The score rises with each of them, and
# then levels off: further components fit only noise. Take the count at the bend.

rng = np.random.default_rng(0)
X = rng.normal(rng.laplace(size=(20_000, 4)) @ rng.normal(size=(4, 10)), 0.7)
counts = range(1, 11)
by_count = GridSearchCV(ScoreMatchingICA(random_state=0), {"n_components": counts})
print(by_count.fit(X).best_params_)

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
