"""OvercompleteICA on natural image patches."""

import time

import numpy as np
from sklearn.pipeline import make_pipeline

from benchmarks.data import cut_patches
from benchmarks.harness import duration, race, table
from skscore import DCRemover, OvercompleteICA, Whitener
from skscore._core.arrays import unit_rows
from skscore._core.blocks import Rows
from skscore._core.experts import Experts
from skscore._core.objective import score_matching
from skscore._core.threads import cores
from skscore.densities import LogCosh
from skscore.metrics import score_matching_loss


def white_patches(real, side):
    """Return 50,000 white patches to fit, and as many to hold out."""
    train, test = np.split(cut_patches(real.images(), side, 100_000), 2)
    steps = make_pipeline(DCRemover(), Whitener()).fit(train)
    return steps.transform(train), steps.transform(test)


def descend(train, test, n_filters, steps, goal, limit):
    """Time the paper's gradient descent, on our kernel, until J reaches `goal`."""
    train, test = Rows(train, "float32"), Rows(test, "float32")
    filters = np.random.default_rng(0).normal(size=(n_filters, train.data.shape[1]))
    ones = np.ones(n_filters)
    experts, spent = Experts(unit_rows(filters), ones, 1.5 * ones, LogCosh()), 0.0
    with cores.borrow():
        while (loss := score_matching(test, experts).loss) > goal and spent < limit:
            start = time.perf_counter()
            for _ in range(20):
                gradient = score_matching(train, experts)
                filters = unit_rows(experts.filters - steps[0] * gradient.filters)
                weights = experts.weights - steps[1] * gradient.weights
                experts = Experts(filters, ones, weights, LogCosh())
            spent += time.perf_counter() - start
    return spent, loss


def gradient_descent(real):
    train, test = white_patches(real, 8)
    model = OvercompleteICA(200, random_state=0)
    (seconds,) = race(lambda: model.fit(train))
    goal = score_matching_loss(model, test)
    start = time.perf_counter()
    tight = OvercompleteICA(200, tol=2e-5, max_iter=5000, random_state=0).fit(train)
    tight_seconds, best = time.perf_counter() - start, score_matching_loss(tight, test)

    row = table(
        "200 filters for 8×8 patches",
        *["solver", "time", "times the default's", "held-out J", "short of converged"],
    )

    def report(name, spent, loss):
        bound = "over " if loss > goal else ""
        ratio, gap = f"{bound}{spent / seconds:.0f}", f"{1 - loss / best:.2%}"
        row(name, bound + duration(spent), ratio, f"{loss:.3f}", gap)

    report("default", seconds, goal)
    report("tol=2e-5", tight_seconds, min(best, goal))
    for steps in [(0.1, 0.01), (0.3, 0.03)]:
        spent, loss = descend(train, test, 200, steps, goal, limit=60 * seconds)
        report(f"gradient descent, steps {steps[0]} and {steps[1]}", spent, loss)

    row = table("Its filters", "fit", "α", "largest dot product: median", "maximum")
    for name, fit in [("default", model), ("tol=2e-5", tight)]:
        nearest = np.sort(np.abs(fit.components_ @ fit.components_.T), axis=1)[:, -2]
        span = f"{fit.weights_.min():.2f} to {fit.weights_.max():.2f}"
        row(name, span, np.median(nearest), nearest.max())


PARTS = [gradient_descent]
