"""
Which features depend directly on which?
========================================

Thirty-six sensors lie on a grid, and each depends directly on its neighbours alone.
Through those, distant sensors correlate too. A zero partial correlation means that
two are independent given all the others, so the rest form the graph.

From 1000 rows, cross-validation finds nearly the true graph. The graphical lasso must
keep its penalty low so as not to bias the values, and so lets in many false edges.
"""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from sklearn.covariance import GraphicalLassoCV

from skscore import ScoreMatchingGaussianCV

rng = np.random.default_rng(0)
places = np.indices((6, 6)).reshape(2, -1).T
neighbours = np.abs(places[:, None] - places).sum(axis=2) == 1
precision = np.eye(36) - 0.25 * neighbours
X = rng.multivariate_normal(np.zeros(36), np.linalg.inv(precision), 1000)

graphs = {
    "The truth": neighbours,
    "ScoreMatchingGaussianCV": ScoreMatchingGaussianCV().fit(X).precision_ != 0,
    "GraphicalLassoCV": GraphicalLassoCV().fit(X).precision_ != 0,
}

# A little jitter keeps long edges from hiding behind short ones.
points = places + rng.uniform(-0.15, 0.15, places.shape)
styles = {
    "true": {"color": "0.15", "linewidth": 2},
    "false": {"color": "tab:red", "linewidth": 0.8},
    "missed": {"color": "tab:blue", "linewidth": 2, "linestyle": ":"},
}
fig, axes = plt.subplots(1, 3, figsize=(11, 4.6), layout="constrained")
for ax, (name, graph) in zip(axes, graphs.items(), strict=True):
    kinds = [graph & neighbours, graph & ~neighbours, ~graph & neighbours]
    counts = []
    for (kind, style), edges in zip(styles.items(), kinds, strict=True):
        pairs = np.argwhere(np.triu(edges, 1))
        ax.add_collection(LineCollection(points[pairs], **style))
        counts.append(f"{len(pairs)} {kind}")
    ax.scatter(*points.T, color="white", edgecolor="0.15", zorder=3)
    ax.set(title=f"{name}\n{', '.join(counts)}")
    ax.set_axis_off()
lines = [Line2D([], [], **style) for style in styles.values()]
fig.legend(
    lines, [f"{kind} edge" for kind in styles], loc="outside lower center", ncols=3
)
plt.show()
