"""What the estimators that apply a matrix share."""

from abc import abstractmethod
from dataclasses import fields
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassNamePrefixFeaturesOutMixin, OneToOneFeatureMixin
from sklearn.utils.validation import check_is_fitted

from skscore._core.arrays import Array, Floats, float_type, like, to_numpy
from skscore._core.moments import Moments, merge_moments
from skscore._core.whitening import affine_map
from skscore._devices import hosted
from skscore._fitting import Transformer
from skscore._validation import (
    check_data,
    check_new_data,
    check_outputs,
    checked_moments,
    map_rows,
    warn,
)


class LinearTransformer(Transformer):
    """A transformer that centres the data and applies a matrix."""

    @abstractmethod
    def _linear_map(self) -> tuple[Floats, Floats, Floats]:
        """Return the mean, the matrix, and the matrix that undoes it."""

    def _keeps_features(self) -> bool:
        """Say whether each output column stands for one input feature."""
        return False

    @hosted
    def transform(self, X: ArrayLike) -> Array:
        """Centre `X` and apply the fitted filters.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The data.

        Returns
        -------
        ndarray of shape (n_samples, n_outputs)
            The filters' responses; float32 if `X` is, and otherwise float64.
        """
        X = check_new_data(self, X)
        mean, filters, _ = self._linear_map()
        kernel = affine_map(mean, filters, float_type(X))
        return map_rows(self, X, kernel, len(filters))

    @hosted
    def inverse_transform(self, X: ArrayLike) -> Array:
        """Undo `transform`, exactly wherever no direction was dropped.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_outputs)
            Output of `transform`, changed or not.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            Rows in the space of the training data.
        """
        check_is_fitted(self)
        mean, filters, mixing = self._linear_map()

        def kernel(block: Array) -> Array:
            restored = block @ like(mixing, block).T
            restored += like(mean, block)
            return restored

        return map_rows(self, check_outputs(self, X, len(filters)), kernel, len(mean))

    def get_feature_names_out(
        self, input_features: ArrayLike | None = None
    ) -> NDArray[np.object_]:
        """Name the columns that `transform` returns.

        Parameters
        ----------
        input_features : array-like of str, default=None
            The input's names, which must match those seen in `fit`.

        Returns
        -------
        ndarray of str objects
            The input's names where each column stands for one feature, and
            otherwise the class's name in lower case, numbered.
        """
        if self._keeps_features():
            return OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        check_is_fitted(self)
        return ClassNamePrefixFeaturesOutMixin.get_feature_names_out(
            self, input_features
        )

    @property
    def _n_features_out(self) -> int:
        return int(self._linear_map()[1].shape[0])


def keep_moments(estimator: Any, moments: Moments) -> None:
    """Store moments as plain arrays and numbers, which any later release can load."""
    estimator._moments = {f.name: getattr(moments, f.name) for f in fields(moments)}


def update_moments(
    estimator: Any, X: ArrayLike, sample_weight: ArrayLike | None, *, stream: bool
) -> tuple[Array, Moments]:
    """Check `X` and store its moments, with those seen before if `stream`."""
    resume = stream and hasattr(estimator, "_moments")
    X = check_data(estimator, X, reset=not resume, min_samples=1 if stream else 2)
    if resume and sample_weight is not None and not to_numpy(sample_weight).any():
        return X, Moments(**estimator._moments)
    moments = checked_moments(estimator, X, sample_weight)
    if resume:
        moments = merge_moments(Moments(**estimator._moments), moments)
    keep_moments(estimator, moments)
    return X, moments


def limit_to_rank(n_components: int, rank: int) -> int:
    """Return as many components as the data has directions for."""
    if n_components > rank:
        warn(
            f"n_components={n_components} is above the rank of X, so {rank} "
            "components are fitted."
        )
    return min(n_components, rank)
