"""
Does the error vanish as the sample grows?
==========================================

Figures 1 and 2 of the paper. Four sources are mixed at random and recovered
with the logistic density, by score matching and by maximum likelihood. The
squared error of both falls as 1/T, for T samples, even when the sources are
Laplacian and the density is therefore wrong.
"""

import matplotlib.pyplot as plt
import numpy as np

from skscore import ScoreMatchingICA

SIZES = np.array([500, 1000, 2000, 4000, 8000, 16000])
rng = np.random.default_rng(0)


def error_index(unmixing, mixing):
    """Scale each row of the product to a peak of 1; sum the other squares."""
    product = np.abs(unmixing @ mixing)
    return np.sum((product / product.max(axis=1, keepdims=True)) ** 2) - len(product)


def median_errors(draw, n_samples):
    """Return each objective's median error over the same 11 problems."""
    errors = {"score_matching": [], "likelihood": []}
    for _ in range(11):
        # The paper does not give its mixing. J is not affine-invariant, and an
        # ill-conditioned mixing would cost score matching a constant factor.
        rotations = np.linalg.qr(rng.normal(size=(2, 4, 4))).Q
        mixing = rotations[0] * rng.uniform(1, 2, size=4) @ rotations[1]
        X = draw((n_samples, 4)) @ mixing.T
        for objective, found in errors.items():
            ica = ScoreMatchingICA(
                density="logistic", objective=objective, whiten=False, random_state=rng
            )
            found.append(error_index(ica.fit(X).components_, mixing))
    return [np.median(found) for found in errors.values()]


# %%
# Both kinds of source have unit variance.

sources = {
    "Figure 1: logistic sources": lambda size: rng.logistic(0, 3**0.5 / np.pi, size),
    "Figure 2: Laplacian sources": lambda size: rng.laplace(0, 0.5**0.5, size),
}
fig, axes = plt.subplots(1, 2, figsize=(10, 4), sharey=True, layout="constrained")
for ax, (title, draw) in zip(axes, sources.items(), strict=True):
    curves = np.log10([median_errors(draw, size) for size in SIZES]).T
    for name, style, curve in zip(
        ["score matching", "likelihood"], ["o-", "s--"], curves, strict=True
    ):
        slope = np.polyfit(np.log10(SIZES), curve, 1)[0]
        print(f"{title}, {name}: slope {slope:.2f}")
        ax.plot(np.log10(SIZES), curve, style, label=f"{name}, slope {slope:.2f}")
    ax.set(title=title, xlabel="log₁₀ of the sample size")
    ax.legend()
axes[0].set_ylabel("log₁₀ of the median error")
plt.show()
