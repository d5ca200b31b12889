"""A user's log-density on a domain, and the derivatives that JAX takes of it."""

from collections.abc import Callable
from concurrent.futures import Future
from copy import copy
from functools import partial
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from skscore._core.data.arrays import Array, Floats
from skscore._core.parametric.compiling import fingerprint, program, remembered, run
from skscore._core.parametric.domains import Domain, Real
from skscore._core.parametric.parameters import Layout

LogDensity = Callable[[Any, Any], Any]

# Slopes at an exact zero are taken this far inside, where those of a root are finite.
_INSIDE = 1e-100
# The entries in a compiled call's widest array, which should stay in cache; and the
# most rows, beyond which a small table would be mostly padding.
_CALL_SIZE, _CALL_ROWS = 2**18, 1024


def diagonal_gaussian(x: Array, params: dict[str, Any]) -> Array:
    """Return the log-density of independent Gaussians, less a constant."""
    return -0.5 * jnp.sum(((x - params["mean"]) * jnp.exp(-params["log_std"])) ** 2)


class _Row:
    """Functions of one row `x`, for JAX to trace.

    `frame` holds the modelled columns' means, their deviations, and the deviations
    that H gets. The modelled part of a row is `y`.
    """

    def __init__(
        self, function: LogDensity, layout: Layout, domain: Domain, modelled: Floats
    ) -> None:
        self._function, self._layout, self._domain = function, layout, domain
        self._columns, self._all = np.flatnonzero(modelled), modelled.all()

    def _split(self, x: Array) -> Array:
        return x if self._all else x[self._columns]

    def _log_q(self, theta: Array, x: Array, y: Array) -> Array:
        x = y if self._all else x.at[self._columns].set(y)
        value = jnp.asarray(self._function(x, self._layout.unflatten(theta)))
        if value.size != 1:
            raise ValueError(
                "log_density must return one number for one row; it returned "
                f"shape {value.shape}."
            )
        return value.reshape(()).astype(jnp.float64)

    def _inner(self, frame: Array, x: Array) -> Array:
        y = self._domain.nearest(self._split(x))
        return y if isinstance(self._domain, Real) else y + _INSIDE * (frame[0] - y)

    def inside(self, theta: Array, frame: Array, x: Array) -> Array:
        return self._domain.contains(self._split(x), frame[1])

    def log_density(self, theta: Array, frame: Array, x: Array) -> Array:
        return self._log_q(theta, x, self._domain.nearest(self._split(x)))

    def score_function(self, theta: Array, frame: Array, x: Array) -> Array:
        psi = jax.grad(lambda y: self._log_q(theta, x, self._domain.nearest(y)))
        return jnp.zeros_like(x).at[self._columns].set(psi(self._split(x)))

    def loss(self, theta: Array, frame: Array, x: Array) -> Array:
        """Return div(Hψ) + ½ψᵀHψ, as tr(H ∂ψ) + ψ·div H + ½ψᵀHψ."""
        y, domain = self._inner(frame, x), self._domain
        psi, along = jax.linearize(partial(jax.grad(self._log_q, 2), theta, x), y)

        def weigh(vector: Array) -> Array:
            return domain.weigh(y, vector, frame[2])

        def divergence(vector: Array) -> Array:
            # Held constant off the domain, a field has the same divergence as on it.
            field = jax.jacfwd(
                lambda y: domain.weigh(domain.nearest(y), vector, frame[2])
            )
            return jnp.trace(field(y))

        bends = jax.vmap(lambda axis: along(axis) @ weigh(axis))(jnp.eye(len(y)))
        loss = bends.sum() + psi @ weigh(psi) / 2
        # The log of a negative number has finite derivatives; carry its NaN along.
        carried = 0 * self.log_density(theta, frame, x)
        if isinstance(domain, Real):  # less to compile
            return loss + jax.lax.stop_gradient(carried)
        return loss + psi @ jax.grad(divergence)(jnp.zeros_like(y)) + carried

    def loss_and_gradient(self, theta: Array, frame: Array, x: Array) -> Array:
        return jnp.hstack(jax.value_and_grad(self.loss)(theta, frame, x))

    def slopes(self, theta: Array, frame: Array, x: Array) -> tuple[Array, ...]:
        """Return ∂ψ/∂θ, H times that, and H's diagonal."""
        y = self._inner(frame, x)
        along = jax.linearize(partial(jax.grad(self._log_q), theta, x), y)[1]
        axes = jnp.eye(len(y))
        field = jax.vmap(lambda axis: self._domain.weigh(y, axis, frame[2]))(axes)
        return jax.vmap(along)(axes), jax.vmap(along)(field), jnp.diag(field)

    def geometry(self, theta: Array, frame: Array, x: Array) -> Array:
        """For a point and a vector: the nearest point, H there times the vector, and
        the chart's point and log weight at that vector."""
        y, (charted, weight) = (
            self._domain.nearest(x[0]),
            self._domain.chart(x[1], *frame[:2]),
        )
        return jnp.stack(
            [
                y,
                self._domain.weigh(y, x[1], frame[1]),
                charted,
                jnp.full(len(y), weight),
            ]
        )

    def charted(self, theta: Array, frame: Array, x: Array) -> Array:
        """Return the log-density in the chart's coordinates, and its gradient."""

        def log_p(v: Array) -> Array:
            y, weight = self._domain.chart(v, frame[0], frame[1])
            return self._log_q(theta, x, y) + weight

        return jnp.hstack(jax.value_and_grad(log_p)(self._split(x)))


