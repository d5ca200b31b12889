"""
How do I fit a density of my own?
=================================

A chain of six coupled double wells has no closed-form normalising constant. Score
matching needs only its log-density. As in section 4 of the paper, it is set beside
two other ways around that constant: contrastive divergence, which samples, and
pseudo-likelihood, which integrates along one coordinate at a time.

Score matching is the least code and, on a large sample, the quickest.
Pseudo-likelihood gets the most out of each row.
"""

import time

import matplotlib.pyplot as plt
import numpy as np
from scipy.optimize import minimize

from skscore import ScoreMatchingDensity

TRUTH, START, N_SITES = np.array([0.5, 1.0, 0.4]), np.array([1.0, 0.0, 0.0]), 6
rng = np.random.default_rng(0)


def log_density(x, params):
    quartic, square, coupling = params
    return (square * x**2 - quartic * x**4).sum() + coupling * x[1:] @ x[:-1]


def score_matching(X):
    return ScoreMatchingDensity(log_density, START).fit(X).params_


# %%
# The rivals
# ----------
# Both use a site's density given its neighbours, which is the exponential of the
# parameters times three features.


def features(site, neighbours):
    square = site * site
    return np.stack(np.broadcast_arrays(-square * square, square, site * neighbours))


def neighbour_sums(X):
    padded = np.pad(X, [(0, 0), (1, 1)])
    return padded[:, :-2] + padded[:, 2:]


def metropolis_sweep(X, params):
    X = X.copy()
    for first in (0, 1):
        old, around = X[:, first::2], neighbour_sums(X)[:, first::2]
        new = old + 1.5 * rng.normal(size=old.shape)
        gain = np.tensordot(params, features(new, around) - features(old, around), 1)
        np.copyto(old, new, where=rng.exponential(size=old.shape) > -gain)
    return X


def statistics(X):
    return features(X, neighbour_sums(X) / 2).sum(axis=2)


def contrastive_divergence(X, n_steps=400):
    """CD-1, preconditioned, and averaged over the second half of its steps."""
    inverse, path = np.linalg.inv(np.cov(statistics(X[:1000]))), [START]
    for _ in range(n_steps):
        batch = X[rng.integers(len(X), size=500)]
        gap = statistics(batch) - statistics(metropolis_sweep(batch, path[-1]))
        path.append(path[-1] + inverse @ gap.mean(axis=1))
    return np.mean(path[n_steps // 2 :], axis=0)


def pseudo_likelihood(X):
    """Each conditional is normalised by the trapezoid rule on 25 nodes."""
    nodes, around = np.linspace(-3, 3, 25), neighbour_sums(X).ravel()
    observed = features(X.ravel(), around).mean(axis=1)
    powers = features(nodes, 1)

    def loss(params):
        mass = np.exp(params[:2] @ powers[:2] + np.outer(params[2] * around, nodes))
        total = mass.sum(axis=1)
        means = powers @ mass.T / total
        means[2] *= around
        return np.log(total).mean() - params @ observed, means.mean(axis=1) - observed

    return minimize(loss, START, jac=True, method="BFGS", tol=1e-4).x


# %%
# Error and time
# --------------
# Each point is the mean of five samples. The first fit of a density compiles it,
# which takes about half a second and is left out here.

pool = rng.normal(size=(160_000, N_SITES))
for _ in range(50):
    pool = metropolis_sweep(pool, TRUTH)
score_matching(pool[:500])

sizes = [500, 2000, 8000, 32_000]
methods = {
    "score matching": score_matching,
    "contrastive divergence": lambda X: contrastive_divergence(X, 200 + len(X) // 25),
    "pseudo-likelihood": pseudo_likelihood,
}
fig, (left, right) = plt.subplots(
    1, 2, figsize=(10, 4), sharey=True, layout="constrained"
)
for name, method in methods.items():
    errors, seconds = [], []
    for size in sizes:
        start = time.perf_counter()
        estimates = [method(X) for X in np.split(pool[: 5 * size], 5)]
        seconds.append((time.perf_counter() - start) / 5)
        errors.append(np.sqrt(np.mean((estimates - TRUTH) ** 2)))
    left.loglog(sizes, errors, "o-", label=name)
    right.loglog(seconds, errors, "o-")
left.set(xlabel="sample size", ylabel="root mean square error of the parameters")
right.set(xlabel="seconds a fit, for the same sample sizes")
left.legend()
plt.show()

# %%
# Score matching also gives standard errors.

model = ScoreMatchingDensity(log_density, START).fit(pool[:8000])
for truth, estimate, error in zip(
    TRUTH, model.params_, model.standard_errors_, strict=True
):
    print(f"true {truth:.1f}, estimated {estimate:.3f} ± {error:.3f}")
