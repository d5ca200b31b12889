"""Measures of fit and of separation."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import check_array

__all__ = ["amari_distance", "score_matching_loss"]


def _last_step(estimator: BaseEstimator, X: Any) -> tuple[Any, Any]:
    """Return the model at the end of any pipelines, and its input."""
    while isinstance(estimator, Pipeline):
        if len(estimator) > 1:
            X = estimator[:-1].transform(X)
        estimator = estimator[-1]
    return estimator, X


def score_matching_loss(estimator: BaseEstimator, X: ArrayLike) -> float:
    """Return the score-matching loss J, equation (4) of the paper.

    J is the mean over rows of Σ_i ∂_i ψ_i + ½ ψ_i², where ψ is
    ``grad_log_density``. It scales with 1/unit², so compare models by their
    ``score`` instead.

    Parameters
    ----------
    estimator : estimator or Pipeline
        A fitted skscore model, or a pipeline that ends in one. J is then in the
        coordinates of the last step's input.
    X : array-like of shape (n_samples, n_features)
        The data.

    Returns
    -------
    float
        The loss; lower is better.

    Examples
    --------
    >>> from skscore import ScoreMatchingGaussian
    >>> from skscore.metrics import score_matching_loss
    >>> X = [[-1.0], [1.0]]
    >>> score_matching_loss(ScoreMatchingGaussian().fit(X), X)
    -0.5
    """
    model, X = _last_step(estimator, X)
    if not hasattr(model, "_loss"):
        raise TypeError(
            f"Expected a skscore density model, or a Pipeline that ends in one; got "
            f"{type(model).__name__}."
        )
    return model._loss(X)


def amari_distance(unmixing: ArrayLike, mixing: ArrayLike) -> float:
    """Return how far ``unmixing @ mixing`` is from a scaled permutation.

    Each row and column of the absolute product is divided by its largest
    entry. The result is the mean of all the other entries, so it runs from 0,
    for perfect separation in any order and scale, to 1.

    Parameters
    ----------
    unmixing : array-like of shape (n_components, n_features)
        The estimate, such as ``components_``.
    mixing : array-like of shape (n_features, n_components)
        The true mixing matrix.

    Returns
    -------
    float
        The distance.

    Examples
    --------
    >>> from skscore.metrics import amari_distance
    >>> amari_distance([[0, 2], [-1, 0]], [[1, 0], [0, 1]])
    0.0
    """
    left = check_array(unmixing, dtype=np.float64, input_name="unmixing")
    right = check_array(mixing, dtype=np.float64, input_name="mixing")
    if left.shape != right.T.shape:
        raise ValueError(
            "unmixing must have shape (n_components, n_features) and mixing the "
            f"reverse; got {left.shape} and {right.shape}."
        )
    product = np.abs(left @ right)
    if not (product.any(axis=0).all() and product.any(axis=1).all()):
        raise ValueError("unmixing @ mixing has a row or a column of zeros.")
    size = len(product)
    excess = sum(np.sum(product.sum(axis) / product.max(axis) - 1) for axis in (0, 1))
    return float(excess / (2 * size * max(size - 1, 1)))
