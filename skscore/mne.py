"""Fit an ICA for MNE-Python, or hand one to it. This needs ``skscore[mne]``."""

from copy import deepcopy
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted

from skscore._core.data.arrays import Floats
from skscore._core.linear.moments import compute_moments
from skscore._framework.devices import on_host
from skscore._framework.extras import require
from skscore._framework.steps import steps_of
from skscore._framework.validation import check_number, warn
from skscore._ica import ScoreMatchingICA
from skscore._ica_base import BaseICA
from skscore._mne import channels, samples
from skscore._mne.export import ROUNDING, Unmixing, export, unmixing_of

__all__ = ["fit_ica", "to_mne_ica"]


def _ica_steps(estimator: BaseEstimator) -> list[Any]:
    steps = steps_of(estimator)
    if not isinstance(steps[-1], BaseICA):
        raise TypeError(f"Expected a skscore ICA as the last step; got {steps[-1]!r}.")
    return [on_host(step) for step in steps]


def _record_of(ica: Any) -> dict[str, Any]:
    """Return what MNE's ICA records of a fit."""
    return {
        "n_samples_": ica._n_samples,
        "n_iter_": ica.n_iter_,
        "converged_": ica.converged_,
    }


def _read(
    inst: Any, info: Any, decim: int, reject: Any, omit_bad: bool
) -> tuple[Floats, dict[str, Any]]:
    """Return the samples to fit, and what MNE's ICA records of their choice."""
    picks = [inst.ch_names.index(name) for name in info["ch_names"]]
    if isinstance(inst, require("mne", "mne").BaseEpochs):
        if inst.baseline is not None:
            warn("The epochs are baseline-corrected, which harms ICA.", RuntimeWarning)
        if reject is not None:
            warn("reject is ignored for Epochs, which have their own.", RuntimeWarning)
        record = {"current_fit": "epochs", "reject_": deepcopy(inst.reject)}
        return samples.epochs_rows(inst, picks, decim), record
    rows = samples.raw_rows(inst, picks, decim, omit_bad)
    record = {"current_fit": "raw", "reject_": deepcopy(reject)}
    if reject is not None:
        rows, record["drop_inds_"] = samples.drop_artefacts(rows, info, reject, decim)
    return rows, record


def fit_ica(
    inst: Any,
    estimator: BaseEstimator | None = None,
    *,
    picks: Any = None,
    decim: int | None = None,
    reject: dict[str, float] | None = None,
    reject_by_annotation: bool = True,
) -> Any:
    """Fit an ICA to a recording, in place of ``mne.preprocessing.ICA.fit``.

    Channels and samples are chosen as there. Active projectors are applied, each
    type of channel is scaled to unit variance, and flat channels get no component.
    To fit again, call this again: the result's own ``fit`` knows no such method.

    Parameters
    ----------
    inst : mne.io.Raw or mne.Epochs
        The recording, best high-passed at 1 Hz. It need not be preloaded.
    estimator : estimator or Pipeline, default=None
        An ICA, or a pipeline of linear steps that ends in one; a clone is fitted.
        None takes ``ScoreMatchingICA(random_state=0)``.
    picks : str, list or slice, default=None
        The channels, as elsewhere in MNE. None takes the data channels that are
        not marked bad.
    decim : int, default=None
        Use only every so many samples.
    reject : dict, default=None
        The largest peak-to-peak amplitude by channel type, such as
        ``{"eeg": 200e-6}``. Two-second stretches of a ``Raw`` beyond it are left out.
    reject_by_annotation : bool, default=True
        Whether to leave out the spans of a ``Raw`` that are annotated as bad.

    Returns
    -------
    mne.preprocessing.ICA
        Ready for ``get_sources``, ``find_bads_eog``, ``apply``, plots and saving.

    Examples
    --------
    >>> import mne
    >>> import numpy as np
    >>> from skscore.mne import fit_ica
    >>> data = 1e-5 * np.random.default_rng(0).laplace(size=(3, 1000))
    >>> info = mne.create_info(["Fz", "Cz", "Pz"], sfreq=100, ch_types="eeg")
    >>> raw = mne.io.RawArray(data, info, verbose=False).filter(1, None, verbose=False)
    >>> fit_ica(raw).n_components_
    3
    """
    mne = require("mne", "mne")
    if not isinstance(inst, mne.io.BaseRaw | mne.BaseEpochs):
        raise TypeError(f"inst must be MNE's Raw or Epochs; got {type(inst).__name__}.")
    model = ScoreMatchingICA(random_state=0) if estimator is None else estimator
    _ica_steps(model)
    if decim is not None:
        check_number("decim", decim, Integral, 1)
    info = channels.picked_info(inst.info, picks)
    rows, record = _read(inst, info, decim or 1, reject, reject_by_annotation)
    if len(rows) < 2:
        raise ValueError(
            "No samples are left to fit. Check reject and the annotations."
        )

    moments, projector = compute_moments(rows, square=True), channels.projector(info)
    if not np.isfinite(moments.variance.sum()):
        raise ValueError("The recording holds NaN or infinity outside any bad span.")
    variances = np.sum(projector @ moments.covariance * projector, axis=1)
    scales = channels.type_scales(info, projector @ moments.mean, variances)
    prepare = projector / scales[:, None]
    covariance = prepare @ moments.covariance @ prepare.T
    keep = channels.live_directions(info, covariance, scales)
    samples.apply_in_place(rows, keep @ prepare)

    steps = _ica_steps(clone(model).fit(rows))
    unmixing = unmixing_of(steps)._replace(
        mean=prepare @ moments.mean,
        covariance=keep @ covariance @ keep,
        unseen=np.zeros_like(prepare),
    )
    ica = export(unmixing, info, scales, projector)
    vars(ica).update(record, **_record_of(steps[-1]))
    return ica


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
    mne, steps = require("mne", "mne"), _ica_steps(estimator)
    if not isinstance(info, mne.Info):
        raise TypeError(
            f"info must be an mne.Info, such as raw.info; got {type(info)}."
        )
    check_is_fitted(steps[-1])
    mean, filters, mixing, covariance, unseen = unmixing_of(steps)
    names = list(getattr(steps[0], "feature_names_in_", info["ch_names"]))
    if len(info["ch_names"]) != len(mean):
        raise ValueError(
            f"info has {len(info['ch_names'])} channels, and they must be the "
            f"{len(mean)} of the fit, in order. Select them with mne.pick_info."
        )
    for fitted, given in zip(names, info["ch_names"], strict=True):
        if fitted != given:
            raise ValueError(f"info has channel {given} where the fit had {fitted}.")
    flat = channels.are_flat(info, covariance.diagonal())
    used = np.abs(filters).max(axis=0) * covariance.diagonal() ** 0.5 > ROUNDING
    if np.any(flat & used):
        raise ValueError(
            f"Channel {names[np.argmax(flat & used)]} is flat, and the model amplifies "
            "its rounding. Fit without it, or use fit_ica."
        )

    info, scales = info.copy(), channels.type_scales(info, mean, covariance.diagonal())
    per_row = scales[:, None]
    scaled = Unmixing(
        mean / scales,
        filters * scales,
        mixing / per_row,
        covariance / per_row / scales,
        unseen * scales / per_row,
    )
    # On a subset of its channels, a projector would change data that it has seen.
    removed = (np.eye(len(mean)) - channels.projector(info)) * scales / per_row
    if np.sum(removed @ scaled.covariance * removed) > len(mean) * ROUNDING**2:
        info["projs"].clear()
    ica = export(scaled, info, scales, np.eye(len(mean)))
    vars(ica).update(_record_of(steps[-1]))
    return ica
