"""ScoreMatchingDensity on bounded and curved domains, beside likelihood."""

from functools import partial

import numpy as np
from scipy import integrate, stats
from scipy.optimize import minimize
from scipy.special import softmax

from benchmarks.formulas import MODELS, directions, products
from benchmarks.harness import capped, duration, race, table

N_ROWS, N_SETS = 2000, 300
PATIENCE = 20  # seconds


def error(estimates, truth):
    return np.sqrt(np.mean((np.array(estimates) - truth) ** 2))


def coverage(real):
    row = table(
        f"{N_SETS} data sets of {N_ROWS} rows",
        *["model", "parameters", "95% intervals cover", "lowest and highest"],
        "efficiency against likelihood",
    )
    for name, case in MODELS.items():
        rng, model = np.random.default_rng(0), case.estimator()
        sets = [case.draw(N_ROWS, rng) for _ in range(N_SETS)]
        fits = np.array([(model.fit(X).params_, model.standard_errors_) for X in sets])
        covered = np.mean(np.abs(fits[:, 0] - case.truth) < 1.96 * fits[:, 1], axis=0)
        efficiency = ""
        if case.likelihood:
            best = error([case.likelihood(X) for X in sets], case.truth)
            efficiency = (best / error(fits[:, 0], case.truth)) ** 2
        ends = f"{covered.min():.1%}, {covered.max():.1%}"
        row(name, len(covered), f"{covered.mean():.1%}", ends, efficiency)


def by_importance(statistics, propose, X):
    """Newton's method on the likelihood, with one weighted sample for its normaliser.

    Ten draws a row add about 5% to the error, if their weights are even.
    """
    draws, log_proposal, theta = propose(X, 10 * len(X), np.random.default_rng(0))
    terms = statistics(draws) - statistics(X).mean(axis=0)
    for _ in range(50):
        weights = softmax(terms @ theta - log_proposal)
        mean, spread = weights @ terms, terms * np.sqrt(weights)[:, None]
        step = np.linalg.solve(spread.T @ spread - np.outer(mean, mean), mean)
        theta = theta - step / max(1, (step @ mean) ** 0.5)
        if step @ mean < 0.01 / len(X):
            break
    return theta


def positive_gaussian(X, count, rng):
    """Propose from the data's own Gaussian, widened, and cut off at zero."""
    mean, precision = X.mean(axis=0), np.linalg.inv(1.5 * np.cov(X.T))
    root, parts = np.linalg.cholesky(np.linalg.inv(precision)), []
    while sum(map(len, parts)) < count:
        draws = mean + rng.standard_normal((count, len(mean))) @ root.T
        parts.append(draws[draws.min(axis=1) > 0])
    draws = np.vstack(parts)[:count]
    start = np.r_[precision @ mean, precision[np.triu_indices(len(mean))]]
    return draws, -np.vecdot((draws - mean) @ precision, draws - mean) / 2, start


