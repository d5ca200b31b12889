"""ScoreMatchingICA beside FastICA, Picard and MNE's extended Infomax."""

import warnings
from functools import partial
from itertools import product

import numpy as np
from mne.preprocessing import infomax
from picard import picard
from scipy.stats import differential_entropy
from sklearn.decomposition import PCA, FastICA
from sklearn.pipeline import make_pipeline

from benchmarks.data import cut_patches, laplace_mixture
from benchmarks.harness import capped, duration, geometric_mean, peak_bytes, race, table
from benchmarks.sources import KINDS, draw_sources, shifted_sounds
from skscore import DCRemover, ScoreMatchingGaussian, ScoreMatchingICA, Whitener
from skscore.metrics import amari_distance

OBJECTIVES = ["score_matching", "likelihood"]


def ours(X, rank, objective):
    return ScoreMatchingICA(objective=objective, random_state=0).fit(X).components_


def fastica(X, rank):
    return FastICA(rank, whiten_solver="eigh", random_state=0).fit(X).components_


def run_picard(X, rank, **options):
    whitening, unmixing, _ = picard(X.T, n_components=rank, random_state=0, **options)
    return unmixing @ whitening


def run_infomax(X, rank):
    white = PCA(rank, whiten=True).fit_transform(X)
    return infomax(white, extended=True, rng=0, verbose=False)


OURS = [partial(ours, objective=objective) for objective in OBJECTIVES]
PEERS = [fastica, run_picard, partial(run_picard, ortho=False, extended=True)]


def unmix_all(sources, rng):
    """Mix the sources; return each method's unmixing matrix, and the mixing."""
    mixing = rng.normal(size=(sources.shape[1],) * 2)
    X = sources @ mixing.T
    found = [method(X, len(mixing)) for method in OURS]
    with warnings.catch_warnings(action="ignore"):
        return found + [method(X, len(mixing)) for method in PEERS], mixing


def accuracy(real):
    draws = {kind: partial(draw_sources, kind) for kind in [*KINDS, "mixed"]}
    if audio := real.load("audio_cocktail"):
        draws["audio"] = partial(shifted_sounds, audio["X"])
    row = table(
        "Median Amari error × 100, 5000 samples",
        *[
            "kind",
            "sources",
            *OBJECTIVES,
            "FastICA",
            "Picard",
            "Picard, not orthogonal",
        ],
    )
    medians = {}
    for (kind, draw), (size, repeats) in product(draws.items(), [(5, 31), (20, 5)]):
        rng, errors = np.random.default_rng([size, *kind.encode()]), []
        for _ in range(repeats):
            found, mixing = unmix_all(draw(5000, size, rng), rng)
            errors.append([amari_distance(unmixing, mixing) for unmixing in found])
        medians[kind, size] = 100 * np.median(errors, axis=0)
        row(kind, size, *(f"{error:.3g}" for error in medians[kind, size]))

    row = table(
        "The peer's error over ours",
        *["objective", "peer", "geometric mean", "without binary", "worst kind"],
    )
    peers = ["FastICA", "Picard", "Picard, not orthogonal"]
    for (own, objective), (other, peer) in product(
        enumerate(OBJECTIVES), enumerate(peers, 2)
    ):
        gains = {case: errors[other] / errors[own] for case, errors in medians.items()}
        smooth = [gain for (kind, _), gain in gains.items() if kind != "binary"]
        worst = min(gains, key=gains.get)
        means = geometric_mean(list(gains.values())), geometric_mean(smooth)
        row(objective, peer, *means, f"{gains[worst]:.2f} ({worst[0]}, {worst[1]})")


def recordings(real):
    """Yield the name, data and rank of each real data set."""
    for name in ["eeg_eeglab", "eeg_motor", "ecg_foetal_daisy"]:
        if loaded := real.load(name):
            yield name, loaded["X"], loaded["X"].shape[1]
    patches = cut_patches(real.images(), 8, 50_000)
    # Flat patches are identical, and ties would make an entropy infinite.
    patches += np.random.default_rng(0).uniform(-0.5, 0.5, patches.shape)
    yield "8×8 patches", DCRemover().fit_transform(patches), 63


