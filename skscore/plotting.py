"""Pictures of fitted models. These need the extra ``skscore[plot]``."""

from collections.abc import Sequence
from math import isqrt, prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from skscore._core.data.arrays import Floats, to_numpy
from skscore._core.experts.quadrature import log_normalisers
from skscore._framework.extras import require
from skscore._framework.steps import steps_of, transform_through
from skscore._ica import ScoreMatchingICA
from skscore._image import ImageDenoiser

__all__ = ["plot_densities", "plot_filters", "plot_sources"]

# More than this many traces or tiles could not be told apart.
_MOST_TRACES, _MOST_TILES = 128, 4096


def _axes(ax: Any) -> Any:
    return (
        require("matplotlib.pyplot", "plot").subplots(layout="constrained")[1]
        if ax is None
        else ax
    )


def _label_rows(ax: Any, places: Floats, names: Sequence[object]) -> None:
    if len(names) > _MOST_TRACES:
        raise ValueError(
            f"At most {_MOST_TRACES} sources can be drawn; got {len(names)}."
        )
    if len(names) != len(places):
        raise ValueError(f"Got {len(names)} names for {len(places)} sources.")
    # Names are text, whatever dollar signs or underscores they hold.
    ax.set_yticks(places, [str(name) for name in names], parse_math=False, usetex=False)


