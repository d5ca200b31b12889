"""The sparse Gaussian beside graphical lassos."""

import warnings
from functools import partial
from itertools import product

import numpy as np
from sklearn.covariance import GraphicalLasso, GraphicalLassoCV
from sklearn.datasets import load_digits

from benchmarks import r_peers
from benchmarks.harness import duration, geometric_mean, race, table
from benchmarks.sources import standardise
from skscore import ScoreMatchingGaussian, ScoreMatchingGaussianCV

SEEDS = range(20, 24)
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


def f1(precision, edges):
    found = edges_of(precision)
    return 2 * np.sum(found & edges) / (found.sum() + edges.sum())


def lasso_cv(X):
    with warnings.catch_warnings(action="ignore"):
        return GraphicalLassoCV().fit(X)


def recovery(real):
    huge = r_peers.rscript("huge")
    row = table(
        "F1 of the edges; 100 features, mean of 4 draws each of a chain, a grid, hubs "
        "and a random graph",
        *[
            "rows",
            "skscore",
            "GraphicalLassoCV",
            *(r_peers.HUGE_METHODS if huge else []),
        ],
    )
    for n_samples in [50, 100, 200, 1000]:
        scores = []
        for shape, seed in product(SHAPES, SEEDS):
            X, edges = draw_graph(shape, n_samples, 100, np.random.default_rng(seed))
            graphs = [
                ScoreMatchingGaussianCV().fit(X).precision_,
                lasso_cv(X).precision_,
            ]
            graphs.extend(r_peers.huge_graphs(huge, X) if huge else [])
            scores.append([f1(graph, edges) for graph in graphs])
        row(n_samples, *np.mean(scores, axis=0))


def factor_model(n_factors, rng):
    """Return draws of 60 features, which load on the first factor mostly one way."""
    loadings = rng.normal(size=(n_factors, 60))
    loadings[0] += 1
    noise = (n_factors / 2) ** 0.5 * rng.normal(size=(3000, 60))
    return rng.normal(size=(3000, n_factors)) @ loadings + noise


def log_returns(stocks):
    return np.diff(np.log(stocks["prices"].astype(float)), axis=0)


def tables(real):
    """Yield names, and functions from a generator to a table."""
    if stocks := real.load("stocks_sp500"):
        raw = log_returns(stocks)
        for name, X in [("50 stocks, clipped", raw.clip(-0.15, 0.15)), ("raw", raw)]:
            yield name, lambda rng, X=X: rng.choice(X, 50, replace=False, axis=1)
    for name in ["genes_bdgraph", "sachs", "eeg_eeglab", "eeg_motor"]:
        if arrays := real.load(name):
            X = arrays["X"].astype(float)
            X = np.log(X) if name == "sachs" else X
            yield name, lambda _, X=X: X
    digits = load_digits().data
    yield "digits", lambda _: digits[:, digits.std(axis=0) > 1]
    for n_factors in [1, 5]:
        yield f"{n_factors}-factor model", partial(factor_model, n_factors)


def held_out_lead(X, n_samples):
    """Return our lead in nats a feature, and our share of the mean's variance."""
    X = X[: n_samples + 2000, X[:n_samples].std(axis=0) > 0]
    X = (X - X[:n_samples].mean(axis=0)) / X[:n_samples].std(axis=0)
    train, test = X[:n_samples], X[n_samples:]
    model = ScoreMatchingGaussianCV().fit(train)
    lead = model.score_samples(test).mean() - lasso_cv(train).score(test)
    return lead / X.shape[1], model.covariance_.mean() / train.mean(axis=1).var()


