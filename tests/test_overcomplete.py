import numpy as np
import pytest
from numpy.testing import assert_allclose
from skimage import data
from sklearn.feature_extraction.image import extract_patches_2d
from sklearn.pipeline import make_pipeline

from skscore import DCRemover, OvercompleteICA, ScoreMatchingICA, Whitener
from skscore.metrics import log_partition, score_matching_loss


def test_patches_give_distinct_localised_filters(patches):
    model = make_pipeline(DCRemover(), Whitener(), OvercompleteICA(60, random_state=0))
    ica = model.fit(patches)[-1]
    assert ica.converged_
    assert ica.weights_.min() > 0
    assert_allclose(ica.scales_, 1)
    assert_allclose(np.linalg.norm(ica.components_, axis=1), 1)
    assert np.abs(np.triu(ica.components_ @ ica.components_.T, 1)).max() < 0.9
    # A third of the pixels hold most of a filter's energy.
    energy = np.sort((ica.components_ @ model[1].components_) ** 2, axis=1)
    assert np.median(energy[:, -8:].sum(axis=1) / energy.sum(axis=1)) > 0.85


def test_default_fit_scores_as_a_tight_one(patches):
    white = make_pipeline(DCRemover(), Whitener()).fit_transform(patches)
    train, test = white[:9000], white[9000:]
    model = OvercompleteICA(random_state=0, warm_start=True).fit(train)
    default = score_matching_loss(model, test)
    tight = score_matching_loss(model.set_params(tol=5e-5).fit(train), test)
    assert_allclose(default, tight, rtol=0.003)


def test_unwhitened_filters_have_unit_norm_in_the_given_coordinates(X):
    model = OvercompleteICA(whiten=False, random_state=0).fit(X)
    assert_allclose(model.scales_ * np.linalg.norm(model.components_, axis=1), 1)
    assert_allclose(score_matching_loss(model, X), model.loss_curve_[-1])


