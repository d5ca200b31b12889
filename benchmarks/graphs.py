"""The sparse Gaussian beside graphical lassos."""

import warnings
from contextlib import redirect_stdout
from functools import partial
from itertools import product

import numpy as np
from sklearn.covariance import GraphicalLasso, GraphicalLassoCV
from sklearn.metrics import auc

from benchmarks.harness import (
    capped,
    duration,
    geometric_mean,
    peak_bytes,
    race,
    table,
    timed,
)
from benchmarks.sources import standardise
from skscore import ScoreMatchingGaussian, ScoreMatchingGaussianCV

SHAPES = ["chain", "grid", "hub", "random"]


def draw_graph(shape, n_samples, size, rng):
    """Return standardised draws from a sparse Gaussian, and which pairs are edges."""
    i, j = np.triu_indices(size, 1)
    side = round(size**0.5)
    edges = {
        "chain": j == i + 1,
        "grid": ((j == i + 1) & (j % side > 0)) | (j == i + side),
        "hub": (i % 10 == 0) & (j < i + 10),
        "random": rng.random(len(i)) < 3 / size,
    }[shape]
    precision = np.zeros((size, size))
    precision[i, j] = edges * rng.uniform(0.5, 1, len(i)) * rng.choice([-1, 1], len(i))
    precision += precision.T
    precision += (0.2 - np.linalg.eigvalsh(precision)[0]) * np.eye(size)
    X = np.linalg.solve(
        np.linalg.cholesky(precision).T, rng.normal(size=(size, n_samples))
    )
    return standardise(X), edges


def edges_of(precision):
    return np.abs(precision[np.triu_indices(len(precision), 1)]) > 1e-8


def glasso(X, alpha):
    with warnings.catch_warnings(action="ignore"):
        return GraphicalLasso(alpha).fit(X).precision_


def ours(X, alpha):
    return ScoreMatchingGaussian(alpha).fit(X).precision_


def area_under_path(method, X, edges):
    """Return the area under the precision-recall curve that the penalty traces."""
    top = np.abs(np.triu(np.corrcoef(X.T), 1)).max()
    points = [(0.0, 1.0), (1.0, edges.mean())]
    for alpha in top * np.logspace(-0.02, -1.3, 20):
        try:
            found = edges_of(method(X, alpha))
        except FloatingPointError:
            break
        hits = np.sum(found & edges)
        points.append((hits / edges.sum(), hits / max(found.sum(), 1)))
        if hits == edges.sum() or found.sum() > 8 * edges.sum():
            break
    return auc(*np.array(sorted(points, key=lambda point: (point[0], -point[1]))).T)


def recovery(real):
    row = table(
        "Area under the edge precision-recall curve, 64 features, mean of 3",
        *["graph", "samples", "skscore", "GraphicalLasso"],
    )
    for shape, n_samples in product(SHAPES, [48, 300]):
        problems = [
            draw_graph(shape, n_samples, 64, np.random.default_rng(s)) for s in range(3)
        ]
        areas = [
            np.mean([area_under_path(m, *p) for p in problems]) for m in (ours, glasso)
        ]
        row(shape, n_samples, *(f"{area:.3f}" for area in areas))


def ill_conditioned(seed):
    """Return standardised data of low rank plus faint noise, and a penalty."""
    rng = np.random.default_rng(seed)
    n_samples, size, rank = rng.integers([5, 5, 1], [100, 50, 6])
    X = rng.normal(size=(n_samples, rank)) @ rng.normal(size=(rank, size))
    X += 10 ** rng.uniform(-6, 0) * rng.normal(size=X.shape)
    return standardise(X.T), 10 ** rng.uniform(-3, -0.3)


def robustness(real):
    row = table(
        "200 ill-conditioned problems",
        "method",
        "errors",
        "unconverged",
        "not definite",
    )
    for estimator in [ScoreMatchingGaussian, GraphicalLasso]:
        counts = np.zeros(3, dtype=int)
        for X, alpha in map(ill_conditioned, range(200)):
            with warnings.catch_warnings(record=True, action="always") as caught:
                try:
                    precision = estimator(alpha).fit(X).precision_
                    counts[1:] += bool(caught), np.linalg.eigvalsh(precision)[0] <= 0
                except FloatingPointError:
                    counts[0] += 1
        row(estimator.__name__, *counts)


