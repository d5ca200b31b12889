"""Derivatives of a user's log-density. This is the only module that imports JAX."""

import inspect
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import joblib
import numpy as np

from skscore._core.data.arrays import Floats
from skscore._core.parametric.parameters import Layout

LogDensity = Callable[[Any, Any], Any]


def diagonal_gaussian(x: Any, params: dict[str, Any]) -> Any:
    """Return the log-density of independent Gaussians, less a constant."""
    return -0.5 * jnp.sum(((x - params["mean"]) * jnp.exp(-params["log_std"])) ** 2)


class Derivatives:
    """Functions of (flat parameters, rows), each compiled when it is first used."""

    def __init__(
        self, log_density: LogDensity, layout: Layout, n_features: int
    ) -> None:
        def log_q(theta: Any, x: Any) -> Any:
            value = jnp.asarray(log_density(x, layout.unflatten(theta)))
            if value.size != 1:
                raise ValueError(
                    "log_density must return one number for one row; it returned "
                    f"shape {value.shape}."
                )
            return value.reshape(()).astype(jnp.float64)

        def terms(theta: Any, x: Any) -> Any:
            psi, along = jax.linearize(lambda x: jax.grad(log_q, 1)(theta, x), x)
            bends = jax.vmap(lambda axis: along(axis) @ axis)(jnp.eye(n_features))
            # The log of a negative number has finite derivatives; carry its NaN along.
            return bends + psi**2 / 2 + 0 * jax.lax.stop_gradient(log_q(theta, x))

        def loss_and_gradient(theta: Any, x: Any) -> Any:
            loss, gradient = jax.value_and_grad(lambda theta: terms(theta, x).sum())(
                theta
            )
            return jnp.concatenate([jnp.stack([log_q(theta, x), loss]), gradient])

        # Calls all have one shape, so that other numbers of rows compile nothing new.
        width = max(n_features**2, layout.size)
        chunk = 2 ** int(np.clip(18 - np.log2(width), 3, 11))
        self.log_density = _over_rows(log_q, chunk)
        self.score_function = _over_rows(jax.grad(log_q, 1), chunk)
        self.feature_losses = _over_rows(terms, chunk)
        self._for_fitting = _over_rows(loss_and_gradient, chunk)

    def loss_and_gradient(self, theta: Floats, rows: Floats) -> Floats:
        """Return each row's loss, followed by its gradient."""
        return self._for_fitting(theta, rows)[:, 1:]

    def probe(self, theta: Floats, rows: Floats) -> Floats:
        """Return the log-density of a few rows, without compiling anything more."""
        return self._for_fitting(theta, rows)[:, 0]


def _over_rows(function: LogDensity, chunk: int) -> Callable[[Floats, Floats], Floats]:
    compiled = jax.jit(jax.vmap(function, in_axes=(None, 0)))

    def apply(theta: Floats, rows: Floats) -> Floats:
        padded = np.pad(
            np.asarray(rows, np.float64), [(0, -len(rows) % chunk), (0, 0)], "edge"
        )
        with jax.enable_x64(True):  # for this thread, and this block, alone
            parts = [
                compiled(theta, part) for part in np.split(padded, len(padded) // chunk)
            ]
            return np.concatenate([np.asarray(part) for part in parts])[: len(rows)]

    return apply


class _ByIdentity:
    """Lets a callable that cannot be hashed key the cache."""

    def __init__(self, function: LogDensity) -> None:
        self.function = function

    def __hash__(self) -> int:
        return id(self.function)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _ByIdentity) and other.function is self.function


def _captured(function: Any) -> str:
    """Hash the floats that `function` takes from outside, as compiling fixes them."""
    function = getattr(function, "func", function)
    if not inspect.isfunction(function):
        return ""
    scope = inspect.getclosurevars(function)
    leaves = jax.tree.leaves([*scope.nonlocals.values(), *scope.globals.values()])
    return joblib.hash(
        [np.asarray(x) for x in leaves if isinstance(x, float | np.ndarray | jax.Array)]
    )


@lru_cache(maxsize=64)
def _cached(
    key: _ByIdentity, captured: str, layout: Layout, n_features: int
) -> Derivatives:
    return Derivatives(key.function, layout, n_features)


def derivatives(
    log_density: LogDensity | None, layout: Layout, n_features: int
) -> Derivatives:
    """Return the derivatives of `log_density`, shared by all fits that use it."""
    function = log_density or diagonal_gaussian
    return _cached(_ByIdentity(function), _captured(function), layout, n_features)
