"""Functions whose derivative is a line plus a polynomial in u = tanh(t).

Since u′ = 1 − u², every further derivative is a polynomial in u too. So one tanh
and one small matrix product give them all, as combinations of these terms::

    t², log cosh t, t, 1, u, u², ...
"""

from functools import cache

import numpy as np
from numpy.polynomial import polynomial

from skscore._core.data.arrays import Array, Floats, multiply_into, namespace

# Where t and 1 stand among the terms.
LINE, ONE = 2, 3


def tanh(t: Array, rate: float = 1) -> Array:
    """Return tanh(`rate` t) through exp, which without AVX-512 takes half the time."""
    with np.errstate(over="ignore", under="ignore"):
        grown = namespace(t).exp(t * (2 * rate))
    grown += 1
    result = -2 / grown
    result += 1
    return result


def log_cosh(t: Array, u: Array) -> Array:
    """Return log cosh(t) from u = tanh(t), without overflow."""
    xp = namespace(t)
    return xp.abs(t) - xp.log(1 + xp.abs(u))


def tanh_terms(t: Array, first: int, degree: int) -> Array:
    """Return the terms from index `first` to u**degree.

    `t` has shape (n_samples, n_components), and the result has shape
    (n_components, n_terms, n_samples).
    """
    xp, t = namespace(t), t.T
    shape = (ONE + degree + 1, *t.shape)
    terms = xp.empty(shape, dtype=t.dtype, device=t.device)
    u = terms[ONE + 1, ...] = tanh(t)
    terms[ONE, ...] = 1
    for index in range(ONE + 2, shape[0]):
        multiply_into(terms[index, ...], terms[index - 1, ...], u)
    if first <= LINE:
        terms[LINE, ...] = t
    if first == 0:
        multiply_into(terms[0, ...], t, t)
        terms[1, ...] = log_cosh(t, u)
    return xp.permute_dims(terms[first:, ...], (1, 0, 2))


@cache
def derivative_table(degree: int) -> Floats:
    """Map the coefficients of g on (t, 1, u, ..., u**degree) to those of G to G‴.

    The shape is (degree + 2, 4, n_terms), with terms up to u**(degree + 2).
    """
    table = np.zeros((degree + 2, 4, ONE + degree + 3))
    table[0, :3, :4] = np.diag([0.5, 0, 1, 1])[[0, LINE, ONE]]
    slope = [1, 0, -1]
    for power, rows in enumerate(table[1:]):
        g = np.eye(power + 1)[power]
        # What 1 − u² divides integrates to a polynomial; 1 and u give t and log cosh.
        quotient, remainder = polynomial.polydiv(g, slope)
        rows[0, [LINE, 1][: len(remainder)]] = remainder
        series = [polynomial.polyint(quotient), g]
        for _ in range(2):
            series.append(polynomial.polymul(polynomial.polyder(series[-1]), slope))
        for row, coefficients in zip(rows, series, strict=True):
            row[ONE : ONE + len(coefficients)] = coefficients
    return table
