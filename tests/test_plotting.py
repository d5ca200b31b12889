import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline

from skscore import (
    DCRemover,
    ImageDenoiser,
    OvercompleteICA,
    ScoreMatchingICA,
    Whitener,
)
from skscore.plotting import plot_densities, plot_filters, plot_sources


@pytest.fixture
def ax():
    yield plt.subplots()[1]
    plt.close("all")


def test_a_pipelines_filters_are_in_pixel_space(ax, rng):
    model = make_pipeline(DCRemover(), Whitener(), ScoreMatchingICA(random_state=0))
    model.fit(rng.laplace(size=(2000, 6)))
    assert plot_filters(model, (2, 3), ax=ax) is ax
    second = model[2].components_[1] @ model[1].components_
    second -= second.mean()
    tile = ax.images[0].get_array()[:2, 4:7]
    assert_allclose(tile.ravel(), second / np.abs(second).max())
    with pytest.raises(ValueError, match="patch_shape"):
        plot_filters(model, ax=ax)


def test_colour_filters_keep_their_channels(ax, rng):
    model = Whitener().fit(rng.normal(size=(200, 12)))
    first = model.components_[0].reshape(2, 2, 3) / np.abs(model.components_[0]).max()
    plot_filters(model, ax=ax)
    assert_allclose(ax.images[0].get_array()[:2, :2], 0.5 + first / 2)
    plot_filters(model, (2, 3, 2), ax=ax)
    planes = first.reshape(2, 3, 2).transpose(2, 0, 1)
    assert_allclose(ax.images[1].get_array()[:2, :6], np.hstack(planes))


def test_a_denoiser_shows_its_filters(ax, rng):
    denoiser = ImageDenoiser(patch_size=4, channel_axis=0, random_state=0)
    denoiser.fit(rng.normal(size=(3, 40, 40)).cumsum(axis=1))
    for shown in (denoiser, denoiser.ica_):
        plot_filters(shown, ax=ax)
    assert ax.images[0].get_array().shape[2] == 3
    assert_allclose(*(image.get_array() for image in ax.images))
    with pytest.raises(ValueError, match="no noise"):
        plot_filters(ImageDenoiser().fit(np.ones((20, 20))), ax=ax)


def test_names_are_shown_as_typed(ax, X):
    names = ["$a_b$", r"$\no{$", "_hidden", "<b>", "é"]
    assert plot_sources(pd.DataFrame(X, columns=names), sfreq=100, ax=ax) is ax
    ax.figure.canvas.draw()  # the second name is not valid mathtext
    assert [label.get_text() for label in ax.get_yticklabels()] == names
    assert ax.lines[0].get_xdata()[-1] == pytest.approx(19.99)
    with pytest.raises(ValueError, match="At most 128"):
        plot_sources(X.T, ax=ax)


def test_densities_lie_on_their_histograms(ax, rng):
    X = rng.gamma(6, size=(50_000, 2))
    assert plot_densities(ScoreMatchingICA(random_state=0).fit(X), X, ax=ax) is ax
    for line, patch in zip(ax.lines, ax.patches, strict=True):
        heights, edges, _ = patch.get_data()
        curve = np.interp((edges[1:] + edges[:-1]) / 2, *line.get_data())
        assert_allclose(curve, heights, atol=0.08)
    with pytest.raises(TypeError, match="ScoreMatchingICA"):
        plot_densities(OvercompleteICA(), X)


def test_a_single_source_needs_no_second_axis(X, ax):
    assert len(plot_sources(pd.Series(X[:, 0]), ax=ax).lines) == 1