def angular_gaussian(X, count, rng):
    """Propose the directions of a Gaussian that has the data's second moments."""
    size, scatter = X.shape[1], X.T @ X / len(X)
    draws = directions(size, count, rng) @ np.linalg.cholesky(scatter).T
    lengths = np.linalg.norm(draws, axis=1)
    start = np.zeros(size * (size + 1) // 2 - 1)
    return draws / lengths[:, None], size * np.log(lengths), start


def bingham_by_contour(X):
    """Use what is special to Bingham's model: its axes are those of the data, and its
    normaliser is an inverse Laplace transform, here taken along a parabola."""
    moments, axes = np.linalg.eigh(X.T @ X / len(X))
    along = 1 + 1j * np.linspace(-3, 3, 64)
    nodes = len(moments) / 2 * along**2

    def loss(rates):
        shifted = nodes[:, None] + rates - rates.min()
        terms = along * np.exp(nodes - np.log(shifted).sum(axis=1) / 2)
        total = terms.sum().real
        slopes = moments - (terms @ (0.5 / shifted)).real / total
        return np.log(total) - rates.min() + rates @ moments, slopes

    rates = minimize(loss, 0.5 / moments, jac=True, method="BFGS", tol=1e-5).x
    matrix = 2 * axes * rates @ axes.T
    matrix -= matrix[-1, -1] * np.eye(len(rates))
    return matrix[np.triu_indices(len(rates))][:-1]


GAUSSIAN = partial(by_importance, lambda X: np.c_[X, products(X)], positive_gaussian)
BINGHAM = partial(by_importance, lambda X: products(X)[:, :-1], angular_gaussian)
PEERS = [
    ("truncated Gaussian, 10 dimensions", "importance sampling", GAUSSIAN),
    ("Bingham, 3 dimensions", "importance sampling", BINGHAM),
    ("Bingham, 10 dimensions", "importance sampling", BINGHAM),
    ("Bingham, 3 dimensions", "a contour integral", bingham_by_contour),
    ("Bingham, 10 dimensions", "a contour integral", bingham_by_contour),
]


def speed(real):
    row = table(
        "A warm fit beside likelihood with a numerical normaliser",
        *["model", "rows", "skscore", "normaliser by", "time", "times its speed"],
        "times its error",
    )
    for name, method, peer in PEERS:
        case, rng = MODELS[name], np.random.default_rng(0)
        model = case.estimator()
        for n_rows in (N_ROWS, 10 * N_ROWS):
            sets = [case.draw(n_rows, rng) for _ in range(10)]
            ratio = error([model.fit(X).params_ for X in sets], case.truth)
            ratio /= error(list(map(peer, sets)), case.truth)
            own, other = race(partial(model.fit, sets[0]), partial(peer, sets[0]))
            times = duration(own), method, duration(other), other / own
            row(name, n_rows, *times, ratio)


def gaussian_by_scipy(X):
    size = X.shape[1]

    def loss(theta):
        root = np.zeros((size, size))
        root[np.tril_indices(size)] = theta[size:]
        mean, covariance = theta[:size], root @ root.T
        mass = stats.multivariate_normal(-mean, covariance, seed=0).cdf(np.zeros(size))
        return (
            np.log(mass) - stats.multivariate_normal(mean, covariance).logpdf(X).mean()
        )

    root = np.linalg.cholesky(np.cov(X.T))[np.tril_indices(size)]
    return minimize(loss, np.r_[X.mean(axis=0), root], method="L-BFGS-B").x


def bingham_by_scipy(X):
    moments = np.linalg.eigvalsh(X.T @ X / len(X))[:2]

    def loss(rates):
        def density(turn, height):
            across = (1 - height**2) * np.cos(turn) ** 2
            return np.exp(-rates[0] * height**2 - rates[1] * across)

        return (
            np.log(integrate.dblquad(density, 0, 1, 0, np.pi / 2)[0]) + rates @ moments
        )

    return minimize(loss, 0.5 / moments).x


def plain(real):
    """The normalisers that SciPy offers ready-made, with no derivatives."""
    row = table(
        f"A warm fit of {N_ROWS} rows beside likelihood as SciPy gives it",
        *["model", "skscore", "normaliser by", "time", "times its speed"],
    )
    for name, method, peer in [
        (
            "truncated Gaussian, 10 dimensions",
            "`multivariate_normal.cdf`",
            gaussian_by_scipy,
        ),
        ("Bingham, 3 dimensions", "`dblquad`", bingham_by_scipy),
    ]:
        X = MODELS[name].draw(N_ROWS, np.random.default_rng(0))
        (own,) = race(partial(MODELS[name].estimator().fit, X))
        other = capped(partial(peer, X), PATIENCE)
        bound = "over " * (other == PATIENCE)
        row(
            name,
            duration(own),
            method,
            bound + duration(other),
            f"{bound}{other / own:.1f}",
        )


PARTS = [coverage, speed, plain]
