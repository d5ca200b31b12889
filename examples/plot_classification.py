"""
Do learnt filters help a classifier?
====================================

Brick, grass and gravel are told apart from single patches of 8 × 8 pixels. A linear
classifier can do little with pixels, as texture lies in how strongly filters
respond. Filters learnt without labels serve a little better than principal components.
"""

import matplotlib.pyplot as plt
import numpy as np
from skimage import data
from sklearn.feature_extraction.image import extract_patches_2d
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from skscore import DCRemover, OvercompleteICA, Whitener
from skscore.plotting import plot_filters


def cut(rows):
    """Return patches from these rows of each picture, and their labels."""
    images = [load()[rows] for load in (data.brick, data.grass, data.gravel)]
    patches = [
        extract_patches_2d(image, (8, 8), max_patches=8000, random_state=0)
        for image in images
    ]
    return np.concatenate(patches).reshape(-1, 64), np.repeat([0, 1, 2], 8000)


train, test = cut(slice(0, 350)), cut(slice(350, None))
size = FunctionTransformer(np.abs)
features = {
    "pixels": [],
    "principal components": [Whitener(), size],
    "learnt filters": [OvercompleteICA(random_state=0), size],
}
accuracies = {}
for name, steps in features.items():
    model = make_pipeline(
        DCRemover(), *steps, StandardScaler(), LogisticRegression(max_iter=1000)
    )
    accuracies[name] = model.fit(*train).score(*test)

fig, (left, right) = plt.subplots(
    1, 2, figsize=(11, 3.4), width_ratios=[2, 3], layout="constrained"
)
left.bar_label(left.barh(list(accuracies), accuracies.values()), fmt="%.3f", padding=3)
left.set(xlabel="accuracy on other parts of the pictures", xlim=(0, 1.1))
plot_filters(model[:2], ax=right).set_title("the learnt filters")
plt.show()