def likelihood(real):
    ratios = [0.5, 1, 3, 20]
    row = table(
        "Lead over GraphicalLassoCV in held-out nats a feature, by rows a feature; "
        "mean (worst) of 4",
        *["data", *map(str, ratios), "share of the features' mean's variance"],
    )
    everything = []
    for name, draw in tables(real):
        cells, shares = [], []
        for ratio in ratios:
            draws = [
                (rng := np.random.default_rng(s)).permutation(draw(rng)) for s in SEEDS
            ]
            n_samples = max(round(ratio * draws[0].shape[1]), 10)
            if n_samples >= len(draws[0]):
                cells.append("")
                continue
            leads, own = np.transpose([held_out_lead(X, n_samples) for X in draws])
            cells.append(f"{leads.mean():.2f} ({leads.min():.2f})")
            everything.extend(leads)
            shares.extend(own)
        row(name, *cells, f"{min(shares):.2f} to {max(shares):.2f}")
    behind = np.sum(np.less(everything, -0.03))
    print(
        f"\nMean lead {np.mean(everything):.2f}, median {np.median(everything):.2f}; "
        f"behind by over 0.03 in {behind} of {len(everything)}."
    )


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
        *["method", "errors", "unconverged", "not definite", "chosen on a shifted S"],
    )
    for estimator in [ScoreMatchingGaussian, GraphicalLasso]:
        counts = np.zeros(4, dtype=int)
        for X, alpha in map(ill_conditioned, range(200)):
            with warnings.catch_warnings(record=True, action="always") as caught:
                try:
                    model = estimator(alpha).fit(X)
                except FloatingPointError:
                    counts[0] += 1
                    continue
            indefinite = np.linalg.eigvalsh(model.precision_)[0] <= 0
            shifted = getattr(model, "covariance_shift_", 0) > 0
            counts[1:] += bool(caught), indefinite, shifted
        row(estimator.__name__, *counts)


def count_edges(X, alphas):
    model = ScoreMatchingGaussian(refit=False, tol=1e-4)
    fits = (model.set_params(alpha=alpha).fit(X) for alpha in alphas)
    return [edges_of(fit.precision_).sum() for fit in fits]


def matching_alpha(X, n_edges):
    """Return our penalty for this number of edges."""
    low, high = 0.04, 0.9
    for _ in range(10):
        alpha = (low * high) ** 0.5
        too_many = count_edges(X, [alpha])[0] > n_edges
        low, high = (alpha, high) if too_many else (low, alpha)
    return alpha


def problems(real):
    """Yield tables, with glassoFast's penalties for a sparse graph and a denser one."""
    rng = np.random.default_rng(20)
    for shape, n_samples, size, penalties in [
        ("grid", 400, 100, [0.2, 0.07]),
        ("random", 150, 300, [0.25, 0.15]),
        ("hub", 500, 1000, [0.18, 0.11]),
        ("random", 1000, 2000, [0.12, 0.08]),
        ("chain", 1000, 4000, [0.15, 0.09]),
    ]:
        X = draw_graph(shape, n_samples, size, rng)[0]
        yield f"{shape}, {n_samples}×{size}", X, penalties
    if stocks := real.load("stocks_sp500"):
        returns = log_returns(stocks).clip(-0.15, 0.15)
        yield "stocks, 1257×452", standardise(returns.T), [0.5, 0.3]


def speed(real):
    if not (program := r_peers.rscript("glassoFast")):
        return
    row = table(
        "One fit from the rows, at equal numbers of edges; times glassoFast's speed",
        *["data", "edges", "glassoFast", "`refit=False`", "with the refit"],
    )
    ratios = []
    for name, X, penalties in problems(real):
        for penalty in penalties:
            seconds, n_edges = r_peers.glassofast_fit(program, X, penalty)
            alpha = matching_alpha(X, n_edges)
            models = [
                partial(ScoreMatchingGaussian, alpha, refit=r) for r in (False, True)
            ]
            fits = [lambda new=new, X=X: new().fit(X) for new in models]
            ratios.append(seconds / np.array(race(*fits, seconds=0.5)))
            row(name, int(n_edges), duration(seconds), *ratios[-1])
    row("geometric mean", "", "", *map(geometric_mean, np.transpose(ratios)))


def search(real):
    """glassoFast's time is five times that of its path on four fifths of the rows."""
    if not (program := r_peers.rscript("glassoFast")):
        return
    row = table(
        "The whole search, against glassoFast on as many penalties, folds and edges",
        *["data", "penalties", "skscore", "times glassoFast's speed"],
    )
    ratios = []
    for name, X, _ in problems(real):
        model = ScoreMatchingGaussianCV()
        (own,) = race(partial(model.fit, X), seconds=0.5)
        # The default folds raise each penalty by this much.
        alphas = 1.25**0.5 * model.cv_results_["alphas"]
        fold = standardise(X[np.arange(len(X)) % 5 > 0].T)
        seconds = 5 * r_peers.glassofast_path(program, fold, count_edges(fold, alphas))
        ratios.append(seconds / own)
        row(name, len(alphas), duration(own), ratios[-1])
    row("geometric mean", "", "", geometric_mean(ratios))


PARTS = [recovery, likelihood, robustness, speed, search]