def _patch_shape(size: int, given: Sequence[int] | None) -> tuple[int, ...]:
    """Return the rows, columns and channels of a patch of `size` values."""
    if given is None:
        n_channels = 1 if isqrt(size) ** 2 == size else 3
        given = (isqrt(size // n_channels),) * 2 + (n_channels,)
    if len(given) not in (2, 3) or prod(given) != size:
        raise ValueError(
            f"Patches of shape {tuple(given)} do not have {size} values; set "
            "patch_shape."
        )
    return (*given, 1)[:3]


def _mosaic(tiles: Floats) -> Floats:
    """Lay (tiles, rows, columns, channels) out in a wide grid, with NaN between."""
    if tiles.shape[3] != 3:
        tiles = tiles.swapaxes(2, 3).reshape(*tiles.shape[:2], -1, 1)
    n_rows = max(isqrt(len(tiles) * tiles.shape[2] // (2 * tiles.shape[1])), 1)
    gaps = [(0, -len(tiles) % n_rows), (0, 1), (0, 1), (0, 0)]
    tiles = np.pad(tiles, gaps, constant_values=np.nan)
    return np.vstack([np.hstack(list(row)) for row in np.split(tiles, n_rows)])[
        :-1, :-1
    ]


def plot_filters(
    estimator: BaseEstimator,
    patch_shape: Sequence[int] | None = None,
    *,
    ax: Any = None,
) -> Any:
    """Draw each filter as a tile, with zero as mid-grey.

    Parameters
    ----------
    estimator : estimator or Pipeline
        A fitted linear transformer. For a pipeline of linear steps, the filters
        are those of all the steps together, in the space of the pixels. For an
        `ImageDenoiser`, they are those of its `ica_`.
    patch_shape : (int, int) or (int, int, int), default=None
        The rows, columns and any channels of a patch. Three channels are drawn as
        red, green and blue, and any other number side by side. None takes a
        square, in grey or in colour.
    ax : matplotlib Axes, default=None
        Where to draw. None makes a figure.

    Returns
    -------
    matplotlib Axes
        What was drawn on.

    Examples
    --------
    >>> import numpy as np
    >>> from skscore import Whitener
    >>> from skscore.plotting import plot_filters
    >>> patches = np.random.default_rng(0).normal(size=(100, 9))
    >>> len(plot_filters(Whitener().fit(patches)).images)
    1
    """
    steps = steps_of(estimator)
    check_is_fitted(steps[-1])
    if isinstance(denoiser := steps[-1], ImageDenoiser):
        if denoiser.ica_ is None:
            raise ValueError("This ImageDenoiser found no noise, so it has no filters.")
        side = isqrt(denoiser.ica_.n_features_in_ // denoiser.n_channels_)
        steps, patch_shape = [denoiser.ica_], (side, side, denoiser.n_channels_)
    size = steps[0].n_features_in_
    shape = _patch_shape(size, patch_shape)
    responses = transform_through(steps, np.eye(size + 1, size))
    filters = (responses[:-1] - responses[-1]).T
    if len(filters) > _MOST_TILES:
        raise ValueError(
            f"At most {_MOST_TILES} filters can be drawn; got {len(filters)}."
        )
    filters /= np.abs(filters).max(axis=1, keepdims=True) + 1e-300

    picture, ax = _mosaic(filters.reshape(-1, *shape)), _axes(ax)
    if shape[2] == 3:
        ax.imshow(np.nan_to_num(picture, nan=1) / 2 + 0.5, interpolation="nearest")
    else:
        ax.imshow(picture[:, :, 0], "gray", vmin=-1, vmax=1, interpolation="nearest")
    ax.set_axis_off()
    return ax


def plot_sources(
    sources: ArrayLike,
    *,
    sfreq: float | None = None,
    names: Sequence[str] | None = None,
    ax: Any = None,
) -> Any:
    """Draw each column as a trace, one below another and each to its own scale.

    Parameters
    ----------
    sources : array-like of shape (n_samples, n_sources) or (n_samples,)
        The signals, such as the output of ``transform``.
    sfreq : float, default=None
        Samples a second, for an axis in seconds.
    names : sequence of str, default=None
        The traces' labels. None takes a data frame's columns, or numbers.
    ax : matplotlib Axes, default=None
        Where to draw. None makes a figure.

    Returns
    -------
    matplotlib Axes
        What was drawn on.

    Examples
    --------
    >>> import numpy as np
    >>> from skscore.plotting import plot_sources
    >>> len(plot_sources(np.random.default_rng(0).normal(size=(100, 3))).lines)
    3
    """
    values = to_numpy(sources)
    values = values[:, None] if values.ndim == 1 else values
    values = check_array(values, dtype=np.float64, input_name="sources")
    places = -np.arange(values.shape[1], dtype=np.float64)
    ax = _axes(ax)
    _label_rows(
        ax,
        places,
        list(
            getattr(sources, "columns", range(len(places))) if names is None else names
        ),
    )
    values = values - values.mean(axis=0)
    heights = 2.1 * np.abs(values).max(axis=0) + 1e-300
    ax.plot(
        np.arange(len(values)) / (sfreq or 1), values / heights + places, linewidth=0.8
    )
    ax.set_xlabel("time (s)" if sfreq else "sample")
    ax.margins(x=0)
    return ax


def plot_densities(estimator: BaseEstimator, X: ArrayLike, *, ax: Any = None) -> Any:
    """Draw each source's fitted density over its histogram, one below another.

    Parameters
    ----------
    estimator : ScoreMatchingICA or Pipeline
        A fitted complete ICA, or a pipeline that ends in one.
    X : array-like of shape (n_samples, n_features)
        The data for the histograms.
    ax : matplotlib Axes, default=None
        Where to draw. None makes a figure.

    Returns
    -------
    matplotlib Axes
        What was drawn on.

    Examples
    --------
    >>> import numpy as np
    >>> from skscore import ScoreMatchingICA
    >>> from skscore.plotting import plot_densities
    >>> X = np.random.default_rng(0).exponential(size=(1000, 2))
    >>> len(plot_densities(ScoreMatchingICA(random_state=0).fit(X), X).lines)
    2
    """
    ica = steps_of(estimator)[-1]
    if not isinstance(ica, ScoreMatchingICA):
        raise TypeError(
            f"Only a ScoreMatchingICA has a density for each source; got {ica!r}."
        )
    sources, scales = to_numpy(estimator.transform(X)), to_numpy(ica.scales_)
    places = -np.arange(len(scales), dtype=np.float64)
    ax = _axes(ax)
    _label_rows(ax, places, range(len(scales)))
    low, high = np.quantile(sources, [0.002, 0.998])
    edges, grid = np.linspace(low, high, 61), np.linspace(low, high, 400)
    log_q = ica.density_.log_density(np.outer(grid, scales))
    curves = np.abs(scales) * np.exp(
        log_q - log_normalisers(ica.density_, np.ones_like(scales))
    )
    for source, curve, place in zip(sources.T, curves.T, places, strict=True):
        shares = np.histogram(source, edges)[0] / len(source) / np.diff(edges)
        height = 1.1 * max(shares.max(), curve.max())
        ax.stairs(
            place + shares / height, edges, baseline=place, fill=True, color="0.8"
        )
        ax.plot(grid, place + curve / height)
    ax.set(xlabel="value, in standard deviations", ylabel="density of each source")
    return ax
