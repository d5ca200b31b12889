import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import fractional_matrix_power
from sklearn.decomposition import PCA

from skscore import DCRemover, ScoreMatchingGaussian, Whitener
from tests.cases import each

STREAMING = [Whitener(), Whitener(method="zca"), ScoreMatchingGaussian()]


def test_dc_remover_subtracts_row_means(X):
    remover = DCRemover().fit(X)
    assert_allclose(remover.transform(X), X - X.mean(axis=1, keepdims=True), atol=1e-12)
    assert_allclose(remover.inverse_transform(X), X)


@pytest.mark.parametrize("n_components", [None, 3, 0.9])
@pytest.mark.parametrize("units", [1, [1, 10, 100, 1000, 1]])
def test_whitener_follows_pca(X, n_components, units):
    X = X * units
    ours = Whitener(n_components).fit(X)
    pca = PCA(n_components, whiten=True, svd_solver="full").fit(X)
    shrink = 1 - 1 / len(X)
    assert ours.n_components_ == pca.n_components_
    assert_allclose(ours.explained_variance_, pca.explained_variance_ * shrink)
    assert_allclose(ours.transform(X) * shrink**0.5, pca.transform(X), atol=1e-7)


def test_zca_is_the_symmetric_inverse_root(X):
    root = fractional_matrix_power(np.cov(X.T, bias=True), -0.5)
    assert_allclose(Whitener(method="zca").fit(X).components_, root, atol=1e-10)


def test_zca_whitens_across_sixteen_orders_of_magnitude(X):
    white = Whitener(method="zca").fit_transform(X * [1, 1e-16, 1, 1, 1e-16])
    assert_allclose(np.cov(white.T, bias=True), np.eye(5), atol=1e-10)


@each(STREAMING)
def test_a_weightless_chunk_changes_nothing(model, X):
    before = model.partial_fit(X).transform(X)
    assert_allclose(model.partial_fit(X + 1, sample_weight=0).transform(X), before)


@each(STREAMING)
def test_weights_count_as_repeats(model, X, rng):
    counts = rng.integers(4, size=len(X))
    repeated = model.fit(np.repeat(X, counts, axis=0)).transform(X)
    assert_allclose(
        model.fit(X, sample_weight=counts).transform(X), repeated, atol=1e-9
    )


@each(STREAMING)
@pytest.mark.parametrize("shape", [(300, 6), (12, 40), (50, 40)])
def test_chunks_give_the_whole(model, shape, rng):
    X, weight = rng.normal(size=shape) + 1e5, rng.uniform(0.1, 2, size=shape[0])
    for rows in np.split(np.arange(len(X)), [1, 2, 5]):
        model.partial_fit(X[rows], sample_weight=weight[rows])
    chunked = model.transform(X)
    assert_allclose(chunked, model.fit(X, sample_weight=weight).transform(X), atol=1e-6)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_long_data_is_whitened_across_blocks(dtype, rng):
    X = (rng.laplace(size=(70_001, 8)) @ rng.normal(size=(8, 8)) + 50).astype(dtype)
    white = Whitener().fit_transform(X)
    assert white.dtype == dtype
    assert_allclose(np.cov(white.T, bias=True), np.eye(8), atol=1e-4)


@pytest.mark.parametrize(
    "params", [{"n_components": 0}, {"n_components": 1.5}, {"method": "ica"}]
)
def test_whitener_names_a_bad_parameter(params, X):
    with pytest.raises(ValueError, match=next(iter(params))):
        Whitener(**params).fit(X)
