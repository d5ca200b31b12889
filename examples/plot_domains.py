"""
How do I model directions, or shares of a whole?
================================================

Neither density here has a normalising constant in closed form. Each is one line, and
``domain`` says where it lives. The data is simulated, so the truth is known.
"""

import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np

from skscore import ScoreMatchingDensity

rng = np.random.default_rng(0)


def thinned(proposed, log_weights, count):
    """Draw exactly, by keeping rows in proportion to their weights."""
    chances = np.exp(log_weights - log_weights.max())
    return proposed[rng.random(len(proposed)) < chances][:count]


def report(model, truth):
    for true, found, error in zip(
        truth, model.params_, model.standard_errors_, strict=True
    ):
        print(f"true {true:6.2f}, estimated {found:6.2f} ± {error:.2f}")


# %%
# On the sphere
# -------------
# A Fisher-Bingham density: an arc of a great circle. The square of the last coordinate
# is left out, since the three squares add up to 1.


def fisher_bingham(x, params):
    a, b, c = x
    return params @ jnp.array([a, b, c, a * a, b * b, a * b, a * c, b * c])


truth = np.array([1.0, 0, 3, -6, -6, 12, 0, 0])
even = rng.normal(size=(50_000, 3))
even /= np.linalg.norm(even, axis=1, keepdims=True)
directions = thinned(even, np.asarray(fisher_bingham(even.T, truth)), 1000)
sphere = ScoreMatchingDensity(fisher_bingham, np.zeros(8), "sphere").fit(directions)
report(sphere, truth)

# %%
# On the simplex
# --------------
# A Dirichlet density, tilted so that the first two parts seldom come together. A plain
# Dirichlet cannot show that, and `score` on new rows says so.


def dirichlet(x, params):
    return params[:3] @ jnp.log(x)


def interacting(x, params):
    return dirichlet(x, params) + params[3] * x[0] * x[1]


truth = np.array([1.5, 1.5, 0.5, -25])
proposed = rng.dirichlet(truth[:3] + 1, 100_000)
shares = thinned(proposed, truth[3] * proposed[:, 0] * proposed[:, 1], 2000)
train, test = np.split(shares, 2)
simplex = ScoreMatchingDensity(interacting, np.zeros(4), "simplex").fit(train)
plain = ScoreMatchingDensity(dirichlet, np.zeros(3), "simplex").fit(train)
report(simplex, truth)
print(
    f"held-out score: {simplex.score(test):.2f}; a Dirichlet's: {plain.score(test):.2f}"
)

# %%
# The fits
# --------


def density(model, rows):
    logs = model.score_samples(rows)
    return np.exp(logs - logs.max())


fig, (left, right) = plt.subplots(1, 2, figsize=(10, 4.6), layout="constrained")
style = {"levels": 12, "cmap": "YlOrBr"}
dots = {"s": 2, "color": "black", "alpha": 0.5, "linewidths": 0}

# The half of the sphere that faces up, with its meridians and parallels.
turn, tilt = np.meshgrid(np.linspace(0, 2 * np.pi, 121), np.linspace(0, np.pi / 2, 41))
grid = np.stack(
    [np.sin(tilt) * np.cos(turn), np.sin(tilt) * np.sin(turn), np.cos(tilt)]
)
heights = density(sphere, grid.reshape(3, -1).T).reshape(turn.shape)
left.contourf(*grid[:2], heights, **style)
for lines in (grid[:2, :, ::10], grid[:2, ::10].swapaxes(1, 2)):
    left.plot(*lines, color="grey", linewidth=0.4)
left.scatter(*directions[directions[:, 2] > 0, :2].T, **dots)
left.set_title("Directions, seen from above")

corners = np.array([[0, 0], [1, 0], [0.5, 0.75**0.5]])
counts = np.array([(i, j, 90 - i - j) for i in range(91) for j in range(91 - i)])
right.tricontourf(*(counts / 90 @ corners).T, density(simplex, counts / 90), **style)
right.fill(*corners.T, fill=False, color="grey", linewidth=0.6)
right.scatter(*(train @ corners).T, **dots)
for name, (x, y) in zip(["first", "second", "third"], corners, strict=True):
    right.text(x, y + (0.02 if y else -0.05), name, ha="center")
right.set(title="Shares of three parts", xlim=(-0.08, 1.08), ylim=(-0.08, 0.95))
for axes in (left, right):
    axes.set_aspect("equal")
    axes.axis("off")
plt.show()
