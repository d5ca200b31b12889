"""Grid searches, callbacks and progress."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from skimage import data
from sklearn.callback import FitCallback, ProgressBar, ScoringMonitor
from sklearn.feature_extraction.image import extract_patches_2d
from sklearn.metrics import check_scoring
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline

from skscore import (
    DCRemover,
    OvercompleteICA,
    ScoreMatchingGaussian,
    ScoreMatchingICA,
    Whitener,
)
from tests.cases import ALL, ICAS, each


class Recorder(FitCallback):
    """Log the hooks, and ask to stop after some iterations."""

    def __init__(self, stop_after=None):
        self.stop_after, self.events, self.scores = stop_after, [], []

    def setup(self, estimator, context):
        self.events.append("setup")

    def on_fit_task_begin(self, estimator, context):
        self.events.append(f"begin {context.task_name}")

    def on_fit_task_end(self, estimator, context, *, X, fitted_estimator):
        self.events.append(f"end {context.task_name}")
        if context.task_name == "iteration":
            self.scores.append(fitted_estimator.score(X))
        return len(self.scores) == self.stop_after

    def teardown(self, estimator, context):
        self.events.append("teardown")


@pytest.mark.parametrize("step", ["whitener", "scorematchingica"])
@pytest.mark.parametrize("seed", [0, 1])
def test_grid_search_finds_the_number_of_sources(step, seed):
    rng = np.random.default_rng(seed)
    X = rng.laplace(size=(3000, 4)) @ rng.normal(size=(4, 10))
    X += 0.3 * rng.normal(size=X.shape)
    steps = [Whitener()] if step == "whitener" else []
    model = make_pipeline(*steps, ScoreMatchingICA(random_state=0))
    search = GridSearchCV(model, {f"{step}__n_components": range(2, 11)}, cv=3).fit(X)
    assert search.best_estimator_[-1].n_components_ in (4, 5)


@pytest.mark.parametrize(
    ("names", "ranks"),
    [(["grass", "gravel"], [1, 2, 3]), (["camera", "moon"], [2, 1, 3])],
    ids=["textures", "flat areas"],
)
def test_one_grid_ranks_the_three_models(names, ranks):
    """Flat areas favour complete ICA, which alone of these learns its widths."""
    cuts = [
        extract_patches_2d(image, (5, 5), max_patches=25_000, random_state=0)
        for image in (getattr(data, name)() for name in names)
    ]
    patches = np.stack(cuts, axis=1).reshape(-1, 25)
    models = [
        OvercompleteICA(100, random_state=0),
        ScoreMatchingICA(density="logistic", random_state=0),
        ScoreMatchingGaussian(),
    ]
    steps = Pipeline([("dc", DCRemover()), ("white", Whitener()), ("model", models[0])])
    grid = {"model": [*models, ScoreMatchingICA(random_state=0)]}
    results = GridSearchCV(steps, grid, cv=2, refit=False).fit(patches).cv_results_
    # Learnt densities beat all three.
    assert list(results["rank_test_score"] - 1) == [*ranks, 0]


@each(ALL)
def test_callbacks_see_the_whole_fit(model, X):
    recorder = Recorder()
    model.set_callbacks(recorder).fit(X)
    assert recorder.events[:2] == ["setup", "begin fit"]
    assert recorder.events[-2:] == ["end fit", "teardown"]
    assert len(recorder.scores) == getattr(model, "n_iter_", 0) * (
        getattr(model, "alpha", 1) > 0
    )


@each(ICAS)
def test_a_callback_can_stop_the_fit(model, X):
    recorder = Recorder(stop_after=2)
    model.set_callbacks(recorder).fit(X)
    assert (model.n_iter_, model.converged_) == (2, False)
    assert recorder.scores[-1] == pytest.approx(model.score(X))


routed = pytest.mark.skipif(
    sklearn.__version__.startswith("1.9."), reason="callbacks are routed from 1.10 on"
)


@routed
def test_callbacks_get_the_weights(X, rng):
    scorer = check_scoring(ScoreMatchingGaussian())
    weight, monitor = rng.exponential(size=len(X)), ScoringMonitor(scoring_train=scorer)
    model = ScoreMatchingGaussian(0.1).set_callbacks(monitor).fit(X, X[:, 0], weight)
    first = monitor.get_logs().train_scores[0]
    assert_allclose(first["score"], model.score(X, sample_weight=weight))


@routed
def test_weights_are_routed_without_a_request(X, rng):
    weight, model = rng.exponential(size=len(X)), ScoreMatchingGaussian()
    with sklearn.config_context(enable_metadata_routing=True):
        make_pipeline(DCRemover(), model).fit(X, sample_weight=weight)
    centred = X - X.mean(axis=1, keepdims=True)
    assert_allclose(model.location_, np.average(centred, 0, weight), atol=1e-12)


@routed
def test_validation_rows_are_routed_to_a_monitor(X):
    model = ScoreMatchingICA(random_state=0)
    with sklearn.config_context(enable_metadata_routing=True):
        monitor = ScoringMonitor(scoring_val=lambda fitted, X, y=None: fitted.score(X))
        model.set_callbacks(monitor).fit(X[:1000], X_val=X[1000:], y_val=X[1000:, 0])
    assert_allclose(monitor.get_logs().val_scores[0]["score"], model.score(X[1000:]))
    with pytest.raises(TypeError, match="X_val"):
        model.fit(X, X_val=X)


def test_progress_bar_runs_through_a_pipeline(X, capsys):
    model = make_pipeline(DCRemover(), Whitener(), OvercompleteICA(random_state=0))
    model.set_callbacks(ProgressBar()).fit(X)
    assert capsys.readouterr().out.count("100%") == 4


@each(ICAS)
def test_verbose_prints_a_line_an_iteration(model, X, capsys):
    model.fit(X)
    assert capsys.readouterr().out == ""
    model.set_params(verbose=1).fit(X)
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == model.n_iter_ == len(model.loss_curve_)
