"""Hand a fitted ICA to MNE-Python. This needs the extra ``skscore[mne]``."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from skscore._core.data.arrays import Floats
from skscore._framework.extras import require
from skscore._framework.steps import steps_of, transform_through
from skscore._ica_base import BaseICA

__all__ = ["to_mne_ica"]


def _back_projection(steps: list[Any]) -> tuple[Floats, Floats]:
    """Return the channels' mean and the mixing matrix of all the steps together."""
    size = steps[-1].n_components_
    probes = np.random.default_rng(0).normal(size=(3, size))
    rows = np.vstack([np.zeros(size), np.eye(size), probes])
    rows = transform_through(steps, rows, inverse=True)
    mean, mixing = rows[0], (rows[1 : size + 1] - rows[0]).T
    error = np.abs(rows[size + 1 :] - mean - probes @ mixing.T)
    if not np.all(error <= 1e-6 * np.abs(mixing).sum(axis=1) + 1e-12 * np.abs(mean)):
        raise ValueError("MNE can hold only a Pipeline whose steps are all linear.")
    return mean, mixing


def _channel_scale(steps: list[Any], mean: Floats, mixing: Floats) -> Floats:
    """Return channel units in which unmixing is least squares, as MNE assumes."""
    size = np.abs(mixing).max()
    scales = [np.full(len(mean), size)] + [
        step.scale_
        for step in steps
        if np.shape(getattr(step, "scale_", 0)) == mean.shape
    ]

    def mismatch(rows: Floats, scale: Floats) -> float:
        fitted = np.linalg.lstsq(mixing / scale[:, None], ((rows - mean) / scale).T)[0]
        return float(np.abs(transform_through(steps, rows) - fitted.T).max())

    anywhere = mean + np.diag(np.abs(mixing).max(axis=1))
    scale = min(scales, key=partial(mismatch, anywhere))
    dropped = steps[-1]._draw_gaussian(8, np.random.default_rng(0)) + steps[-1].mean_
    if mismatch(transform_through(steps[:-1], dropped, inverse=True), scale) > 1e-3:
        raise ValueError(
            "MNE cannot hold an ICA that drops directions of data that is already "
            "white. Set n_components on the first step that whitens."
        )
    return scale


def to_mne_ica(estimator: BaseEstimator, info: Any) -> Any:
    """Return an ``mne.preprocessing.ICA`` with the components of `estimator`.

    Parameters
    ----------
    estimator : estimator or Pipeline
        A fitted ICA, or a pipeline of linear steps that ends in one. It must have
        been fitted in MNE's units, as on ``raw.get_data().T``.
    info : mne.Info
        Describes the channels that it was fitted on, in their order.

    Returns
    -------
    mne.preprocessing.ICA
        Ready for ``get_sources``, ``find_bads_eog``, ``apply``, plots and saving.

    Examples
    --------
    >>> import mne
    >>> import numpy as np
    >>> from skscore import ScoreMatchingICA
    >>> from skscore.mne import to_mne_ica
    >>> X = 1e-5 * np.random.default_rng(0).laplace(size=(1000, 3))
    >>> info = mne.create_info(["Fz", "Cz", "Pz"], sfreq=100, ch_types="eeg")
    >>> to_mne_ica(ScoreMatchingICA(random_state=0).fit(X), info).n_components_
    3
    """
    mne = require("mne", "mne")
    steps = steps_of(estimator)
    if not isinstance(steps[-1], BaseICA):
        raise TypeError(f"Expected a skscore ICA as the last step; got {steps[-1]!r}.")
    if not isinstance(info, mne.Info):
        raise TypeError(
            f"info must be an mne.Info, such as raw.info; got {type(info)}."
        )
    check_is_fitted(steps[-1])
    mean, mixing = _back_projection(steps)
    n_channels, size = mixing.shape
    names = list(getattr(steps[0], "feature_names_in_", info["ch_names"]))
    if len(info["ch_names"]) != n_channels or names != info["ch_names"]:
        raise ValueError(
            f"info has {len(info['ch_names'])} channels, and they must be the "
            f"{n_channels} of the fit, in order. Select them with mne.pick_info."
        )
    if size > np.linalg.matrix_rank(steps[-1].mixing_, rtol=1e-15):
        raise ValueError(
            "MNE cannot hold more components than the data has dimensions."
        )

    scale = _channel_scale(steps, mean, mixing)
    # The basis is complete, or `apply` would drop what the components do not span.
    basis, spreads, turn = np.linalg.svd(mixing / scale[:, None])

    ica = mne.preprocessing.ICA(method="imported_eeglab")
    ica.info, ica.ch_names = info.copy(), list(info["ch_names"])
    ica.current_fit, ica.reject_ = "raw", None
    ica.n_components_, ica.n_iter_ = size, steps[-1].n_iter_
    ica.pre_whitener_ = scale[:, None].astype(np.float64)
    ica.pca_mean_ = mean / scale
    ica.pca_components_ = basis.T
    ica.pca_explained_variance_ = np.pad(spreads**2, (0, n_channels - size))
    ica.unmixing_matrix_ = turn.T / spreads
    ica.mixing_matrix_ = spreads[:, None] * turn
    ica._update_ica_names()
    return ica
