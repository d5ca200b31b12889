"""Log-densities G of single components, for the two ICA estimators.

Choose one by name, or subclass :class:`Density` and pass an instance.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from math import log, pi, sqrt

import numpy as np

from skscore._core.arrays import Array, Floats, like, namespace
from skscore._core.polynomials import LINE, ONE, derivative_table, log_cosh, tanh_terms

__all__ = ["Adaptive", "Density", "LogCosh", "Logistic"]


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

    def _select(self, order: Array, signs: Floats) -> "Density":
        """Follow the components as they are flipped by `signs`, then reordered."""
        return self

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class _Fused(Density):
    """A density whose `evaluate` computes only what is asked for."""

    def log_density(self, s: Array) -> Array:
        """Return G(s)."""
        return self.evaluate(s, 0)[0]

    def derivatives(self, s: Array) -> Sequence[Array]:
        """Return the first three derivatives of G at `s`."""
        return self.evaluate(s, 1, 2, 3)


class LogCosh(_Fused):
    """G(s) = −log cosh(s), the paper's expert for images.

    Examples
    --------
    >>> import numpy as np
    >>> from skscore.densities import LogCosh
    >>> LogCosh().log_density(np.array([1.0, 2.0])).round(3)
    array([-0.434, -1.325])
    """

    def evaluate(self, s: Array, *orders: int) -> list[Array]:
        """Return the derivatives of the given orders, where order 0 is G itself."""
        terms = {1: namespace(s).tanh(-s)}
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
    """A shape of its own for each source, learnt by score matching.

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
    >>> X = np.random.default_rng(0).choice([-2, 2], (999, 1)) + np.linspace(-1, 1, 999)[:, None]
    >>> density = ScoreMatchingICA().fit(X).density_
    >>> left, middle, right = density.log_density(np.array([[-1.0], [0.0], [1.0]]))
    >>> bool(left > middle < right)
    True
    """

    location_: Floats
    coefficients_: Floats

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

    def _select(self, order: Array, signs: Floats) -> "Density":
        selected = Adaptive()
        # Mirroring G flips the terms of G′ that are even: 1, tanh², ...
        flips = signs[:, None] ** np.arange(self.coefficients_.shape[1])
        selected.location_ = (self.location_ * signs)[order]
        selected.coefficients_ = (self.coefficients_ * flips)[order]
        return selected