class Formula:
    """A log-density as it is at this moment, and compiled functions of its rows.

    Parameters
    ----------
    function : callable or None
        The user's log-density. None is a diagonal Gaussian.
    layout : Layout
        How its parameters lie in a vector θ.
    domain : Domain
        Where the modelled columns live.
    modelled : ndarray of bool
        Which columns are not given.
    mean, std : ndarray
        Those of all columns in training.
    """

    def __init__(
        self,
        function: LogDensity | None,
        layout: Layout,
        domain: Domain,
        modelled: Floats,
        mean: Floats,
        std: Floats,
    ) -> None:
        self.domain, self.modelled = domain, modelled
        self.layout, self.size = layout, layout.size
        self.is_real = isinstance(domain, Real)
        std = np.where(std > 0, std, 1)[modelled]
        # On all of Rⁿ, J is the paper's, in the data's own units.
        self._set_frame(mean[modelled], std, np.ones_like(std) if self.is_real else std)
        function = diagonal_gaussian if function is None else function
        self._row = row = _Row(function, layout, domain, modelled)

        self._shapes = (self.size,), self._frame.shape
        shapes = *self._shapes, modelled.shape
        # A domain of this package is known by its `repr`; a user's may change.
        self._place: Any = repr(domain), modelled.tobytes()
        if type(domain).__module__ != Domain.__module__:
            geometry = fingerprint(row.geometry, *self._shapes, (2, len(self.std)))
            self._place += geometry, fingerprint(row.inside, *shapes)
        self._key = self._place, fingerprint(row.log_density, *shapes)
        self._programs: dict[str, tuple[Future[Any], int]] = {}

    def moved(self, mean: Floats, std: Floats) -> Self:
        """Return this formula with a J in which such columns all count alike."""
        moved = copy(self)
        moved._set_frame(mean, std, std)
        return moved

    def _set_frame(self, mean: Floats, std: Floats, units: Floats) -> None:
        self.mean, self.std = mean, std
        # The size of J for independent columns; other domains have no unit.
        self.usual_loss = float(np.sum((units / std) ** 2)) if self.is_real else 1.0
        self.disparity = float(np.max(units / std) / np.min(units / std))
        self._frame = np.stack([mean, std, units])

    @property
    def is_linear(self) -> bool:
        """Whether ψ is linear in θ, so that J is quadratic."""

        def trace() -> bool:
            # JAX refuses to drop the batch of θ from a result that depends on it.
            slopes = jax.vmap(self._row.slopes, (0, None, None), out_axes=None)
            shapes = (2, self.size), self._frame.shape, self.modelled.shape
            try:
                with jax.enable_x64(True):
                    jax.eval_shape(slopes, *map(np.zeros, shapes))
            except ValueError:
                return False
            return True

        return remembered((self._key, "linear"), trace)

    def _program(self, name: str) -> tuple[Future[Any], int]:
        """Return a compiled function of a chunk of rows, and the size of that chunk."""
        if name not in self._programs:
            self._programs[name] = self._compile(name)
        return self._programs[name]

    def _compile(self, name: str) -> tuple[Future[Any], int]:
        rank, shapes = len(self.std), list(self._shapes)
        row_shape = (2, rank) if name == "geometry" else self.modelled.shape
        width = len(self.modelled)
        if name in ("loss", "loss_and_gradient", "bend"):
            width = max(rank * width, self.size)
        elif name == "information":
            width = rank * max(self.size, rank)
        chunk = min(2 ** int(np.log2(max(_CALL_SIZE // width, 8))), _CALL_ROWS)
        sums = {"bend": self._bend, "information": self._information}
        function: Any = sums.get(name, partial(self._each, name))
        shapes += [(self.size,)] * (name == "bend")
        key = (self._place, self.size) if name in ("geometry", "inside") else self._key
        return program(
            (key, name), function, *shapes, (chunk, *row_shape), (chunk,)
        ), chunk

    def _each(
        self, name: str, theta: Array, frame: Array, rows: Array, _: Array
    ) -> Array:
        return jax.vmap(partial(getattr(self._row, name), theta, frame))(rows)

    def _information(
        self, theta: Array, frame: Array, rows: Array, weights: Array
    ) -> Array:
        slopes, weighed, diagonal = self._each("slopes", theta, frame, rows, weights)
        slopes = slopes.reshape(-1, self.size)
        weighed = (weights[:, None, None] * weighed).reshape(slopes.shape)
        sizes = (weights[:, None] * diagonal).ravel() @ slopes**2
        return jnp.vstack([sizes, slopes.T @ weighed])

    def _bend(
        self, theta: Array, frame: Array, step: Array, rows: Array, weights: Array
    ) -> Array:
        def total(theta: Array) -> Array:
            return weights @ self._each("loss", theta, frame, rows, weights)

        return jax.jvp(jax.grad(total), (theta,), (step,))[1]

    def prepare(self, *names: str) -> None:
        """Start to compile these functions, side by side."""
        for name in names:
            self._program(name)

    def each(
        self, name: str, theta: Floats, rows: Floats, units: Floats | None = None
    ) -> Floats:
        """Return a function of `_Row` at each row; on Rⁿ, J may have other `units`."""
        frame = self._frame
        if units is not None and self.is_real:
            frame = np.vstack([frame[:2], units[self.modelled]])
        parts = run(*self._program(name), [theta, frame], rows, np.ones(len(rows)))
        return np.concatenate(list(parts))[: len(rows)]

    def information(self, theta: Floats, rows: Floats, weights: Floats) -> Floats:
        """Sum (∂ψ/∂θ)ᵀ H ∂ψ/∂θ, which is the Hessian of a linear model.

        A first row tells how large the diagonal would be if nothing cancelled.
        """
        parts = run(*self._program("information"), [theta, self._frame], rows, weights)
        return sum(parts, np.zeros(()))

    def hessian(self, theta: Floats, rows: Floats, weights: Floats) -> Floats:
        """Sum the Hessians of the rows' losses. All columns at once would be slower."""
        bend = partial(run, *self._program("bend"))
        steps = np.eye(self.size)
        return np.array(
            [sum(bend([theta, self._frame, s], rows, weights)) for s in steps]
        )
