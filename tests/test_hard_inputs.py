"""Data as users hold it: deficient, badly scaled, in odd containers, or wrong."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.signal import sawtooth, square
from sklearn.base import clone
from sklearn.datasets import make_low_rank_matrix
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from skscore import (
    DCRemover,
    OvercompleteICA,
    ScoreMatchingDensity,
    ScoreMatchingGaussian,
    ScoreMatchingICA,
    Whitener,
)
from skscore.metrics import amari_distance
from tests.cases import (
    ALL,
    COMPLETE,
    ICAS,
    LINEAR,
    MODELS,
    SPARSE,
    assert_same_sources,
    each,
)

VOLTS_AND_TESLA = np.array([1e-5, 1e-5, 1e-5, 1e-13, 1e-13])


def rank_of(model):
    """Count the directions that `transform` keeps."""
    n_features = model.n_features_in_
    basis = np.r_[np.eye(n_features), np.zeros((1, n_features))]
    outputs = model.transform(basis)
    return np.linalg.matrix_rank(outputs[:-1] - outputs[-1], rtol=1e-9)


@each(LINEAR)
@pytest.mark.parametrize(
    ("dtype", "before", "after"),
    [("float64", 0, 0), ("float32", 0, 0), ("float32", 100, 0), ("float32", 0, 100)],
)
def test_average_reference_loses_one_direction(model, X, dtype, before, after):
    X = X.astype(dtype) + before
    X = X - X.mean(axis=1, keepdims=True) + after
    assert rank_of(model.fit(X)) == 4
    atol = 1e-10 if dtype == "float64" else 1e-4
    assert_allclose(model.inverse_transform(model.transform(X)), X, atol=atol)


@each(LINEAR)
def test_widening_float32_does_not_bring_a_direction_back(model, X):
    X = X.astype("float32") + 100
    X -= X.mean(axis=1, keepdims=True)
    assert rank_of(model.fit(X.tolist())) == 4


def test_one_extreme_row_does_not_lower_the_rank(X):
    X[7] = 1e6
    assert Whitener().fit(X.astype("float32")).n_components_ == 5


@each(LINEAR)
def test_constant_and_duplicated_columns_come_back(model, X):
    X = np.c_[X, np.full(len(X), 0.1), X[:, 0]]
    assert rank_of(model.fit(X)) == 5
    assert_allclose(model.inverse_transform(model.transform(X)), X, atol=1e-10)


@each([ScoreMatchingGaussian(), *COMPLETE])
def test_a_constant_column_adds_nothing_to_the_score(model, X):
    wider = np.c_[X, np.full(len(X), 7.7)]
    assert_allclose(model.fit(wider).score(wider), model.fit(X).score(X), rtol=1e-3)


@each([*LINEAR, *SPARSE])
def test_identical_rows_and_one_row_are_refused(model, X):
    with pytest.raises(ValueError, match="no variance"):
        model.fit(np.tile(X[0], (50, 1)))
    with pytest.raises(ValueError, match="1 sample"):
        model.fit(X[:1])
    with pytest.raises(NotFittedError):
        model.transform(X)


@pytest.mark.parametrize("n_rows", [1, 50])
def test_dc_remover_and_partial_fit_take_identical_rows(X, n_rows):
    rows = np.tile(X[0], (n_rows, 1))
    assert_allclose(DCRemover().fit_transform(rows), rows - X[0].mean())
    assert Whitener().partial_fit(rows).n_components_ == 0
    assert_allclose(ScoreMatchingGaussian().partial_fit(rows).location_, X[0])


@each([*LINEAR, *SPARSE])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("unit", [1e-13, 1e13])
def test_one_unit_for_all_columns_changes_nothing(model, X, dtype, unit):
    scaled = (X * unit).astype(dtype)
    plain, other = clone(model).fit(X), model.fit(scaled)
    if not isinstance(model, OvercompleteICA):
        assert_allclose(other.transform(scaled), plain.transform(X), atol=1e-2)
    if hasattr(model, "score"):
        assert_allclose(other.score(scaled), plain.score(X), rtol=1e-2)


@each([*LINEAR, *SPARSE])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_volts_beside_tesla(model, X, dtype):
    scaled = (X * VOLTS_AND_TESLA).astype(dtype)
    plain, other = clone(model).fit(X), model.fit(scaled)
    outputs = other.transform(scaled)
    if not hasattr(model, "precision_shift_"):
        assert_allclose(outputs.var(axis=0), 1, rtol=1e-4)
    assert_allclose(other.inverse_transform(outputs) / VOLTS_AND_TESLA, X, atol=1e-3)
    if isinstance(model, ScoreMatchingICA | ScoreMatchingGaussian):
        assert_same_sources(outputs, plain.transform(X))
        shift = other.score_samples(scaled) - plain.score_samples(X)
        assert_allclose(shift.mean(), -np.log(VOLTS_AND_TESLA).sum(), atol=1e-2)
    if hasattr(model, "score"):
        assert_allclose(other.score(scaled), plain.score(X), rtol=2e-2)


def test_meg_has_full_rank(real_data):
    X = real_data("meg_mne_sample")["X"]
    assert Whitener().fit(X).n_components_ == 303
    assert_allclose(
        ScoreMatchingGaussian().fit(X).mahalanobis(X).mean(), 303, rtol=1e-4
    )


@each(LINEAR)
@pytest.mark.parametrize(("dtype", "offset"), [("float32", 1e4), ("float64", 1e9)])
def test_large_offset(model, X, dtype, offset):
    outputs = model.fit_transform((X + offset).astype(dtype))
    assert rank_of(model) == 5
    assert_allclose(outputs.var(axis=0), 1, rtol=1e-4)
    assert_allclose(outputs.mean(axis=0), 0, atol=1e-4)


@each(LINEAR)
def test_vanishing_singular_values(model):
    X = make_low_rank_matrix(
        1000, 10, effective_rank=2, tail_strength=0, random_state=0
    )
    outputs = model.fit_transform(X)
    assert 0.2 < outputs.var(axis=0).min() <= outputs.var(axis=0).max() < 1.01


@each(ICAS)
@pytest.mark.parametrize("kind", ["silence", "integers", "bytes"])
def test_ties_give_bounded_filters(model, X, mixing, kind):
    if kind == "silence":
        X[:800] = 0
    elif kind == "integers":
        X = np.round(X * 4).astype(int)
    else:
        X = np.clip(np.round(X * 6 + 128), 0, 255).astype(np.uint8)
    model.fit(X)
    assert np.isfinite(model.score(X))
    assert model.scales_.max() <= 50
    if isinstance(model, ScoreMatchingICA):
        assert amari_distance(model.components_, mixing) < 0.06


@each(COMPLETE)
@pytest.mark.parametrize("kind", ["waves", "uniform", "binary", "skewed", "Cauchy"])
@pytest.mark.parametrize("seed", range(5))
def test_every_kind_of_source_separates(model, kind, seed):
    rng, time = np.random.default_rng(seed), np.linspace(0, 8, 2000)
    sources = {
        "waves": np.c_[np.sin(2 * time), square(3 * time), sawtooth(2 * np.pi * time)],
        "uniform": rng.uniform(size=(2000, 5)),
        "binary": rng.integers(2, size=(2000, 5)),
        "skewed": rng.gamma(4, size=(2000, 5)),
        "Cauchy": rng.standard_cauchy((2000, 5)),
    }[kind]
    X = sources @ rng.normal(size=(sources.shape[1],) * 2)
    assert_same_sources(
        model.set_params(random_state=seed).fit_transform(X), sources, 0.01
    )


@each(COMPLETE)
@pytest.mark.parametrize("n_samples", [2000, 50_000])
@pytest.mark.parametrize("kind", ["laplace", "uniform"])
def test_sources_separate_despite_outliers(model, mixing, rng, n_samples, kind):
    X = getattr(rng, kind)(size=(n_samples, 5)) @ mixing.T
    bad = rng.choice(n_samples, n_samples // 1000, replace=False)
    X[bad] = 50 * X.std(axis=0) * rng.normal(size=(len(bad), 5))
    assert amari_distance(model.fit(X).components_, mixing) < 0.04


@each([*MODELS, *SPARSE])
def test_outliers_get_the_lowest_density(model, X, rng):
    X[[5, 900]] = 50 * X.std(axis=0) * rng.choice([-1, 1], size=(2, 5))
    assert set(np.argsort(model.fit(X).score_samples(X))[:2]) == {5, 900}


@each(ICAS)
def test_gaussian_data_converges(model, rng):
    assert model.fit(rng.normal(size=(2000, 5))).converged_


@each(ICAS)
def test_too_few_iterations_warn_once(model, X):
    with pytest.warns(ConvergenceWarning, match="Raise max_iter") as caught:
        model.set_params(max_iter=2).fit(X)
    assert [warning.filename for warning in caught] == [__file__]
    assert (model.n_iter_, model.converged_) == (2, False)
    assert model.loss_curve_[1] < model.loss_curve_[0]


@each(ICAS)
def test_seed_noise_and_row_order_do_not_matter(model, X, rng):
    first = clone(model).fit(X)
    assert_array_equal(clone(model).fit(X).components_, first.components_)
    for other in [
        clone(model).set_params(random_state=1).fit(X),
        clone(model).fit(X + 1e-12 * rng.normal(size=X.shape)),
        clone(model).fit(X[np.argsort(np.linalg.norm(X, axis=1))]),
    ]:
        assert_allclose(other.score(X), first.score(X), rtol=2e-2)
        if isinstance(model, ScoreMatchingICA):
            assert_allclose(other.transform(X), first.transform(X), atol=2e-2)


@each([*LINEAR, *SPARSE])
@pytest.mark.parametrize("noise", [1.0, 1e-3])
@pytest.mark.filterwarnings("ignore:15 rows are too few")
def test_more_features_than_samples(model, rng, noise):
    X = rng.normal(size=(15, 3)) @ rng.normal(size=(3, 25))
    X += noise * rng.normal(size=X.shape)
    assert_allclose(model.inverse_transform(model.fit_transform(X)), X, atol=1e-7)
    if hasattr(model, "score"):
        assert np.isfinite([model.score(X), *model.score_samples(X)]).all()


@each([Whitener(), *ICAS])
@pytest.mark.filterwarnings("ignore:32 rows are too few")
def test_channels_in_rows_form_no_square_matrix(model, rng):
    X = rng.laplace(size=(32, 30_000))
    tracemalloc.start()
    model.fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * X.nbytes


@each(ICAS)
@pytest.mark.parametrize(("shape", "hint"), [((32, 3000), True), ((30, 20), False)])
def test_too_few_rows_get_one_warning(model, rng, shape, hint):
    with pytest.warns(UserWarning, match="rows are too few") as caught:
        model.fit(rng.laplace(size=shape))
    assert [("transpose" in str(warning.message)) for warning in caught] == [hint]


@each([Whitener(method="zca"), ScoreMatchingGaussian(), *SPARSE])
def test_channels_in_rows_get_a_hint(model, rng):
    with pytest.raises(ValueError, match="transpose"):
        model.fit(rng.laplace(size=(32, 30_000)))


def with_entry(X, value):
    X = X.astype(type(value))
    X[-1, -1] = value
    return X


@each(ALL)
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X: with_entry(X, np.nan), "NaN"),
        (lambda X: with_entry(X, -np.inf), "infinity"),
        (lambda X: with_entry(X, 1j), "Complex"),
        (lambda X: [[*row[1:], None] for row in X], "NaN"),
        (sparse.csr_array, "Sparse"),
        (lambda X: pd.DataFrame(X[:, 1:], columns=[*"abcd"]).assign(e="x"), "string"),
        (lambda X: X[:, 0], "2D array"),
        (lambda X: X.reshape(400, 5, 5), "dim 3"),
    ],
)
@pytest.mark.filterwarnings("ignore:X has feature names")
def test_bad_data_leaves_a_fitted_model_as_it_was(model, X, spoil, message):
    before = model.fit(X).transform(X)
    for name in ["fit", "partial_fit", "transform", "score", "score_samples"]:
        if hasattr(model, name):
            with pytest.raises((ValueError, TypeError), match=message):
                getattr(model, name)(spoil(X))
    assert not hasattr(model, "feature_names_in_")
    assert_array_equal(model.transform(X), before)


@each(ALL)
def test_the_wrong_width_is_refused(model, X):
    model.fit(X)
    with pytest.raises(ValueError, match="expecting 5 features"):
        model.transform(X[:, :3])
    with pytest.raises(ValueError, match="3 columns"):
        model.inverse_transform(X[:, :3])


@each(ALL)
def test_every_container_gives_the_same_result(model, X, tmp_path):
    expected = clone(model).fit_transform(X)
    np.save(tmp_path / "X.npy", X)
    names, original = ["a", "b", "c", "d", "é"], X.copy()
    for held in [
        X.tolist(),
        np.asfortranarray(X),
        np.repeat(X, 2, axis=1)[:, ::2],
        np.load(tmp_path / "X.npy", mmap_mode="r"),
        pd.DataFrame(X, columns=names),
        pl.DataFrame(X, schema=names),
    ]:
        assert_allclose(model.fit_transform(held), expected, atol=1e-3)
        assert_array_equal(np.asarray(held), original)
        if hasattr(held, "columns"):
            assert list(model.feature_names_in_) == names


@each([Whitener(9), ScoreMatchingICA(9, random_state=0)])
def test_more_components_than_the_rank(model, X):
    with pytest.warns(UserWarning, match=r"n_components=9 .* 5 components") as caught:
        assert model.fit(X).n_components_ == 5
    assert [warning.filename for warning in caught] == [__file__]


@each([Whitener(), *ICAS])
def test_an_absurd_size_names_the_limit(model, X):
    with pytest.raises(ValueError, match="<= 16384"):
        model.set_params(n_components=10**9).fit(X)


# These have no rank or sources to compare, so their `score` stands for the fit.
OTHERS = [*SPARSE, ScoreMatchingDensity()]
SPOILT = {
    "average reference": lambda X: X - X.mean(axis=1, keepdims=True),
    "the same in float32": lambda X: DCRemover().fit_transform(X.astype("f4") + 100),
    "constant and copy": lambda X: np.c_[X, np.full(len(X), 0.1), X[:, 0]],
    "vanishing rank": lambda X: make_low_rank_matrix(
        1000, 10, effective_rank=2, tail_strength=0, random_state=0
    ),
    "silence": lambda X: X * (np.arange(len(X)) % 10 == 0)[:, None],
    "bytes": lambda X: np.clip(np.round(X * 6 + 128), 0, 255).astype(np.uint8),
    "flags": lambda X: X > 3,
    "wide": lambda X: X[:75].reshape(15, 25),
}


@each(OTHERS)
@pytest.mark.parametrize("kind", SPOILT)
def test_graphs_and_formulas_take_deficient_data(model, X, kind):
    X = SPOILT[kind](X)
    if isinstance(model, ScoreMatchingDensity) and kind == "constant and copy":
        with pytest.raises(ValueError, match="Feature 5 of X is constant"):
            model.fit(X)
        return
    assert model.fit(X).converged_
    assert np.isfinite(model.score_samples(X)).all()
    # Independent Gaussians score 0, and each of these models contains them.
    assert model.score(X) > -0.01


@each(OTHERS)
@pytest.mark.parametrize(
    ("unit", "offset", "dtype"),
    [
        (1e-13, 0, "f4"),
        (1e13, 0, "f8"),
        (VOLTS_AND_TESLA, 0, "f8"),
        (1, 1e4, "f4"),
        (1, 1e9, "f8"),
    ],
)
def test_graphs_and_formulas_follow_units(model, X, unit, offset, dtype):
    moved = (X * unit + offset).astype(dtype)
    plain, other = clone(model).fit(X), model.fit(moved)
    slopes = other.grad_log_density(moved) * unit
    assert_allclose(slopes, plain.grad_log_density(X), atol=0.05, rtol=0.01)


@each(OTHERS)
def test_graphs_and_formulas_ignore_order_and_container(model, X, rng):
    expected = clone(model).fit(X).score_samples(X)
    for held in [rng.permutation(X), X.tolist(), np.asfortranarray(X), pl.DataFrame(X)]:
        model.fit(held)
        rows = pl.DataFrame(X) if isinstance(held, pl.DataFrame) else X
        assert_allclose(model.score_samples(rows), expected, rtol=1e-4, atol=1e-4)


def test_a_formula_refuses_what_the_others_do(X):
    model = ScoreMatchingDensity().fit(X)
    before = model.score_samples(X)
    for rows, message in [
        (np.tile(X[0], (50, 1)), "no variance"),
        (X[:1], "1 sample"),
        (np.tile(X[:32], 600), "transpose"),
        (with_entry(X, np.nan), "NaN"),
        (with_entry(X, 1j), "Complex"),
        (X.reshape(400, 5, 5), "dim 3"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(rows)
    assert_array_equal(model.score_samples(X), before)


@each([ScoreMatchingGaussian(0.05), ScoreMatchingDensity()])
def test_graphs_and_formulas_say_when_iterations_run_out(model, walk):
    if isinstance(model, ScoreMatchingDensity):
        start = {"mean": np.zeros(30), "log_std": np.zeros(30)}
        model.set_params(init_params=start)
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        assert not model.set_params(max_iter=2).fit(walk).converged_
