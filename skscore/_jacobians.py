"""Carry a density back through the linear steps of a pipeline."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from skscore._base import DensityModel
from skscore._core.data.arrays import Array, Floats, float_type, to_numpy
from skscore._core.linear.moments import Moments, reciprocal
from skscore._core.linear.subspace import Subspace
from skscore._core.linear.whitening import log_volume, whiten_standardised
from skscore._framework.devices import hosted
from skscore._framework.steps import transform_through
from skscore._framework.validation import check_new_data, map_rows
from skscore._preprocessing import DCRemover, Whitener

# Two results count as one within this share of their size, as float32 may part them.
_SAME = 1e-4
# A step rounds each value by no more than so many units in the last place.
_ROUNDINGS = 32


def _refuse(step: Any, reason: str) -> ValueError:
    return ValueError(f"The likelihood cannot account for {step!r}: it {reason}.")


@hosted
def _undo_whitener(step: Whitener, X: Array) -> tuple[Floats, float]:
    """Return the step's inverse, and what `X` loses by leaving its subspace."""
    white = whiten_standardised(moments := Moments(**step._moments))
    if step.n_components_ < white.rank:
        raise _refuse(step, "drops directions; set the model's n_components instead")
    reference = white.axes * reciprocal(white.std)
    subspace = Subspace(white.mean, white.std, reference, white.stray, moments.dtype)
    falls = map_rows(step, check_new_data(step, X), subspace.fall)
    return step.mixing_, float(to_numpy(falls).mean(dtype=np.float64))


def _undo(step: Any, X: Array, Y: Array) -> Floats:
    """Return the matrix that takes a step's output `Y` back to its input `X`."""
    if not hasattr(step, "inverse_transform"):
        raise _refuse(step, "has no inverse_transform")
    before, after = (np.asarray(to_numpy(a), dtype=np.float64) for a in (X, Y))
    # Probes as large as the data keep their digits under any offset.
    sizes = np.abs(after).max(axis=0)
    sizes[sizes == 0] = 1
    probes = np.vstack([np.zeros_like(sizes), np.diag(sizes)])
    with np.errstate(all="ignore"):
        origin, *ends = transform_through([step], probes, inverse=True)
        matrix = (ends - origin).T / sizes
        errors = np.abs(after @ matrix.T + origin - before)
    eps = max(np.finfo(float_type(to_numpy(a))).eps for a in (X, Y))
    rounding = _ROUNDINGS * eps * np.abs(before).max(axis=0)
    if not np.all(errors <= _SAME * np.abs(matrix) @ sizes + rounding):
        raise _refuse(step, "is not linear, or drops directions")
    moves = np.abs(matrix) * np.ptp(after, axis=0)
    if np.any(moves.any(axis=0) & np.all(rounding >= moves.T, axis=1)):
        raise _refuse(step, "returns a column of nothing but rounding")
    return matrix


@hosted
def _span(model: DensityModel) -> Floats:
    return (model._reference * model._std**2).T


def through_linear_steps(
    steps: Sequence[Any], model: DensityModel, X: Array
) -> tuple[Array, float]:
    """Return `X` after the steps, and what they add to its mean log-density."""
    inverses, gain = [], 0.0
    for step in steps:
        Y = step.transform(X)
        if isinstance(step, Whitener):
            inverse, fall = _undo_whitener(step, X)
            inverses.append(inverse)
            gain += fall
        elif not isinstance(step, DCRemover):
            inverses.append(_undo(step, X, Y))
        X = Y
    if not inverses:
        return X, gain
    # The density lives on the model's subspace, so only volumes there count.
    span = _span(model)
    gain += log_volume(span)
    for inverse in reversed(inverses):
        span = inverse @ span
    return X, gain - log_volume(span)
