"""The two steps that usually come before a model."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.callback import CallbackSupportMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skscore._core.data.arrays import Array, Floats, float_type, like
from skscore._core.data.blocks import map_blocks
from skscore._core.data.threads import cores
from skscore._core.linear.moments import check_square
from skscore._core.linear.whitening import affine_map, whiten
from skscore._framework import linear
from skscore._framework.devices import hosted
from skscore._framework.fitting import fit_method, fit_task, transformer_tags
from skscore._framework.linear import limit_to_rank, update_moments
from skscore._framework.saving import public
from skscore._framework.validation import (
    check_choice,
    check_data,
    check_finite,
    check_new_data,
    check_outputs,
    check_variance,
    map_rows,
)


def _remove_dc(block: Array) -> Array:
    ones = like(np.ones(block.shape[1]), block)
    centred = block - (block @ ones / block.shape[1])[:, None]
    if float_type(block) == "float32":
        # What rounding left of a large mean would pass for one more direction.
        centred -= (centred @ ones / block.shape[1])[:, None]
    return centred


class _Transformer(TransformerMixin, CallbackSupportMixin, BaseEstimator):
    def __sklearn_tags__(self) -> Tags:
        return transformer_tags(super().__sklearn_tags__())


@public
class DCRemover(OneToOneFeatureMixin, _Transformer):
    """Subtract from each row its own mean.

    This removes the brightness of an image patch, or applies the average
    reference to EEG. The result has one dimension fewer than it has columns.

    Attributes
    ----------
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if `X` had any.

    Examples
    --------
    >>> from skscore import DCRemover
    >>> DCRemover().fit_transform([[1, 2, 6], [5, 5, 5]])
    array([[-2., -1.,  3.],
           [ 0.,  0.,  0.]])
    """

    @fit_method
    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Record the features of `X`; there is nothing to learn.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The data.
        y : ignored
            Present for pipelines.

        Returns
        -------
        self
            The fitted transformer.
        """
        with fit_task(self, X, y):
            check_finite(self, check_data(self, X, reset=True))
        return self

    @hosted
    def transform(self, X: ArrayLike) -> Array:
        """Subtract from each row its own mean.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The data.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            Rows that sum to zero.
        """
        return map_rows(self, check_new_data(self, X), _remove_dc)

    @hosted
    def inverse_transform(self, X: ArrayLike) -> Array:
        """Return the values of `X`, as the means are not kept.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Output of `transform`.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            The same values.
        """
        check_is_fitted(self)
        X = check_outputs(self, X, self.n_features_in_)
        return map_rows(self, X, lambda block: block)


@public
class Whitener(_Transformer):
    """Give the data uncorrelated columns of unit variance.

    The rank is found on standardised features, so it does not depend on their
    units. Directions without variance are dropped, and never amplified.

    Parameters
    ----------
    n_components : int or float, default=None
        How many principal directions to keep. None keeps the rank of the data.
        A float between 0 and 1 keeps the fewest that hold that share of the
        variance.
    method : {"pca", "zca"}, default="pca"
        "pca" gives one column a kept direction. "zca" turns these back, and
        gives one column a feature, as near to the input as white data can be.

    Attributes
    ----------
    mean_ : ndarray of shape (n_features,)
        The mean of each feature.
    components_ : ndarray of shape (n_outputs, n_features)
        The whitening matrix: `transform` is ``(X - mean_) @ components_.T``.
    mixing_ : ndarray of shape (n_features, n_outputs)
        The matrix that undoes it.
    explained_variance_ : ndarray of shape (n_components_,)
        The variance along each kept direction, divided by the sum of weights.
    n_components_ : int
        The number of kept directions.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if `X` had any.

    Examples
    --------
    >>> import numpy as np
    >>> from skscore import Whitener
    >>> X = np.random.default_rng(0).normal(size=(100, 2)) @ [[1, 2, 3], [0, 1, 1]]
    >>> Whitener().fit_transform(X).var(axis=0).round(6)
    array([1., 1.])
    """

    def __init__(self, n_components: float | None = None, *, method: str = "pca"):
        self.n_components = n_components
        self.method = method

    @fit_method
    def fit(
        self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Find the principal directions of `X`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The data.
        y : ignored
            Present for pipelines.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts.

        Returns
        -------
        self
            The fitted transformer.
        """
        self._fit(X, y, sample_weight, stream=False)
        return self

    @fit_method
    def fit_transform(
        self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> Array:
        """Fit, and return `X` whitened, checking it only once.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The data.
        y : ignored
            Present for pipelines.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts in the fit.

        Returns
        -------
        ndarray of shape (n_samples, n_outputs)
            The white data.
        """
        X = self._fit(X, y, sample_weight, stream=False)
        return map_blocks(affine_map(self.mean_, self.components_, float_type(X)), X)

    @fit_method
    def partial_fit(
        self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Add rows; the result is that of `fit` on all rows seen so far.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            One or more rows.
        y : ignored
            Present for pipelines.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts.

        Returns
        -------
        self
            The fitted transformer.
        """
        self._fit(X, y, sample_weight, stream=True)
        return self

    @hosted
    def transform(self, X: ArrayLike) -> Array:
        """Whiten `X`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The data.

        Returns
        -------
        ndarray of shape (n_samples, n_outputs)
            The white data; float32 if `X` is, and otherwise float64.
        """
        return linear.transform(self, X)

    @hosted
    def inverse_transform(self, X: ArrayLike) -> Array:
        """Give white rows the mean and covariance of the kept directions.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_outputs)
            White rows.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            Rows in the space of the training data.
        """
        return linear.inverse_transform(self, X)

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
            The input's names for "zca"; for "pca", "whitener0" and so on.
        """
        return linear.feature_names_out(self, input_features, kept=self.method == "zca")

    def _fit(
        self, X: ArrayLike, y: Any, sample_weight: ArrayLike | None, stream: bool
    ) -> Array:
        self._check_parameters()
        with fit_task(self, X, y):
            data, moments = update_moments(self, X, sample_weight, stream=stream)
            with cores.for_algebra(min(moments.spread.shape)):
                white = whiten(moments)
            if not stream:
                check_variance(white.rank)
            variances = white.variances
            kept = self._count_components(variances, stream)
            components, mixing = white.components[:kept], white.mixing[:, :kept]
            if self.method == "zca":
                check_square(self.n_features_in_)
                axes = white.principal_axes[:, :kept]
                components, mixing = axes @ components, mixing @ axes.T
            self.mean_ = white.mean
            self.components_ = components
            self.mixing_ = mixing
            self.explained_variance_ = variances[:kept]
            self.n_components_ = kept
        return data

    def _check_parameters(self) -> None:
        check_choice("method", self.method, ("pca", "zca"))
        linear.check_count_or_share(self.n_components)

    def _count_components(self, variances: Floats, stream: bool) -> int:
        count = linear.count_components(self.n_components, variances)
        # A stream's rank may yet grow, so falling short is no cause for a warning.
        return (min if stream else limit_to_rank)(count, len(variances))

    def _linear_map(self) -> tuple[Floats, Floats, Floats]:
        return self.mean_, self.components_, self.mixing_