def other_lassos():
    """Return the graphical lassos of gglasso and skglm."""
    from gglasso.solver.single_admm_solver import block_SGL
    from skglm import GraphicalLasso as Skglm

    def gglasso(X, alpha):
        with redirect_stdout(None):
            return block_SGL(X.T @ X / len(X), alpha, np.eye(X.shape[1]))["Theta"]

    def skglm(X, alpha):
        return Skglm(alpha).fit(X).precision_

    for method in (gglasso, skglm):  # so that no compiling is timed
        method(draw_graph("chain", 50, 10, np.random.default_rng(0))[0], 0.2)
    return [gglasso, skglm]


def matching_alpha(X, n_edges):
    """Return our penalty for this number of edges."""
    low, high, model = 0.05, 0.9, ScoreMatchingGaussian(warm_start=True, tol=1e-4)
    for _ in range(10):
        alpha = (low + high) / 2
        too_many = (
            edges_of(model.set_params(alpha=alpha).fit(X).precision_).sum() > n_edges
        )
        low, high = (alpha, high) if too_many else (low, alpha)
    return alpha


def problems(real):
    rng = np.random.default_rng(0)
    for shape, n_samples, size, alpha in [
        ("grid", 400, 100, 0.1),
        ("random", 150, 300, 0.2),
        ("hub", 500, 1000, 0.12),
        ("chain", 1000, 2000, 0.1),
    ]:
        yield (
            f"{shape}, {n_samples}×{size}",
            draw_graph(shape, n_samples, size, rng)[0],
            alpha,
        )
    if stocks := real.load("stocks_sp500"):
        returns = np.diff(np.log(stocks["prices"]), axis=0).clip(-0.15, 0.15)
        yield "stocks, 1257×452", standardise(returns.T), 0.4


def speed(real):
    """A slow peer is stopped at 20 times our time, which gives a bound."""
    gglasso, skglm = other_lassos()
    row = table(
        "One fit, at equal numbers of edges; times each peer's speed",
        *[
            "data",
            "edges, ours / theirs",
            "skscore",
            "gglasso",
            "GraphicalLasso",
            "skglm",
        ],
        "peak bytes over features²",
    )
    ratios = []
    for name, X, alpha in problems(real):
        seconds, precision = timed(partial(gglasso, X, alpha))
        fit = partial(ours, X, matching_alpha(X, edges_of(precision).sum()))
        (own,) = race(fit, seconds=0.5)
        limit = max(20 * own, 2)
        slow = [capped(partial(peer, X, alpha), limit) for peer in (glasso, skglm)]
        ratios.append(np.array([seconds, *slow]) / own)
        row(
            name,
            f"{edges_of(fit()).sum()} / {edges_of(precision).sum()}",
            duration(own),
            *(f"{'over ' * (t == limit)}{t / own:.1f}" for t in [seconds, *slow]),
            round(peak_bytes(fit) / X.shape[1] ** 2),
        )
    means = (f"{geometric_mean(column):.1f}" for column in np.transpose(ratios))
    row("geometric mean", "", "", *means, "")


def cross_validation(real):
    """GraphicalLassoCV is stopped at 15 times our time or 40 s, which gives a bound."""
    row = table(
        "With cross-validation", "data", "skscore", "times GraphicalLassoCV's speed"
    )
    ratios = []
    for name, X, _ in problems(real):
        if X.shape[1] > 500:
            continue
        own, _ = timed(partial(ScoreMatchingGaussianCV().fit, X))
        limit = min(15 * own, 40)
        seconds = capped(partial(GraphicalLassoCV().fit, X), limit)
        ratios.append(seconds / own)
        row(name, duration(own), f"{'over ' * (seconds == limit)}{ratios[-1]:.1f}")
    row("geometric mean", "", geometric_mean(ratios))


PARTS = [recovery, robustness, speed, cross_validation]
