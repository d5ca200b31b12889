"""The sparse Gaussian with its penalty cross-validated."""

import dask.array as da
import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.covariance import GraphicalLassoCV
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import QuantileTransformer, StandardScaler

from benchmarks.graphs import SHAPES, draw_graph, edges_of, f1
from skscore import ScoreMatchingGaussian, ScoreMatchingGaussianCV
from skscore._core.data import blocks
from skscore.metrics import log_likelihood


def kept_variance(model, X):
    """Return the model's variance of the features' mean, as a share of the data's."""
    return model.covariance_.mean() / X.mean(axis=1).var()


@pytest.mark.parametrize("n_jobs", [None, 2])
@pytest.mark.parametrize(
    ("refit", "scoring", "atol"), [(False, None, 0.01), (True, log_likelihood, 0.03)]
)
def test_cross_validation_is_a_grid_search(walk, n_jobs, refit, scoring, atol):
    model = ScoreMatchingGaussianCV(8, refit=refit, cv=3, n_jobs=n_jobs).fit(walk)
    alphas = model.cv_results_["alphas"]
    search = GridSearchCV(
        ScoreMatchingGaussian(refit=refit), {"alpha": alphas}, scoring=scoring, cv=3
    ).fit(walk)
    for key in ["mean_test_score", "split2_test_score"]:
        assert_allclose(model.cv_results_[key], search.cv_results_[key], atol=atol)
    assert model.alpha_ == search.best_params_["alpha"]
    assert_allclose(model.precision_, search.best_estimator_.precision_)
    edges = [
        np.count_nonzero(ScoreMatchingGaussian(a).fit(walk).precision_) - 30
        for a in alphas[0] * np.array([1, 0.999])
    ]
    assert edges == [0, 2]


@pytest.mark.parametrize("shape", SHAPES)
def test_enough_rows_give_the_true_edges(shape, rng):
    X, edges = draw_graph(shape, 1500, 64, rng)
    assert f1(ScoreMatchingGaussianCV().fit(X).precision_, edges) > 0.93


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_few_rows_give_a_better_graph_than_the_graphical_lasso(rng):
    X, edges = draw_graph("chain", 2060, 40, rng)
    ours, theirs = ScoreMatchingGaussianCV().fit(X[:60]), GraphicalLassoCV().fit(X[:60])
    assert f1(ours.precision_, edges) > f1(theirs.precision_, edges) + 0.15
    assert ours.score_samples(X[60:]).mean() > theirs.score(X[60:]) - 0.03 * 40


@pytest.mark.parametrize(
    "shape", [(200, 5), (30, 80), (100, 30), (500, 20), (200, 200)]
)
def test_independent_features_give_hardly_an_edge(shape, rng):
    for X in rng.normal(size=(10, *shape)):
        assert edges_of(ScoreMatchingGaussianCV().fit(X).precision_).sum() <= 5


@pytest.mark.parametrize("n_samples", [30, 60, 70, 600])
def test_a_common_factor_is_kept(n_samples, rng):
    X = rng.normal(size=(n_samples, 60)) + 2 * rng.normal(size=(n_samples, 1))
    assert_allclose(kept_variance(ScoreMatchingGaussianCV().fit(X), X), 1, atol=0.1)
    assert edges_of(ScoreMatchingGaussianCV(refit=False).fit(X).precision_).sum() > 60


def test_the_path_goes_on_through_the_dip_where_s_is_first_raised():
    rng = np.random.default_rng(213)
    X = rng.normal(size=(60, 60)) + 2 * rng.normal(size=(60, 1))
    scores = ScoreMatchingGaussianCV().fit(X).cv_results_["mean_test_score"]
    dip = np.diff(scores).argmin() + 1
    assert scores[dip] + 5 < scores[dip - 1] < scores[dip:].max() - 5


def test_wild_values_do_not_empty_the_graph(rng):
    X = rng.normal(size=(600, 30)) + 0.7 * rng.normal(size=(600, 1))
    X[rng.choice(600, 15), np.arange(15)] = -40
    assert kept_variance(ScoreMatchingGaussianCV().fit(X), X) > 0.8


def test_rare_flags_that_agree_in_one_fold_do_not_empty_the_graph(rng):
    X, edges = draw_graph("chain", 500, 20, rng)
    flags = np.arange(500)[:, None] < [1, 2]
    assert (
        f1(ScoreMatchingGaussianCV().fit(np.c_[X, flags]).precision_[:20, :20], edges)
        > 0.9
    )


def test_pixels_that_are_seldom_lit_do_not_empty_the_graph():
    assert (
        edges_of(ScoreMatchingGaussianCV().fit(load_digits().data).precision_).sum()
        > 300
    )


@pytest.mark.parametrize(("slope", "n_samples"), [(2, 100), (3, 300), (10, 2000)])
def test_the_leaves_of_a_tight_hub_are_not_linked(slope, n_samples, rng):
    X = rng.normal(size=(n_samples, 25))
    X[:, 1:] += slope * X[:, :1]
    precision = ScoreMatchingGaussianCV().fit(X).precision_
    assert f1(precision, np.triu_indices(25, 1)[0] == 0) > 0.9
    assert precision[0, 0] == pytest.approx(1 + 24 * slope**2, rel=0.35)


def test_the_path_ends_past_its_peak_unless_the_penalties_are_given(rng):
    X = draw_graph("chain", 200, 60, rng)[0]
    short = ScoreMatchingGaussianCV().fit(X)
    alphas = short.cv_results_["alphas"]
    whole = ScoreMatchingGaussianCV([*alphas, 0.05, 0.02]).fit(X)
    assert len(whole.cv_results_["alphas"]) - 2 == len(alphas) < 20
    assert whole.alpha_ == short.alpha_