def draw_from(filters, weights, n_samples, rng):
    """Sample equation (11) by Langevin moves with a Metropolis test."""

    def energy_and_drift(x):
        y = x @ filters.T
        drift = x - step * (np.tanh(y) * weights) @ filters
        return np.log(np.cosh(y)) @ weights, drift

    step, draws = 0.35, []
    x = rng.normal(size=(4000, filters.shape[1]))
    energy, drift = energy_and_drift(x)
    for index in range(100 + 8 * n_samples // len(x)):
        noise = rng.normal(size=x.shape)
        new = drift + (2 * step) ** 0.5 * noise
        new_energy, new_drift = energy_and_drift(new)
        back = np.sum((x - new_drift) ** 2, axis=1) / (4 * step)
        odds = energy - new_energy - back + np.sum(noise**2, axis=1) / 2
        moved = np.log(rng.random(len(x))) < odds
        x[moved], energy[moved], drift[moved] = (
            new[moved],
            new_energy[moved],
            new_drift[moved],
        )
        if index >= 100 and index % 8 == 4:
            draws.append(x.copy())
    return np.vstack(draws)


@pytest.mark.parametrize(("n_filters", "rank"), [(3, 2), (12, 8)])
def test_a_known_model_is_recovered(n_filters, rank, rng):
    if rank == 2:
        filters = np.array([[np.cos(angle), np.sin(angle)] for angle in (0, 1, 2.1)])
    else:
        filters = np.linalg.qr(rng.normal(size=(n_filters, rank))).Q
        filters /= np.linalg.norm(filters, axis=1, keepdims=True)
    weights = rng.uniform(0.5, 1, n_filters)
    X = draw_from(filters, weights, 320_000, rng)

    def errors(rows):
        model = OvercompleteICA(n_filters, whiten=False, random_state=0).fit(rows)
        overlaps = np.abs(filters @ (model.scales_[:, None] * model.components_).T)
        angles = np.arccos(np.minimum(overlaps.max(axis=1), 1))
        return angles.mean(), np.abs(
            model.weights_[overlaps.argmax(axis=1)] - weights
        ).mean()

    few = np.mean([errors(part) for part in np.split(X[:32_000], 4)], axis=0)
    many = np.array(errors(X))
    assert np.all(many < 0.05)
    assert np.all(many < few / 2.5)


@pytest.mark.parametrize("density", ["student_t", "adaptive"])
def test_learnt_widths_model_patches_better_than_complete_ica(density, patches, rng):
    dithered = patches + rng.uniform(-0.5, 0.5, patches.shape)
    white = make_pipeline(DCRemover(), Whitener()).fit_transform(dithered)
    train, test = white[:9000], white[9000:]
    model = OvercompleteICA(density=density, random_state=0).fit(train)
    assert model.score(test) > ScoreMatchingICA(density="logistic").fit(train).score(
        test
    )
    # The balance that keeps the model's overall scale where likelihood would.
    inward = -np.sum(train * model.grad_log_density(train), axis=1).mean()
    assert 0.95 * 24 < inward < 1.1 * 24 + 3  # the least weights allow no less
    assert 4 * model.weights_.min() > 24 / 48
    assert np.isfinite(log_partition(model, random_state=0).value)


@pytest.mark.parametrize("whitened", [False, True])
@pytest.mark.parametrize("density", ["logcosh", "student_t"])
def test_a_stream_comes_near_the_batch_fit(whitened, density, patches):
    X = DCRemover().fit_transform(patches)
    X = Whitener().fit_transform(X) if whitened else X
    train, test = X[:9000], X[9000:]
    stream = OvercompleteICA(density=density, random_state=0)
    for chunk in np.split(train, 9) * 15:
        stream.partial_fit(chunk)
    batch = OvercompleteICA(density=density, random_state=0).fit(train)
    assert stream.score(test) > 0.85 * batch.score(test)
    assert stream.n_samples_seen_ == 15 * 9000
    assert_allclose(stream.transform(train).var(axis=0), 1)


@pytest.mark.parametrize("n_components", [None, 12])
def test_a_stream_may_begin_with_single_and_identical_rows(n_components, X):
    model = OvercompleteICA(n_components, random_state=0)
    for chunk in [X[:1], X[:1], X[1:2], X[2:4], *np.split(X, 10)]:
        assert np.isfinite(model.partial_fit(chunk).transform(X)).all()
    assert model.n_components_ == (n_components or 10)
    assert model.score(X) > 0


def test_partial_fit_goes_on_from_fit(X):
    model = OvercompleteICA(random_state=0).fit(np.tile(X, (30, 1)))
    before = model.score(X)
    assert model.partial_fit(X).score(X) == pytest.approx(before, rel=0.02)


@pytest.mark.parametrize("density", ["student_t", "adaptive"])
@pytest.mark.parametrize("way", ["short chunks", "one feature", "unwhitened"])
def test_learnt_widths_give_a_sane_model(density, way, rng):
    X = 255 * rng.laplace(size=(4000, 1 if way == "one feature" else 5))
    model = OvercompleteICA(density=density, whiten=way != "unwhitened", random_state=0)
    if way == "short chunks":
        for chunk in np.split(X, 100) * 5:
            model.partial_fit(chunk)
    else:
        model.fit(X)
    assert model.score(X) > 0.15 * X.shape[1]
    spreads = [np.median(np.abs(rows)) for rows in (model.sample(2000, 0), X)]
    assert_allclose(*spreads, rtol=0.25)


@pytest.mark.parametrize("n_rows", [4096, 5119])
def test_one_filter(n_rows, rng):
    model = OvercompleteICA(1, random_state=0).fit(rng.laplace(size=(n_rows, 3)))
    assert model.converged_


@pytest.mark.parametrize(("density", "low"), [("student_t", -0.3), ("adaptive", -0.6)])
def test_learnt_widths_do_not_chase_noise(density, low, rng):
    image = data.gravel() + rng.normal(0, 25, (512, 512))
    cuts = extract_patches_2d(image, (5, 5), max_patches=12_000, random_state=0)
    train, test = np.split(Whitener().fit_transform(cuts.reshape(-1, 25)), [8000])
    model = OvercompleteICA(density=density, random_state=0).fit(train)
    assert model.n_iter_ < 50
    assert model.score(test) > low
    assert model.set_params(tol=1e-3).fit(train).score(test) > low


def test_repeats_on_an_enlarged_picture_are_explained():
    image = np.kron(data.camera()[100:228, 150:278], np.ones((4, 4)))
    cuts = extract_patches_2d(image, (5, 5), max_patches=8000, random_state=0)
    with pytest.warns(UserWarning, match="flat or enlarged pictures"):
        OvercompleteICA(100, random_state=0).fit(cuts.reshape(-1, 25))
