"""Every public method beside its nearest peer in scikit-learn.

The other suites time the iterative fits, at equal quality, and the classes that have
no peer here.
"""

import warnings
from functools import partial
from itertools import product

import numpy as np
from sklearn.covariance import EmpiricalCovariance, GraphicalLasso
from sklearn.decomposition import (
    PCA,
    FastICA,
    IncrementalPCA,
    MiniBatchDictionaryLearning,
)
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer

from benchmarks.data import laplace_mixture
from benchmarks.harness import duration, geometric_mean, peak_bytes, race, table, timed
from skscore import (
    DCRemover,
    OvercompleteICA,
    ScoreMatchingGaussian,
    ScoreMatchingICA,
    Whitener,
)

SHAPES = [(100, 4), (100_000, 32), (15_000, 400)]
# Iterative methods get only so many values.
FEW = 32_000


def pairs(X):
    """Yield a label, the peer's name, and the two calls."""
    size, some, few = X.shape[1], X[:5000], X[: FEW // X.shape[1]]
    # How well a model fits has little bearing on the time of its methods.
    quick = {"max_iter": 3, "random_state": 0}
    pca, fast = PCA(whiten=True).fit(some), FastICA(**quick).fit(some)
    mixture = GaussianMixture(reg_covar=0.01).fit(some)
    coder = MiniBatchDictionaryLearning(2 * size, max_iter=0, random_state=0).fit(few)
    gaussian, empirical = ScoreMatchingGaussian(), EmpiricalCovariance()
    ica, over = ScoreMatchingICA(**quick), OvercompleteICA(**quick)
    for model in (gaussian, empirical, ica, over):
        model.fit(some)

    def pair(model, name, peer, ours, theirs):
        return f"{type(model).__name__}.{name}", type(peer).__name__, ours, theirs

    def same(model, peer, *names, rows=X):
        for name in names:
            calls = (partial(getattr(each, name), rows) for each in (model, peer))
            yield pair(model, name, peer, *calls)

    def sampler(model, count):
        calls = (partial(each.sample, count) for each in (model, mixture))
        return pair(model, "sample", mixture, *calls)

    def denoiser(model, peer, rows):
        def round_trip():
            return peer.transform(rows) @ peer.components_

        return pair(model, "denoise", peer, partial(model.denoise, rows, 1), round_trip)

    both = "transform", "inverse_transform"
    yield from same(DCRemover(), Normalizer(), "fit", "transform")
    yield from same(Whitener(), PCA(whiten=True), "fit", "fit_transform", *both)
    yield from same(ScoreMatchingGaussian(), EmpiricalCovariance(), "fit")
    for model in (Whitener(), ScoreMatchingGaussian()):
        yield from same(model, IncrementalPCA(), "partial_fit")
    yield from same(gaussian, pca, *both)
    yield from same(gaussian, empirical, "mahalanobis", "score")
    yield from same(gaussian, mixture, "score_samples")
    yield sampler(gaussian, len(X))
    yield denoiser(gaussian, pca, X)
    yield from same(ica, fast, *both)
    yield from same(over, fast, "transform")
    for model in (ica, over):
        yield from same(model, mixture, "score", "score_samples")
        yield sampler(model, len(X if model is ica else few))
        yield denoiser(model, coder, few)
    yield from same(over, coder, "partial_fit", rows=few)


def speed(real):
    inputs, ratios = list(product(SHAPES, ["float32", "float64"])), {}
    with warnings.catch_warnings(action="ignore"):
        for shape, dtype in inputs:
            for *names, ours, theirs in pairs(laplace_mixture(*shape, dtype)):
                own, other = race(ours, theirs, seconds=0.1)
                ratios.setdefault(tuple(names), []).append(other / own)
    row = table(
        "Times the peer's speed",
        *["method", "peer", *(f"{n}×{p} {dtype}" for (n, p), dtype in inputs)],
    )
    for names, own in ratios.items():
        row(*names, *(f"{ratio:.2g}" if ratio < 10 else round(ratio) for ratio in own))
    everything = np.array(list(ratios.values()))
    row("geometric mean", "", *map(geometric_mean, everything.T))
    print(
        f"\nOver all, {geometric_mean(everything):.2f}; {np.sum(everything < 0.8)} of "
        f"{everything.size} are under 0.8."
    )


def products(real):
    row = table("A transform beside its matrix product alone", "input", "times as long")
    for shape, dtype in product(SHAPES[1:], ["float32", "float64"]):
        X = laplace_mixture(*shape, dtype)
        model = Whitener().fit(X)
        bare = partial(np.matmul, X, model.components_.astype(dtype).T)
        own, least = race(partial(model.transform, X), bare, seconds=0.2)
        row(f"{shape[0]}×{shape[1]} {dtype}", own / least)


def searches(real):
    """FastICA has no `score`, so a Gaussian follows it."""
    row = table(
        "A whole GridSearchCV", "ours", "peer", "n_jobs", "time", "times its speed"
    )
    X = laplace_mixture(20_000, 16)
    rng = np.random.default_rng(0)
    chain = rng.normal(size=(1000, 101))
    chain = chain[:, 1:] + 0.6 * chain[:, :-1]
    counts, alphas = [4, 8, 12, 16], [0.05, 0.1, 0.2, 0.4]
    fast = make_pipeline(
        FastICA(whiten_solver="eigh", random_state=0), EmpiricalCovariance()
    )
    contests = [
        (
            X,
            ScoreMatchingICA(random_state=0),
            {"n_components": counts},
            fast,
            {"fastica__n_components": counts},
        ),
        (
            chain,
            ScoreMatchingGaussian(),
            {"alpha": alphas},
            GraphicalLasso(),
            {"alpha": alphas},
        ),
    ]
    for (rows, ours, grid, peer, its_grid), n_jobs in product(contests, [1, 2]):
        own, other = race(
            *(
                partial(GridSearchCV(*each, n_jobs=n_jobs).fit, rows)
                for each in [(ours, grid), (peer, its_grid)]
            ),
            seconds=2,
        )
        names = (
            type(each).__name__
            for each in (ours, getattr(peer, "steps", [[0, peer]])[0][1])
        )
        row(*names, n_jobs, duration(own), other / own)


def growth(real):
    row = table(
        "From 100,000 rows of 32 features to ten times as many",
        *["model", "fit: time", "fit: memory", "score: time", "transform: time"],
    )
    X = laplace_mixture(10**6, 32, "float32")
    for model in [
        ScoreMatchingGaussian(),
        ScoreMatchingICA(random_state=0),
        OvercompleteICA(random_state=0),
    ]:
        costs = [
            [
                timed(partial(model.fit, rows))[0],
                peak_bytes(partial(model.fit, rows)),
                *race(
                    partial(model.score, rows),
                    partial(model.transform, rows),
                    seconds=0.1,
                ),
            ]
            for rows in (X[:100_000], X)
        ]
        row(
            type(model).__name__,
            *(f"×{b / a:.1f}" for a, b in zip(*costs, strict=True)),
        )


PARTS = [speed, products, searches, growth]
