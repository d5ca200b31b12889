"""Log-densities G of single components, which `skscore.densities` makes public."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from math import log, pi, sqrt

import numpy as np

from skscore._core.data.arrays import Array, Floats, like, namespace
from skscore._core.experts.polynomials import (
    LINE,
    ONE,
    derivative_table,
    log_cosh,
    tanh,
    tanh_terms,
)


class Density(ABC):
    """Base class of the log-density G of one component.

    Both methods work entry by entry on an array of shape
    (n_samples, n_components), and leave it unchanged. G needs no normalising
    constant, but ``exp(G)`` must have a finite integral.

    Examples
    --------
    >>> import numpy as np
    >>> from skscore import ScoreMatchingICA
    >>> from skscore.densities import Density
    >>> class Quartic(Density):
    ...     def log_density(self, s):
    ...         return -(s**4) / 4
    ...     def derivatives(self, s):
    ...         return -(s**3), -3 * s**2, -6 * s
    >>> X = np.random.default_rng(0).uniform(size=(1000, 2)) @ [[2, 1], [1, 1]]
    >>> ScoreMatchingICA(density=Quartic(), random_state=0).fit(X).converged_
    True
    """

    # Whether exp(G) is a mixture of zero-mean Gaussians, which is cheaper to denoise.
    _mixes_gaussians = False
    # How many times the usual memory `evaluate` takes, so that blocks stay in cache.
    _bulk = 1

    @abstractmethod
    def log_density(self, s: Array) -> Array:
        """Return G(s)."""

    @abstractmethod
    def derivatives(self, s: Array) -> Sequence[Array]:
        """Return the first three derivatives of G at `s`."""

    def evaluate(self, s: Array, *orders: int) -> list[Array]:
        """Return the derivatives of the given orders, where order 0 is G itself.

        The estimators call this method. Override it to share or skip work.
        """
        value = self.log_density(s) if 0 in orders else None
        terms = [value, *(self.derivatives(s) if any(orders) else ())]
        return [terms[order] for order in orders]

    @property
    def _middle(self) -> Floats | float:
        """Where G has its finest detail."""
        return 0.0

    def _select(self, order: Array, signs: Floats) -> "Density":
        """Follow the components as they are flipped by `signs`, then reordered."""
        return self

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class _Fused(Density):
    """A density whose `evaluate` computes only what is asked for."""

    _fused: Callable[..., list[Array]]

    def __init_subclass__(cls) -> None:
        """Let a subclass's own G and derivatives replace an inherited `evaluate`."""
        cls._mixes_gaussians = vars(cls).get("_mixes_gaussians", False)
        if (cls.log_density, cls.derivatives) == (
            _Fused.log_density,
            _Fused.derivatives,
        ):
            cls._fused = cls.evaluate
        elif "evaluate" not in vars(cls):
            cls.evaluate = Density.evaluate  # type: ignore[method-assign]

    def log_density(self, s: Array) -> Array:
        """Return G(s)."""
        return self._fused(s, 0)[0]

    def derivatives(self, s: Array) -> Sequence[Array]:
        """Return the first three derivatives of G at `s`."""
        return self._fused(s, 1, 2, 3)


class LogCosh(_Fused):
    """G(s) = −log cosh(s), the paper's expert for images.

    Examples
    --------
    >>> import numpy as np
    >>> from skscore.densities import LogCosh
    >>> LogCosh().log_density(np.array([1.0, 2.0])).round(3)
    array([-0.434, -1.325])
    """

    _mixes_gaussians = True

    def evaluate(self, s: Array, *orders: int) -> list[Array]:
        """Return the derivatives of the given orders, where order 0 is G itself."""
        terms = {1: tanh(s, -1)}
        if 0 in orders:
            terms[0] = -log_cosh(s, terms[1])
        if max(orders) >= 2:
            terms[2] = terms[1] * terms[1]
            terms[2] -= 1
        if 3 in orders:
            terms[3] = terms[1] * terms[2]
            terms[3] *= 2
        return [terms[order] for order in orders]


class Logistic(_Fused):
    """The logistic density of unit variance.

    G(s) = −2 log cosh(πs / (2√3)) + log(π / (4√3)).

    Examples
    --------
    >>> import numpy as np
    >>> from skscore.densities import Logistic
    >>> np.exp(Logistic().log_density(np.array([0.0, 1.0]))).round(3)
    array([0.453, 0.219])
    """

    _mixes_gaussians = True

    def evaluate(self, s: Array, *orders: int) -> list[Array]:
        """Return the derivatives of the given orders, where order 0 is G itself."""
        rate = pi / (2 * sqrt(3))
        terms = LogCosh().evaluate(rate * s, *orders)
        for order, term in zip(orders, terms, strict=True):
            term *= 2 * rate**order
            if order == 0:
                term += log(rate / 2)
        return terms


