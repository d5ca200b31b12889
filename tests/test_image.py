"""ImageDenoiser, against clean pictures that it never sees."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageDraw
from skimage import data
from skimage.restoration import denoise_nl_means
from sklearn.base import clone
from sklearn.callback import ProgressBar
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_limits

from skscore import ImageDenoiser, OvercompleteICA
from skscore._core.image import denoiser, stages

GREY = data.camera()[80:208, 180:330].astype(float)
COLOUR = data.astronaut()[60:156, 160:270].astype(float)


def make(picture, **settings):
    axis = -1 if np.ndim(picture) == 3 else None
    return ImageDenoiser(**{"channel_axis": axis, "random_state": 0} | settings)


def denoise(picture, **settings):
    return make(picture, **settings).fit_transform(picture)


def error(estimate, clean):
    return np.sqrt(np.mean((estimate - clean) ** 2))


@pytest.fixture(scope="module")
def noisy():
    return np.random.default_rng(1).normal(GREY, 25)


@pytest.fixture(scope="module")
def fitted(noisy):
    return make(noisy).fit(noisy)


@pytest.mark.parametrize("level", [10, 25, 50])
@pytest.mark.parametrize("clean", [GREY, COLOUR], ids=["grey", "colour"])
def test_it_finds_the_level_and_beats_non_local_means(clean, level, rng):
    noisy, model = rng.normal(clean, level), make(clean)
    ours = error(model.fit_transform(noisy), clean)
    assert model.noise_std_ == pytest.approx(level, rel=0.1)
    assert isinstance(model.ica_, OvercompleteICA)
    for h in (0.4, 0.6, 0.8):
        peer = denoise_nl_means(
            noisy, 5, 6, h * level, sigma=level, channel_axis=model.channel_axis
        )
        assert ours < 0.95 * error(peer, clean)


@pytest.mark.parametrize("shape", [(1, 8, 8), (2, 9, 31), (1, 150, 141), (3, 70, 13)])
@pytest.mark.parametrize("size", [3, 8])
def test_stages_that_keep_everything_return_their_input(shape, size, rng):
    planes, width = rng.normal(size=shape), shape[0] * size**2
    frame = np.linalg.qr(rng.normal(size=(2 * width, width))).Q
    assert_allclose(stages.threshold(planes, frame, np.zeros(2 * width), size), planes)
    strong = 1e9 * rng.normal(size=shape)
    assert_allclose(stages.collaborate(planes, strong, size), planes, atol=1e-4)


def test_a_clean_picture_is_nearly_unchanged():
    assert error(denoise(GREY), GREY) < 1.5
    drawing = 255.0 * data.horse()[:200, :200]
    for exact in (
        drawing,
        np.full((20, 30), 0.1),
        np.add.outer(*[np.arange(50.0)] * 2),
    ):
        assert_array_equal(denoise(exact), exact)
    assert_array_equal(denoise(GREY, noise_std=0), GREY)


@pytest.mark.parametrize(("unit", "offset"), [(1e-20, 0), (1e12, 0), (1, 1e9), (-1, 0)])
def test_units_do_not_matter(noisy, fitted, unit, offset):
    model = clone(fitted)
    result = (model.fit_transform(unit * noisy + offset) - offset) / unit
    assert model.noise_std_ / abs(unit) == pytest.approx(fitted.noise_std_)
    expected = error(fitted.transform(noisy), GREY)
    assert error(result, GREY) == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int32", "float16", "float32"])
def test_types_give_the_same_floats(noisy, fitted, dtype):
    whole = noisy.round().clip(0, 255)
    given = whole.astype(dtype)
    given.flags.writeable = False
    result = fitted.transform(given)
    assert result.dtype == ("float32" if dtype == "float32" else "float64")
    assert_allclose(result, fitted.transform(whole), atol=1e-4)
    assert make(given).fit(given).noise_std_ == make(whole).fit(whole).noise_std_


def test_channels_may_lie_on_any_axis(rng):
    noisy = rng.normal(COLOUR[:40, :50], 20)
    first = denoise(noisy.transpose(2, 0, 1), channel_axis=0)
    assert_allclose(first.transpose(1, 2, 0), denoise(noisy))


@pytest.mark.parametrize("level", [None, 25])
def test_copied_and_constant_channels_change_nothing(noisy, fitted, level):
    rgba = np.dstack([noisy, noisy, noisy, np.full_like(noisy, 255)])
    model = make(rgba, noise_std=level)
    result = model.fit_transform(rgba)
    assert model.noise_std_ == pytest.approx(level or fitted.noise_std_)
    assert_allclose(result[..., 3], 255, atol=0.05)
    assert error(result[..., 1], GREY) < 1.03 * error(fitted.transform(noisy), GREY)


def test_channels_help_each_other_whatever_their_levels(rng):
    clean = GREY[:64, :80, None] * np.linspace(1, 2, 6)
    noisy = rng.normal(clean, [10, 20, 40, 80, 40, 20])
    alone = error(denoise(noisy[..., 3]), clean[..., 3])
    assert error(denoise(noisy)[..., 3], clean[..., 3]) < 0.5 * alone


@pytest.mark.parametrize("mark", [0, 255, -9999, np.finfo("float32").min])
def test_a_wide_border_without_noise_does_no_harm(noisy, fitted, mark):
    framed = np.pad(noisy, 61, constant_values=mark)
    model = make(framed)
    result = model.fit_transform(framed)
    assert model.noise_std_ == pytest.approx(25, rel=0.1)
    assert_allclose(result[:20], mark, atol=0.5)
    inside = error(result[61:-61, 61:-61], GREY)
    assert inside < 1.2 * error(fitted.transform(noisy), GREY)


@pytest.mark.parametrize(("n_channels", "share"), [(1, 0.03), (3, 0.02), (12, 0.005)])
def test_hot_pixels_do_not_pass_for_noise(n_channels, share, rng):
    clean = np.repeat(2000 + GREY[:64, :96, None] / 10, n_channels, axis=2)
    hot = rng.random(clean.shape) < share
    noisy = np.where(hot, 65535, rng.normal(clean, 3).round()).astype("uint16")
    model = make(noisy, patch_size=4 if n_channels > 3 else 8)
    result = model.fit_transform(noisy)
    assert model.noise_std_ == pytest.approx(3, rel=0.15)
    assert error(result[~hot], clean[~hot]) < 3


@pytest.mark.parametrize(("mark", "share"), [(-9999, 0.03), (9.96921e36, 0.002)])
def test_scattered_marks_stay_and_do_little_harm(noisy, fitted, mark, share, rng):
    lost = rng.random(noisy.shape) < share
    marked = np.where(lost, mark, noisy)
    result = make(marked).fit_transform(marked)
    assert_allclose(result[lost], mark, rtol=0.01)
    whole = error(fitted.transform(noisy), GREY)
    assert error(result[~lost], GREY[~lost]) < 1.15 * whole


def test_bright_lines_are_no_hot_pixels(rng):
    clean = 500.0 * (np.indices((96, 96)) % 12 == 0).any(axis=0)
    result = denoise(rng.normal(clean, 1))
    assert error(result[clean > 0], clean[clean > 0]) < 0.8


def test_smooth_print_and_masks_are_left_alone(rng):
    page = Image.new("L", (110, 96), 255)
    for top in range(0, 96, 12):
        ImageDraw.Draw(page).text((2, top), "The quick brown fox jumps", fill=0)
    assert_array_equal(denoise(page), page)
    rgba = np.dstack([rng.normal(COLOUR, 20), page])
    result = denoise(rgba)
    assert_array_equal(result[..., 3], page)
    assert error(result[..., :3], COLOUR) < 9


@pytest.mark.parametrize("kind", ["crushed black", "dead rows", "grid"])
def test_flat_lines_do_not_make_a_drawing(noisy, kind, rng):
    picture = noisy.copy()
    if kind == "crushed black":
        picture = rng.normal(np.pad(GREY[:48, :48] + 50, 40, constant_values=-25), 25)
        picture = picture.clip(0).round()
    else:
        picture[::8] = 0
        picture[:, :: 12 if kind == "grid" else 1000] = 0
    assert ImageDenoiser().fit(picture).noise_std_ == pytest.approx(25, rel=0.15)


def test_a_few_stars_survive(rng):
    clean = np.zeros((128, 128))
    clean[10::25, 12::25] = 200
    result = denoise(rng.normal(clean, 5))
    assert_allclose(result[clean > 0], 200, rtol=0.15)
    assert result[clean == 0].std() < 2


@pytest.mark.parametrize("shape", [(8, 8), (8, 200), (11, 9), (33, 35)])
def test_small_pictures_come_out_no_worse(shape, rng):
    clean = data.camera()[100:, 150:][: shape[0], : shape[1]]
    assert error(denoise(rng.normal(clean, 25)), clean) < 25


def test_one_frame_serves_a_series(fitted, rng):
    cleans = [data.coins()[:90, :70], data.moon()[:60, :200]]
    frames = [rng.normal(clean, 25) for clean in cleans]
    for result, frame, clean in zip(
        fitted.transform(frames), frames, cleans, strict=True
    ):
        assert_array_equal(result, fitted.transform(frame.tolist()))
        assert error(result, clean) < 0.45 * 25
    assert ImageDenoiser().fit(frames).noise_std_ == pytest.approx(25, rel=0.1)


def test_tiles_leave_no_seams_and_bound_memory(fitted, rng, monkeypatch):
    clean = data.moon()[:256, :384]
    noisy = rng.normal(clean, 25)
    whole = fitted.transform(noisy)
    monkeypatch.setattr(denoiser, "_TILE_SIZE", 128**2)
    tiled = fitted.transform(noisy)
    assert 0 < error(tiled, whole) < 0.2 * error(whole, clean)
    steps = [np.diff(each - clean, axis=1).std(axis=0) for each in (tiled, whole)]
    assert_allclose(steps[0][[127, 255]], steps[1][[127, 255]], rtol=0.1)

    def spare_bytes(picture):
        tracemalloc.start()
        size = fitted.transform(picture).nbytes
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak - size

    with threadpool_limits(1):
        strip = noisy[:128]
        assert spare_bytes(np.tile(strip, 8)) < 1.05 * spare_bytes(strip)


def test_score_tracks_the_true_error(noisy):
    models = [make(noisy, noise_std=level).fit(noisy) for level in (10, 18, 25, 50)]
    scores = np.array([model.score(noisy) for model in models])
    truths = np.array([1 - (error(m.transform(noisy), GREY) / 25) ** 2 for m in models])
    assert_array_equal(scores.argsort(), truths.argsort())
    assert_allclose(scores, truths, atol=0.07)


def test_a_grid_search_needs_no_clean_picture(noisy):
    search = GridSearchCV(make(noisy), {"noise_std": [8, 25, 80]}, cv=2)
    assert search.fit([noisy[:64], noisy[64:]]).best_params_ == {"noise_std": 25}


def test_photon_noise_through_anscombes_transform(rng):
    light = 4 + GREY / 8
    counts = rng.poisson(light)
    model = make(counts)
    photons = (model.fit_transform(2 * np.sqrt(counts + 3 / 8)) / 2) ** 2 - 1 / 8
    assert model.noise_std_ == pytest.approx(1, rel=0.1)
    assert photons.mean() == pytest.approx(counts.mean(), abs=0.08)
    assert error(photons, light) < 0.4 * error(counts, light)
    assert error(photons, light) < error(denoise(counts), light)


def test_it_repeats_pickles_and_shows_progress(noisy, fitted, capsys):
    saved = pickle.dumps(fitted)
    assert b"skscore._" not in saved
    again = clone(fitted).set_callbacks(ProgressBar()).fit(noisy)
    assert "OvercompleteICA" in capsys.readouterr().out
    for model in (pickle.loads(saved), again):
        assert_array_equal(model.transform(noisy), fitted.transform(noisy))


@pytest.mark.parametrize("count", [1, 20, 150])
def test_the_number_of_filters_can_be_set(noisy, count):
    model = make(noisy, n_components=count)
    assert error(model.fit_transform(noisy), GREY) < 0.45 * 25
    assert model.ica_.n_components_ == count


@pytest.mark.parametrize(
    ("picture", "message"),
    [
        (np.where(GREY > 200, np.nan, GREY), "NaN"),
        (np.where(GREY > 200, np.inf, GREY), "infinity"),
        (np.ma.masked_greater(GREY, 200), "masked"),
        (GREY[:7], "smaller than a patch"),
        (COLOUR, "channel_axis"),
        (GREY[0], "2 axes"),
        (GREY + 1j, "Complex"),
        ([], "0 sample"),
    ],
)
def test_bad_pictures_are_refused_and_the_model_stays(noisy, fitted, picture, message):
    state = dict(vars(fitted))
    for method in (fitted.fit, fitted.transform, fitted.score):
        with pytest.raises(ValueError, match=message):
            method(picture)
    assert all(vars(fitted)[name] is value for name, value in state.items())


def test_bad_settings_are_refused():
    bad = {"noise_std": -1, "patch_size": 1, "n_components": 0, "channel_axis": 3}
    for name, value in bad.items():
        with pytest.raises(ValueError, match=name):
            ImageDenoiser(**{name: value}).fit(GREY)
    with pytest.raises(ValueError, match="lower patch_size"):
        ImageDenoiser(channel_axis=2).fit(np.zeros((10, 10, 65)))
    with pytest.raises(ValueError, match="2 channels, not 3"):
        make(COLOUR).fit([COLOUR, COLOUR[..., :2]])
    with pytest.raises(NotFittedError):
        ImageDenoiser().transform(GREY)
