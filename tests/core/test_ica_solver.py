"""The later stages of complete ICA, and the losses that they minimise."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import cauchy
from skimage import data
from sklearn.datasets import load_wine
from sklearn.decomposition import FastICA
from sklearn.feature_extraction.image import extract_patches_2d

from benchmarks.sources import draw_sources
from skscore import ScoreMatchingGaussian, ScoreMatchingICA, Whitener
from skscore._core.data.arrays import unit_rows
from skscore._core.data.rows import Rows
from skscore._core.experts.product import Experts
from skscore._core.ica.losses import Goal, Loss
from skscore._core.ica.shapes import FULL, Shapes
from skscore._core.ica.solver import CompleteSolver
from skscore.densities import Adaptive
from skscore.metrics import amari_distance
from tests.cases import COMPLETE, each


def loss_of(rows, directions, matching):
    few = replace(rows, weights=None)
    shapes = Shapes(rows, few, directions, FULL, to_unmix=True)
    goal = Goal(matching, None, None)
    return Loss(rows, rows, goal, shapes.experts(1), shapes.sharpness)


@pytest.mark.parametrize("matching", [False, True])
def test_gradients_match_finite_differences(matching, rng):
    """The sources correlate, so the likelihood includes the cost of that."""
    z = draw_sources("exponential", 2000, 3, rng)
    rows = Rows(z, "float64", weights=rng.uniform(size=2000))
    loss = loss_of(rows, unit_rows(np.eye(3) + 0.1), matching)
    step = 1e-6 * rng.normal(size=(3, 3)) * (1 - np.eye(3))
    up, down = (loss.evaluate(loss.move(loss.start, h)).loss for h in (step, -step))
    found = loss.evaluate(loss.start)
    assert_allclose(np.vdot(found.gradient, step), (up - down) / 2, rtol=1e-5)
    loss.matching = False
    assert_allclose(found.by_likelihood, loss.evaluate(loss.start).gradient)


@pytest.mark.parametrize("matching", [False, True])
def test_weights_count_as_repeats(matching, rng):
    z, counts = rng.laplace(size=(500, 3)), rng.integers(3, size=500)
    loss = loss_of(Rows(np.repeat(z, counts, axis=0), "float64"), np.eye(3), matching)
    repeated = loss.evaluate(loss.start)
    loss.rows = Rows(z, "float64", weights=counts)
    assert_allclose(loss.evaluate(loss.start).loss, repeated.loss)
    assert_allclose(loss.evaluate(loss.start).gradient, repeated.gradient, atol=1e-12)


def test_the_default_ends_at_a_minimum_of_j_on_clean_data(X):
    fits = [
        ScoreMatchingICA(objective=objective, tol=1e-8, random_state=0).fit(X)
        for objective in ("score_matching", "likelihood")
    ]
    # J lies below a Gaussian's −½ a source, and minus the log-likelihood above 0.
    assert fits[0].loss_curve_[-1] < -2.5 < 0 < fits[1].loss_curve_[-1]
    assert 1e-4 < amari_distance(fits[0].components_, fits[1].mixing_) < 0.02


@each(COMPLETE)
def test_sensor_noise_biases_sharp_sources_little_more_than_fastica(model, rng):
    mixing = np.linalg.qr(rng.normal(size=(6, 6))).Q * [1, 1, 1, 1, 0.3, 0.3]
    mixing = mixing @ np.linalg.qr(rng.normal(size=(6, 6))).Q
    X = draw_sources("binary", 50_000, 6, rng) @ mixing.T
    X += 0.1 * rng.normal(size=X.shape)
    peer = amari_distance(FastICA(random_state=0).fit(X).components_, mixing)
    assert amari_distance(model.fit(X).components_, mixing) < 1.5 * peer


@each(COMPLETE)
def test_a_tighter_tol_is_no_worse_on_new_rows(model, patches):
    train, test = np.split(Whitener().fit_transform(patches), [9000])
    loose = model.fit(train).score_samples(test).mean()
    assert model.set_params(tol=1e-4).fit(train).converged_
    assert model.score_samples(test).mean() > loose - 0.05


@each(COMPLETE)
def test_a_tighter_tol_is_no_worse_on_the_end_of_an_eeg(model, real_data):
    X = real_data("eeg_eeglab")["X"]
    train, test = np.split(Whitener().fit(X[:20_336]).transform(X), [20_336])
    loose = model.fit(train).score(test)
    assert model.set_params(tol=1e-4).fit(train).score(test) > 0.9 * loose


def test_steps_on_batches_spare_passes_over_dependent_sources():
    cut = extract_patches_2d(data.gravel(), (6, 6), max_patches=40_000, random_state=0)
    assert ScoreMatchingICA(random_state=0).fit(cut.reshape(-1, 36)).n_iter_ < 21


def test_steps_on_batches_are_undone_unless_they_gain(rng):
    """At the answer, their noise can only do harm."""
    z = draw_sources("binary", 10_000, 8, rng)
    start = Experts(np.eye(8), np.ones(8), np.ones(8), Adaptive())
    solver = CompleteSolver(Rows(z, "float64"), start, np.eye(8), warm=True)
    assert_allclose(solver.anneal(start).directions, np.eye(8), atol=1e-12)


def test_the_density_takes_in_silence_and_narrow_peaks(rng):
    x = rng.standard_cauchy((20_000, 1))
    scores = ScoreMatchingICA(random_state=0).fit(x).score_samples(x)
    assert np.median(np.abs(scores - cauchy.logpdf(x[:, 0]))) < 0.3
    X = rng.uniform(-1, 1, (5000, 3))
    X[:3000] *= 0.01
    scores = ScoreMatchingICA(random_state=0).fit(X).score_samples(X)
    assert scores[:3000].min() > np.median(scores[3000:]) + 2


@pytest.mark.parametrize("density", ["logistic", "logcosh"])
def test_a_fixed_density_converges_far_from_its_start(density):
    model = ScoreMatchingICA(density=density, random_state=0)
    assert model.fit(load_wine().data).n_iter_ < 100


def test_separate_values_get_no_worse_a_density_than_the_gaussian(rng):
    X = np.eye(6)[rng.integers(6, size=1000)]
    own = ScoreMatchingICA(random_state=0).fit(X).score_samples(X).mean()
    assert own > ScoreMatchingGaussian().fit(X).score_samples(X).mean() - 1