class Adaptive(_Fused):
    """A shape of its own for each source, learnt from the data.

    With t = s − ``location_``, the derivative of G is a line plus a polynomial in
    tanh(t). That covers heavy and light tails, skew and two modes. Its tails
    always fall at least exponentially.

    Attributes
    ----------
    location_ : ndarray of shape (n_components,)
        The middle of each source.
    coefficients_ : ndarray of shape (n_components, n_terms)
        The weights in G′ of t, 1, tanh(t), tanh²(t) and so on.

    Examples
    --------
    >>> import numpy as np
    >>> from skscore import ScoreMatchingICA
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(rng.choice([-2, 2], size=(1000, 1)))
    >>> density = ScoreMatchingICA().fit(X).density_
    >>> left, middle, right = density.log_density(np.array([[-1.0], [0.0], [1.0]]))
    >>> bool(left > middle < right)
    True
    """

    location_: Floats
    coefficients_: Floats
    _bulk = 4

    def evaluate(self, s: Array, *orders: int) -> list[Array]:
        """Return the derivatives of the given orders, where order 0 is G itself."""
        degree = self.coefficients_.shape[1] - 2
        first, highest = (0, LINE, ONE, ONE)[min(orders)], degree + max(orders) - 1
        table = derivative_table(degree)[:, orders, first : ONE + highest + 1]
        mix = (self.coefficients_ @ table.reshape(degree + 2, -1)).reshape(
            -1, *table.shape[1:]
        )
        values = like(mix, s) @ tanh_terms(s - like(self.location_, s), first, highest)
        return [values[:, index, :].T for index in range(len(orders))]

    @property
    def _middle(self) -> Floats:
        return self.location_

    def _select(self, order: Array, signs: Floats) -> "Density":
        selected = Adaptive()
        # Mirroring G flips the terms of G′ that are even: 1, tanh², ...
        flips = signs[:, None] ** np.arange(self.coefficients_.shape[1])
        selected.location_ = (self.location_ * signs)[order]
        selected.coefficients_ = (self.coefficients_ * flips)[order]
        return selected


class StudentT(_Fused):
    """Student's t with 3 degrees of freedom: G(s) = −2 log(1 + s²/3).

    Its tails are heavier than any exponential, as are those of filtered images
    and of sound. Both estimators learn its width for each component.

    Examples
    --------
    >>> import numpy as np
    >>> from skscore.densities import StudentT
    >>> StudentT().log_density(np.array([1.0, 3.0])).round(3)
    array([-0.575, -2.773])
    """

    _mixes_gaussians = True

    def evaluate(self, s: Array, *orders: int) -> list[Array]:
        """Return the derivatives of the given orders, where order 0 is G itself."""
        spread = s * s
        spread += 3
        terms = {}
        if 0 in orders:
            terms[0] = -2 * namespace(s).log(spread / 3)
        if any(orders):
            weight = -4 / spread
            terms[1] = weight * s
        if max(orders) >= 2:
            squared = terms[1] * terms[1]
            terms[2] = 0.5 * squared
            terms[2] += weight
        if 3 in orders:
            terms[3] = 0.5 * weight
            terms[3] += terms[2]
            terms[3] *= terms[1]
        return [terms[order] for order in orders]


class WidthMixture(_Fused):
    """A non-negative mixture of :class:`StudentT` log-densities of three widths.

    This is what ``density="adaptive"`` learns in :class:`~skscore.OvercompleteICA`:
    G_k(s) = Σ_b ``shares_[k, b]`` StudentT(``rates[b]`` s).

    Attributes
    ----------
    shares_ : ndarray of shape (n_components, 3)
        Positive shares, which add up to 1 for each component.

    Examples
    --------
    >>> import numpy as np
    >>> from skscore import OvercompleteICA
    >>> X = np.random.default_rng(0).laplace(size=(1000, 2))
    >>> model = OvercompleteICA(density="adaptive", random_state=0).fit(X)
    >>> model.density_.shares_.sum(axis=1).round(6)
    array([1., 1., 1., 1.])
    """

    _mixes_gaussians = True
    rates = (1 / 16, 1 / 4, 1.0)
    shares_: Floats

    def evaluate(self, s: Array, *orders: int) -> list[Array]:
        """Return the derivatives of the given orders, where order 0 is G itself."""
        totals = [0] * len(orders)
        for rate, shares in zip(self.rates, self.shares_.T, strict=True):
            terms = StudentT().evaluate(rate * s, *orders)
            for index, (order, term) in enumerate(zip(orders, terms, strict=True)):
                term *= like(shares * rate**order, s)
                totals[index] += term
        return totals

    @classmethod
    def _with(cls, shares: Floats) -> "WidthMixture":
        mixture = cls()
        mixture.shares_ = shares / shares.sum(axis=1, keepdims=True)
        return mixture

    def _select(self, order: Array, signs: Floats) -> Density:
        return self._with(self.shares_[order])
