"""Every analytic derivative in the core, against finite differences."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skscore._core.blocks import Rows
from skscore._core.experts import Experts
from skscore._core.objective import likelihood, score_matching
from skscore.densities import LogCosh, Logistic


def random_experts(rng, n_filters, density):
    weights = rng.uniform(0.5, 2, n_filters)
    return Experts(
        rng.normal(size=(n_filters, 3)), np.ones(n_filters), weights, density
    )


def assert_gradient(objective, experts, rng):
    found = objective(experts)
    for name, gradient in [("directions", found.filters), ("weights", found.weights)]:
        value, step = getattr(experts, name), 1e-6 * rng.normal(size=gradient.shape)
        up, down = (
            objective(replace(experts, **{name: value + h})).loss for h in (step, -step)
        )
        assert_allclose(np.vdot(gradient, step), (up - down) / 2, rtol=1e-5)


@pytest.mark.parametrize("density", [LogCosh(), Logistic()], ids=repr)
@pytest.mark.parametrize("n_filters", [3, 8])
@pytest.mark.parametrize("stretch", [None, np.tri(3) * [0.5, 1, 3]])
def test_score_matching_gradient(density, n_filters, stretch, rng):
    rows = Rows(rng.laplace(size=(200, 3)), "float64")
    experts = random_experts(rng, n_filters, density)
    assert_gradient(lambda point: score_matching(rows, point, stretch), experts, rng)


def test_likelihood_gradient(rng):
    rows = Rows(rng.laplace(size=(200, 3)), "float64")
    experts = random_experts(rng, 3, Logistic())
    assert_gradient(lambda point: likelihood(rows, point), experts, rng)


def test_loss_is_the_papers_double_sum_across_blocks(rng):
    X, experts = rng.laplace(size=(40_001, 3)), random_experts(rng, 8, LogCosh())
    W, alpha = experts.filters, experts.weights
    g = -np.tanh(X @ W.T)
    first = (alpha * np.sum(W**2, axis=1)) @ np.mean(g**2 - 1, axis=0)
    second = np.sum(np.outer(alpha, alpha) * (W @ W.T) * (g.T @ g)) / (2 * len(X))
    assert_allclose(score_matching(Rows(X, "float64"), experts).loss, first + second)