def information_removed(unmixing, X):
    """Return the mutual information removed beyond PCA, in nats a sample."""
    whitener = Whitener().fit(X)
    before, after = (
        differential_entropy(X.astype(float) @ W.T, method="vasicek").sum()
        for W in (whitener.components_, unmixing)
    )
    return float(
        before - after + np.linalg.slogdet(unmixing @ whitener.mixing_).logabsdet
    )


def information(real):
    row = table(
        "Mutual information removed beyond PCA, nats a sample",
        *["data", *OBJECTIVES, "FastICA", "best of three Picards"],
    )
    for name, X, rank in recordings(real):
        found = [method(X, rank) for method in OURS]
        with warnings.catch_warnings(action="ignore"):
            peers = [*PEERS, partial(run_picard, ortho=False, extended=False)]
            found += [method(X.astype(float), rank) for method in peers]
        removed = [information_removed(unmixing, X) for unmixing in found]
        row(name, *removed[:3], max(removed[3:]))

    if eeg := real.load("eeg_eeglab"):
        train, test = np.split(eeg["X"], [2 * len(eeg["X"]) // 3])
        row = table("Score on the last third of the EEG", "model", "score")
        models = {"Gaussian": ScoreMatchingGaussian()} | {
            f"{density}, {objective}": ScoreMatchingICA(
                density=density, objective=objective, random_state=0
            )
            for objective, density in product(OBJECTIVES, ["logistic", "adaptive"])
        }
        for name, model in models.items():
            row(name, make_pipeline(Whitener(), model).fit(train).score(test))


def synthetic():
    long = [(60_000, 24), (200_000, 8), (150_000, 48), (10**6, 64), (200_000, 256)]
    for shape in [(2000, 4), (5000, 10), *long]:
        yield f"{shape[0]}×{shape[1]} Laplace", laplace_mixture(*shape), shape[1]
    rng = np.random.default_rng(0)
    sources = draw_sources("mixed", 50_000, 32, rng)
    yield "50000×32 mixed kinds", sources @ rng.normal(size=(32, 32)), 32


def speed(real, slow_peers=(run_picard, run_infomax)):
    """A slow peer is stopped at 25 times our time or 15 s, which gives a bound."""
    names = ["FastICA", "Picard", "Infomax"][: 1 + len(slow_peers)]
    for title, cases in [("synthetic", synthetic()), ("real", recordings(real))]:
        row = table(
            f"Whole fit on {title} data (score matching / likelihood)",
            *[
                "data",
                "dtype",
                "skscore",
                "FastICA",
                *(f"times {n}'s speed" for n in names),
            ],
        )
        ratios = []
        for (name, X, rank), dtype in product(cases, ["float32", "float64"]):
            X = X.astype(dtype)
            *own, fast = race(*(partial(f, X, rank) for f in [*OURS, fastica]))
            limit = min(max(25 * max(own), 1), 15)
            slow = [capped(partial(peer, X, rank), limit) for peer in slow_peers]
            ratios.append(np.divide.outer([fast, *slow], own))
            cells = [
                f"{'over ' * (seconds == limit)}{a:.1f} / {b:.1f}"
                for seconds, (a, b) in zip([fast, *slow], ratios[-1], strict=True)
            ]
            row(name, dtype, " / ".join(map(duration, own)), duration(fast), *cells)
        means = np.exp(np.log(ratios).mean(axis=0))
        row("geometric mean", "", "", "", *(f"{a:.1f} / {b:.1f}" for a, b in means))


def memory(real):
    row = table(
        "1000000×64",
        "dtype",
        "objective",
        "peak over float64 input",
        "transform, times FastICA's speed",
    )
    for dtype in ["float32", "float64"]:
        X = laplace_mixture(10**6, 64, dtype)
        peer = FastICA(whiten_solver="eigh", random_state=0).fit(X[:20_000])
        for objective in OBJECTIVES:
            model = ScoreMatchingICA(objective=objective, random_state=0)
            peak = peak_bytes(partial(model.fit, X))
            own, other = race(partial(model.transform, X), partial(peer.transform, X))
            row(dtype, objective, peak / (8 * X.size), other / own)


PARTS = [accuracy, information, speed, memory]
