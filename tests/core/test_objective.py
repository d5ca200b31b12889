"""Every analytic derivative in the core, against finite differences."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skscore._core.data.arrays import unit_rows
from skscore._core.data.rows import Rows
from skscore._core.experts.objective import likelihood, score_matching
from skscore._core.experts.product import Experts
from skscore._core.overcomplete import frame
from skscore.densities import LogCosh, Logistic, StudentT, WidthMixture


def random_experts(rng, n_filters, density):
    weights = rng.uniform(0.5, 2, n_filters)
    return Experts(
        rng.normal(size=(n_filters, 3)), np.ones(n_filters), weights, density
    )


def assert_gradient(loss, value, gradient, rng):
    step = 1e-6 * rng.normal(size=gradient.shape)
    change = (loss(value + step) - loss(value - step)) / 2
    assert_allclose(np.vdot(gradient, step), change, rtol=1e-5)


@pytest.mark.parametrize("density", [LogCosh(), Logistic(), StudentT()], ids=repr)
@pytest.mark.parametrize("n_filters", [3, 8])
@pytest.mark.parametrize(
    "options", [{}, {"stretch": np.tri(3) * [0.5, 1, 3]}, {"tilt": 0.7}]
)
def test_score_matching_gradient(density, n_filters, options, rng):
    rows = Rows(rng.laplace(size=(200, 3)), "float64")
    experts = random_experts(rng, n_filters, density)
    found = score_matching(rows, experts, **options)
    for name, gradient in [("directions", found.filters), ("weights", found.weights)]:

        def loss(value, name=name):
            return score_matching(
                rows, replace(experts, **{name: value}), **options
            ).loss

        assert_gradient(loss, getattr(experts, name), gradient, rng)


def test_likelihood_gradient(rng):
    rows = Rows(rng.laplace(size=(200, 3)), "float64")
    experts = random_experts(rng, 3, Logistic())
    assert_gradient(
        lambda filters: likelihood(rows, replace(experts, directions=filters))[0],
        experts.directions,
        likelihood(rows, experts)[1],
        rng,
    )


def test_gradient_in_the_steps_of_a_mixture(rng):
    rows = Rows(rng.laplace(size=(200, 3)), "float64")
    experts = random_experts(rng, 8, WidthMixture._with(rng.uniform(size=(8, 3))))
    experts = replace(experts, directions=unit_rows(experts.directions))
    balance = frame.Balance(experts, len(rows))
    balance.tilt = 0.4
    gradient = frame.evaluate(rows, balance, experts).gradient
    assert_gradient(
        lambda step: frame.evaluate(rows, balance, frame.move(experts, step)).loss,
        np.zeros_like(gradient),
        gradient,
        rng,
    )


def test_loss_is_the_papers_double_sum_across_blocks(rng):
    X, experts = rng.laplace(size=(40_001, 3)), random_experts(rng, 8, LogCosh())
    W, alpha = experts.filters, experts.weights
    g = -np.tanh(X @ W.T)
    first = (alpha * np.sum(W**2, axis=1)) @ np.mean(g**2 - 1, axis=0)
    second = np.sum(np.outer(alpha, alpha) * (W @ W.T) * (g.T @ g)) / (2 * len(X))
    assert_allclose(score_matching(Rows(X, "float64"), experts).loss, first + second)