def test_the_default_folds_ignore_the_order_of_rows(walk, rng):
    walk[:130] += walk.std(axis=0)
    weight = rng.integers(3, size=400)
    order = rng.permutation(400)
    stored = ScoreMatchingGaussianCV(6).fit(walk, sample_weight=weight)
    shuffled = ScoreMatchingGaussianCV(6).fit(walk[order], sample_weight=weight[order])
    counted = ScoreMatchingGaussianCV(6).fit(walk[weight > 0], None, weight[weight > 0])
    for other in (shuffled, counted):
        for key, values in stored.cv_results_.items():
            assert_allclose(other.cv_results_[key], values, rtol=1e-5)


@pytest.mark.parametrize("cv", [None, GroupKFold(3)])
def test_groups_reach_the_splitter_through_a_pipeline(walk, cv):
    groups = np.arange(400) % 3
    splits = list(GroupKFold(3).split(walk, groups=groups))
    pipeline = make_pipeline(StandardScaler(), ScoreMatchingGaussianCV(4, cv=cv))
    with sklearn.config_context(enable_metadata_routing=True):
        found = pipeline.fit(walk, groups=groups)[-1].cv_results_
    expected = pipeline.set_params(scorematchinggaussiancv__cv=splits).fit(walk)[-1]
    assert "split3_test_score" not in found
    # The default folds raise their penalties, which moves the scores a little.
    assert_allclose(
        found["split1_test_score"][1:],
        expected.cv_results_["split1_test_score"][1:],
        atol=0.02,
    )


def test_the_folds_of_a_dask_array_stay_where_they_are(walk, monkeypatch):
    fetched, take = [], blocks.take_rows

    def counting(X, indices):
        fetched.append(len(indices))
        return take(X, indices)

    expected = ScoreMatchingGaussianCV(4).fit(walk)
    # Dask's workers call this for the rows of each chunk that are sent back.
    monkeypatch.setattr(blocks, "take_rows", counting)
    model = ScoreMatchingGaussianCV(4).fit(da.from_array(walk, chunks=(150, 30)))
    assert_allclose(model.precision_, expected.precision_)
    assert 0 < sum(fetched) <= 9 * 11


def test_counts_go_through_normal_scores(rng):
    latent, edges = draw_graph("chain", 1500, 30, rng)
    counts = rng.poisson(np.exp(3 + 1.2 * latent))
    normal = QuantileTransformer(output_distribution="normal")
    model = make_pipeline(normal, ScoreMatchingGaussianCV()).fit(counts)[-1]
    raw = ScoreMatchingGaussianCV().fit(counts)
    assert f1(raw.precision_, edges) < f1(model.precision_, edges) > 0.9


@pytest.mark.parametrize("clip", [0.15, np.inf])
def test_stocks_keep_their_market(real_data, clip):
    prices = real_data("stocks_sp500")["prices"][:, 200:280].astype(float)
    X = np.diff(np.log(prices), axis=0).clip(-clip, clip)
    assert_allclose(kept_variance(ScoreMatchingGaussianCV().fit(X), X), 1, atol=0.1)


@pytest.mark.parametrize("noise", [0, 0.03, 0.2])
def test_near_copies_leave_the_rest_of_the_graph(walk, noise, rng):
    copies = walk[:, :3] + noise * walk[:, :3].std(axis=0) * rng.normal(size=(400, 3))
    precision = ScoreMatchingGaussianCV().fit(np.c_[walk, copies]).precision_
    rest = np.triu(precision[3:30, 3:30], 1) != 0
    assert np.diag(rest, 1).all()
    assert rest.sum() < 40


@pytest.mark.parametrize("noise", [0, 0.01, 0.03, 0.1])
def test_near_copies_draw_no_chance_edges(walk, noise, rng):
    copies = walk[:, :3] + noise * walk[:, :3].std(axis=0) * rng.normal(size=(400, 3))
    model = ScoreMatchingGaussianCV().fit(np.c_[walk, copies])
    places = np.r_[: walk.shape[1], :3]
    apart = np.abs(places - places[:, None]) > 1
    assert np.count_nonzero((model.precision_ * apart)[places < 3]) <= 6
    # The values still come from the rows as they are.
    assert_allclose(
        model.covariance_[0, -3], np.cov(walk[:, 0], copies[:, 0])[0, 1], 0.01
    )


def test_rows_that_are_equally_far_out_fall_alike_in_any_order(walk, rng):
    X = 1.0 * (walk[:100] > np.median(walk[:100], axis=0))
    fits = [ScoreMatchingGaussianCV(5).fit(rows) for rows in (X, rng.permutation(X))]
    assert_allclose(*(fit.cv_results_["split0_test_score"] for fit in fits), rtol=1e-5)


def test_repeated_rows_are_as_weights(walk, rng):
    counts = rng.integers(4, size=400)
    weighted = ScoreMatchingGaussianCV(6).fit(walk, sample_weight=counts)
    repeated = ScoreMatchingGaussianCV(6).fit(walk.repeat(counts, axis=0))
    assert_allclose(repeated.precision_, weighted.precision_, rtol=1e-5)


def test_a_missing_group_is_named(walk):
    groups = np.array(["a", "b"] * 199 + ["a", np.nan], dtype=object)
    with pytest.raises(ValueError, match="contains NaN"):
        ScoreMatchingGaussianCV().fit(walk, groups=groups)


def test_one_group_is_refused(walk):
    with pytest.raises(ValueError, match="two values"):
        ScoreMatchingGaussianCV().fit(walk, groups=np.zeros((400, 1)))
