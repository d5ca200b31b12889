"""Models on each domain, with exact draws, and likelihood where SciPy has it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import jax.numpy as jnp
import numpy as np
from scipy import stats
from scipy.optimize import minimize

from skscore import ScoreMatchingDensity
from skscore.domains import Box


@dataclass
class Model:
    log_density: Callable
    domain: object
    truth: np.ndarray
    draw: Callable  # of a count and a generator
    likelihood: Callable | None = None  # the estimate from X
    given: list | None = None
    start: list | None = None  # zeros by default

    def estimator(self):
        start = self.start or np.zeros(len(self.truth))
        return ScoreMatchingDensity(
            self.log_density, start, self.domain, given=self.given
        )


def by_rejection(propose, log_chance):
    """Keep each proposed row with a chance that must be at most 1."""

    def draw(count, rng):
        parts = []
        while sum(map(len, parts)) < count:
            X = propose(4 * count, rng)
            chances = log_chance(X)
            assert chances.max() <= 0
            parts.append(X[-rng.exponential(size=len(X)) < chances])
        return np.vstack(parts)[:count]

    return draw


def maximised(log_pdf, start):
    def estimate(X):
        with np.errstate(invalid="ignore"):
            options = {"xatol": 1e-4, "fatol": 1e-8}
            return minimize(
                lambda theta: -np.nan_to_num(log_pdf(X, theta).mean(), nan=-np.inf),
                start,
                method="Nelder-Mead",
                options=options,
            ).x

    return estimate


def products(x):
    """Return the terms whose weights are the upper half of K in -xᵀKx/2."""
    first, second = np.triu_indices(x.shape[-1])
    return x[..., first] * x[..., second] * np.where(first == second, -0.5, -1)


def gaussian(x, theta):
    return theta[: len(x)] @ x + theta[len(x) :] @ products(x)


def truncated_gaussian(size):
    precision = np.eye(size) + 0.3 * (np.eye(size, k=1) + np.eye(size, k=-1))
    mean, covariance = np.full(size, 0.8), np.linalg.inv(precision)
    truth = np.r_[precision @ mean, precision[np.triu_indices(size)]]

    def log_pdf(X, theta):
        centre, width = theta[0] / theta[1], theta[1] ** -0.5
        return stats.norm.logpdf(X, centre, width) - stats.norm.logcdf(centre / width)

    draw = by_rejection(
        lambda count, rng: rng.multivariate_normal(mean, covariance, count),
        lambda X: np.where(X.min(axis=1) > 0, 0, -np.inf),
    )
    exact = maximised(log_pdf, truth) if size == 1 else None
    return Model(gaussian, "positive", truth, draw, exact)


def gamma(shape):
    def likelihood(X):
        shape, _, scale = stats.gamma.fit(X, floc=0)
        return [shape, 1 / scale]

    return Model(
        lambda x, theta: (theta[0] - 1) * jnp.log(x) - theta[1] * x,
        "positive",
        np.array([shape, 2]),
        lambda count, rng: rng.gamma(shape, 1 / 2, (count, 1)),
        likelihood,
    )


def beta(*shapes):
    return Model(
        lambda x, theta: (theta[0] - 1) * jnp.log(x) + (theta[1] - 1) * jnp.log1p(-x),
        Box(0, 1),
        np.array(shapes),
        lambda count, rng: rng.beta(*shapes, (count, 1)),
        lambda X: stats.beta.fit(X, floc=0, fscale=1)[:2],
    )


def dirichlet(*shapes):
    return Model(
        lambda x, theta: (theta - 1) @ jnp.log(x),
        "simplex",
        np.array(shapes),
        lambda count, rng: rng.dirichlet(shapes, count),
        maximised(lambda X, theta: stats.dirichlet.logpdf(X.T, abs(theta)), shapes),
    )


def pairwise_interaction():
    """Scealy and Wood's model: a Dirichlet, tilted by a quadratic in the shares."""
    powers, tilt = np.array([-0.5, -0.3, 0.5]), np.array([12.0, -4, 8])
    return Model(
        lambda x, theta: theta[:3] @ jnp.log(x) + theta[3:] @ products(x[:2]),
        "simplex",
        np.r_[powers, tilt],
        by_rejection(
            lambda count, rng: rng.dirichlet(powers + 1, count),
            lambda X: products(X[:, :2]) @ tilt,
        ),
    )


def von_mises_fisher():
    mean, concentration = np.array([0.6, 0, 0.8]), 5
    return Model(
        lambda x, theta: theta @ x,
        "sphere",
        concentration * mean,
        stats.vonmises_fisher(mean, concentration).rvs,
        lambda X: np.multiply(*stats.vonmises_fisher.fit(X)),
    )


def directions(size, count, rng):
    return stats.uniform_direction(size).rvs(count, rng)


def bingham(size):
    """The last entry of the matrix is held at 0, since xᵀx is constant."""
    turn = stats.ortho_group(size, seed=0).rvs()
    matrix = turn * np.linspace(0, 12, size) @ turn.T
    upper = np.triu_indices(size)
    return Model(
        lambda x, theta: theta @ products(x)[:-1],
        "sphere",
        (matrix - matrix[-1, -1] * np.eye(size))[upper][:-1],
        by_rejection(partial(directions, size), lambda X: products(X) @ matrix[upper]),
    )


def sine_model():
    """Two angles, each von Mises but for a term that couples them."""

    def log_density(x, theta):
        turned = x - theta[:2]
        return theta[2:4] @ jnp.cos(turned) + theta[4] * jnp.sin(turned).prod()

    truth = np.array([0.5, -1, 2, 3, 1.5])
    draw = by_rejection(
        lambda count, rng: rng.vonmises(truth[:2], truth[2:4], (count, 2)),
        lambda X: truth[4] * (np.sin(X - truth[:2]).prod(axis=1) - 1),
    )
    return Model(log_density, "torus", truth, draw, start=[0, 0, 1, 1, 0])


def gamma_regression():
    """A positive response, whose rate depends on a given column."""
    truth = np.array([3, 0.5, -0.7])

    def draw(count, rng):
        x = rng.normal(size=count)
        return np.c_[rng.gamma(truth[0], np.exp(-truth[1] - truth[2] * x)), x]

    def log_pdf(X, theta):
        scale = np.exp(-theta[1] - theta[2] * X[:, 1])
        return stats.gamma.logpdf(X[:, 0], theta[0], scale=scale)

    def log_density(x, theta):
        return (theta[0] - 1) * jnp.log(x[0]) - jnp.exp(theta[1] + theta[2] * x[1]) * x[
            0
        ]

    return Model(log_density, "positive", truth, draw, maximised(log_pdf, truth), [1])


MODELS = {
    "truncated Gaussian, 1 dimension": truncated_gaussian(1),
    "truncated Gaussian, 10 dimensions": truncated_gaussian(10),
    "Gamma, shape 0.5": gamma(0.5),
    "Gamma, shape 5": gamma(5),
    "Beta(0.5, 0.5)": beta(0.5, 0.5),
    "Beta(2, 5)": beta(2, 5),
    "Dirichlet(0.5, 2, 5, 1)": dirichlet(0.5, 2, 5, 1),
    "pairwise interaction": pairwise_interaction(),
    "von Mises-Fisher": von_mises_fisher(),
    "Bingham, 3 dimensions": bingham(3),
    "Bingham, 10 dimensions": bingham(10),
    "bivariate sine": sine_model(),
    "Gamma regression": gamma_regression(),
}
