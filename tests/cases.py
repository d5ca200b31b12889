"""The estimators that many tests run over, and finite differences."""

import numpy as np
import pytest

from skscore import (
    DCRemover,
    OvercompleteICA,
    ScoreMatchingGaussian,
    ScoreMatchingGaussianCV,
    ScoreMatchingICA,
    Whitener,
)

COMPLETE = [
    ScoreMatchingICA(random_state=0),
    ScoreMatchingICA(objective="likelihood", random_state=0),
]
ICAS = [*COMPLETE, OvercompleteICA(random_state=0)]
SPARSE = [ScoreMatchingGaussian(alpha=0.05), ScoreMatchingGaussianCV(4)]
MODELS = [ScoreMatchingGaussian(), *ICAS]
LINEAR = [Whitener(), Whitener(method="zca"), *MODELS]
ALL = [DCRemover(), *LINEAR, *SPARSE]


def each(estimators):
    """Run a test with each of these as its `model`, a fresh clone every time."""
    return pytest.mark.parametrize(
        "model",
        estimators,
        indirect=True,
        ids=lambda estimator: "".join(repr(estimator).split()),
    )


def differences(function, X, step=1e-5):
    """Differentiate a function of rows along each column, stacked on a last axis."""
    shifts = step * np.eye(X.shape[1])
    slopes = [(function(X + h) - function(X - h)) / (2 * step) for h in shifts]
    return np.stack(slopes, axis=-1)


def assert_same_sources(a, b, tol=1e-3):
    """Each column of `a` is one of `b`, order and sign aside."""
    assert a.shape == b.shape
    correlation = np.abs(np.corrcoef(a.T, b.T)[: a.shape[1], a.shape[1] :])
    assert correlation.max(axis=0).min() > 1 - tol
    assert correlation.max(axis=1).min() > 1 - tol
