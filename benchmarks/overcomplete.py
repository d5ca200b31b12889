"""OvercompleteICA on natural image patches."""

import time
from functools import partial

import numpy as np
from sklearn.pipeline import make_pipeline

from benchmarks.data import cut_patches
from benchmarks.harness import duration, peak_bytes, race, table, timed
from skscore import DCRemover, OvercompleteICA, Whitener
from skscore._core.data.arrays import unit_rows
from skscore._core.data.rows import Rows
from skscore._core.data.threads import cores
from skscore._core.experts.objective import score_matching
from skscore._core.experts.product import Experts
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


def adam(train, test, n_filters, rate, n_epochs):
    """Return the seconds that PyTorch's minibatch Adam takes, and its held-out J."""
    import torch

    def loss(batch):
        filters = torch.nn.functional.normalize(raw, dim=1)
        weights, tanh = log_weights.exp(), torch.tanh(batch @ filters.T)
        psi = tanh @ (weights[:, None] * filters)
        return (tanh.square().mean(0) - 1) @ weights + psi.square().sum() / (
            2 * len(batch)
        )

    torch.manual_seed(0)
    train, (n_rows, rank) = torch.from_numpy(train), train.shape
    raw = torch.nn.Parameter(torch.randn(n_filters, rank) / rank**0.5)
    log_weights = torch.nn.Parameter(
        torch.full((n_filters,), np.log(3 * rank / n_filters))
    )
    optimiser = torch.optim.Adam([raw, log_weights], lr=rate, fused=True)
    n_steps = n_epochs * -(-n_rows // 1024)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, n_steps)
    start = time.perf_counter()
    for _ in range(n_epochs):
        for rows in torch.randperm(n_rows).split(1024):
            optimiser.zero_grad()
            loss(train[rows]).backward()
            optimiser.step()
            schedule.step()
    seconds = time.perf_counter() - start
    with torch.no_grad():
        return seconds, float(
            np.mean([loss(part) for part in torch.from_numpy(test).split(5000)])
        )


def pytorch(real):
    """Adam's step decays to zero over its run, so each length is a run of its own."""
    row = table(
        "The default fit beside PyTorch's Adam",
        *["patches, filters", "skscore", "held-out J", "Adam's runs (epochs: J)"],
        *["times Adam's speed", "a pass's share of GEMM peak"],
    )
    square = np.ones((2000, 2000), dtype=np.float32)
    peak = 2 * 2000**3 / race(lambda: square @ square)[0]
    for side, n_filters, rate in [(8, 200, 0.05), (12, 400, 0.03), (16, 1024, 0.02)]:
        train, test = white_patches(real, side)
        model = OvercompleteICA(n_filters, random_state=0)
        (seconds,) = race(partial(model.fit, train))
        goal, runs = score_matching_loss(model, test), []
        ones = np.ones(n_filters)
        experts = Experts(model.components_, ones, model.weights_, LogCosh())
        (one_pass,) = race(partial(score_matching, Rows(train, "float32"), experts))
        epochs = 20
        while True:
            spent, loss = adam(train, test, n_filters, rate, epochs)
            runs.append(f"{epochs}: {loss:.2f}")
            if loss <= goal or spent > 4 * seconds:
                break
            epochs *= 2
        row(
            *[f"{side}×{side}, {n_filters}", duration(seconds), goal, ", ".join(runs)],
            f"{'over ' * (loss > goal)}{spent / seconds:.1f}",
            f"{10 * train.size * n_filters / one_pass / peak:.0%}",
        )


def memory(real):
    patches = DCRemover().fit_transform(cut_patches(real.images(), 16, 10**6))
    model = OvercompleteICA(1024, random_state=0)
    seconds, peak = timed(lambda: peak_bytes(lambda: model.fit(patches)))
    row = table("A million 16×16 patches, 1024 filters", "time", "GB beyond the input")
    row(duration(seconds), peak / 1e9)


PARTS = [gradient_descent, pytorch, memory]
