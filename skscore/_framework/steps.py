"""Look through pipelines."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from skscore._core.data.arrays import Floats
from skscore._framework.devices import on_host


def steps_of(estimator: BaseEstimator) -> list[Any]:
    """Return the estimators in any nest of pipelines, in order."""
    if isinstance(estimator, Pipeline):
        return [step for _, inner in estimator.steps for step in steps_of(inner)]
    return [] if estimator in (None, "passthrough") else [estimator]


def transform_through(
    steps: Sequence[Any], probes: Floats, *, inverse: bool = False
) -> Floats:
    """Pass made-up rows forwards or backwards through fitted steps."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X (has|does not have valid) feature names")
        for step in reversed(steps) if inverse else steps:
            if inverse and not hasattr(step, "inverse_transform"):
                raise ValueError(f"{step!r} has no inverse_transform.")
            host = on_host(step)
            probes = np.asarray(
                (host.inverse_transform if inverse else host.transform)(probes)
            )
    return probes
