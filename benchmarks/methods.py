"""Every public method beside its nearest peer, on one row, a few and many."""

import warnings
from functools import partial

from sklearn.covariance import EmpiricalCovariance
from sklearn.decomposition import (
    PCA,
    FastICA,
    IncrementalPCA,
    MiniBatchDictionaryLearning,
)
from sklearn.mixture import GaussianMixture
from sklearn.preprocessing import Normalizer

from benchmarks.data import laplace_mixture
from benchmarks.harness import duration, race, table
from skscore import (
    DCRemover,
    OvercompleteICA,
    ScoreMatchingGaussian,
    ScoreMatchingICA,
    Whitener,
)

SIZES = [1, 1000, 100_000]


def pairs(X):
    """Yield a label, our method and the peer's, each a function of some rows."""
    with warnings.catch_warnings(action="ignore"):
        pca, fast = PCA(whiten=True).fit(X), FastICA(random_state=0).fit(X)
        mixture, stream = GaussianMixture().fit(X), IncrementalPCA().fit(X)
        coder = MiniBatchDictionaryLearning(64, max_iter=1, random_state=0).fit(
            X[:1000]
        )
    white, gaussian = Whitener().fit(X), ScoreMatchingGaussian().fit(X)
    ica, over = (
        ScoreMatchingICA(random_state=0).fit(X),
        OvercompleteICA(random_state=0).fit(X),
    )

    def same(model, peer, *names):
        for name in names:
            label = f"{type(model).__name__}.{name}", type(peer).__name__
            yield *label, getattr(model, name), getattr(peer, name)

    def sampler(model):
        label = f"{type(model).__name__}.sample", "GaussianMixture"
        return (
            *label,
            lambda rows: model.sample(len(rows)),
            lambda rows: mixture.sample(len(rows)),
        )

    def through_pca(rows):
        return pca.inverse_transform(pca.transform(rows))

    def through_codes(rows):
        return coder.transform(rows) @ coder.components_

    yield from same(DCRemover().fit(X), Normalizer().fit(X), "fit", "transform")
    yield from same(white, pca, "transform", "inverse_transform")
    yield from same(Whitener().fit(X), stream, "partial_fit")
    yield from same(ScoreMatchingGaussian().fit(X), stream, "partial_fit")
    yield from same(gaussian, pca, "transform", "inverse_transform")
    yield from same(gaussian, EmpiricalCovariance().fit(X), "mahalanobis", "score")
    yield from same(gaussian, mixture, "score_samples")
    yield sampler(gaussian)
    yield (
        "ScoreMatchingGaussian.denoise",
        "PCA",
        partial(gaussian.denoise, noise_std=1),
        through_pca,
    )
    for model in (ica, over):
        yield from same(model, fast, "transform")
        yield from same(model, mixture, "score", "score_samples")
        label = f"{type(model).__name__}.denoise", "OMP"
        yield *label, partial(model.denoise, noise_std=1), through_codes
        yield sampler(model)
    yield from same(ica, fast, "inverse_transform")
    yield from same(over, coder, "partial_fit")


def speed(real):
    """Slow pairs skip the largest size. The other suites time `fit`."""
    X = laplace_mixture(SIZES[-1], 32)
    row = table(
        "32 float64 features: our time, and times the peer's speed",
        *["method", "peer", *(f"{size} rows" for size in SIZES)],
    )
    for name, peer_name, ours, theirs in pairs(X[:10_000]):
        cells, slowest = [], 0
        for size in SIZES:
            if slowest > 0.05:
                cells.append("")
                continue
            own, other = race(
                partial(ours, X[:size]), partial(theirs, X[:size]), seconds=0.05
            )
            cells.append(f"{duration(own)}, {other / own:.2g}")
            slowest = max(own, other) * (size > 1)
        row(name, peer_name, *cells)


PARTS = [speed]
