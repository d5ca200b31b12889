"""Turn fitted linear steps that end in an ICA into an ``mne.preprocessing.ICA``."""

from typing import Any, NamedTuple

import numpy as np

from skscore._core.data.arrays import Floats
from skscore._core.linear.moments import Moments
from skscore._framework.extras import require
from skscore._framework.steps import transform_through
from skscore._mne.channels import blank_ica

# Linear maps that differ by less than this share differ by float32's rounding.
ROUNDING = 1e-5


class Unmixing(NamedTuple):
    """An ICA and its data, in the space of the channels."""

    mean: Floats
    filters: Floats
    mixing: Floats
    covariance: Floats
    unseen: Floats  # projects onto where the data may vary, but `covariance` is blind


def _back_projection(steps: list[Any], size: int) -> tuple[Floats, Floats]:
    """Return the offset and the matrix that undo all the steps together."""
    probes = np.random.default_rng(0).normal(size=(3, size))
    rows = np.vstack([np.zeros(size), np.eye(size), probes])
    rows = transform_through(steps, rows, inverse=True)
    mean, mixing = rows[0], (rows[1 : size + 1] - rows[0]).T
    error = np.abs(rows[size + 1 :] - mean - probes @ mixing.T)
    if not np.all(error <= 1e-6 * np.abs(mixing).sum(axis=1) + 1e-12 * np.abs(mean)):
        raise ValueError("MNE can hold only a Pipeline whose steps are all linear.")
    return mean, mixing


def _slopes(steps: list[Any], at: Floats, spans: Floats, *, inverse: bool) -> Floats:
    """Return the matrix of linear steps, probed at the data's own scale."""
    spans = np.where(spans > 0, spans, spans[spans > 0].min())
    rows = transform_through(
        steps, np.vstack([at, at + np.diag(spans)]), inverse=inverse
    )
    return (rows[1:] - rows[0]).T / spans


def unmixing_of(steps: list[Any]) -> Unmixing:
    """Return what fitted steps do to the channels, and what they know of them."""
    ica = steps[-1]
    mean, mixing = _back_projection(steps, ica.n_components_)
    root = ica._covariance_root()
    spreads = np.linalg.svd(root, compute_uv=False)
    if ica.n_components_ > len(spreads):
        raise ValueError(
            "MNE cannot hold more components than the data has dimensions."
        )
    if ica.n_components_ < len(spreads) and np.ptp(spreads) < ROUNDING * spreads[0]:
        raise ValueError(
            "This ICA drops arbitrary directions of data that is already white. Set "
            "n_components on the first step that whitens."
        )
    # A Whitener remembers the directions that it drops, so ask the first that does.
    index = next(
        i for i, step in enumerate(steps) if step is ica or hasattr(step, "_moments")
    )
    step, before = steps[index], steps[:index]
    inner = root @ root.T if step is ica else Moments(**step._moments).covariance
    back = _slopes(before, step._linear_map()[0], inner.diagonal() ** 0.5, inverse=True)
    covariance = back @ inner @ back.T
    spans = covariance.diagonal() ** 0.5
    unseen = np.eye(len(mean)) - back @ _slopes(before, mean, spans, inverse=False)
    filters = _slopes(steps, mean, spans, inverse=False)
    return Unmixing(mean, filters, mixing, covariance, unseen)


def _principal(basis: Floats, covariance: Floats) -> tuple[Floats, Floats]:
    """Return the principal axes within an orthonormal basis, and their variances."""
    variances, turn = np.linalg.eigh(basis.T @ covariance @ basis)
    return basis @ turn[:, ::-1], np.maximum(variances[::-1], 0)


def export(unmixing: Unmixing, info: Any, scales: Floats, projector: Floats) -> Any:
    """Return an MNE ICA that unmixes the channels once they are projected and scaled.

    `unmixing` applies to the channels in that form.
    """
    mean, filters, mixing, covariance, unseen = unmixing
    n_channels, size = mixing.shape
    kept = mixing @ filters
    rest = np.eye(n_channels) - kept
    basis = np.linalg.svd(mixing).U
    head, others = basis[:, :size], basis[:, size:]
    skew = filters - np.linalg.pinv(mixing, rtol=0)
    upright = max(np.trace(skew @ covariance @ skew.T), np.square(skew @ unseen).sum())
    # Were it given no variance, `apply` would be the first to drop what is unseen.
    guess = np.linalg.svd(mixing, compute_uv=False)[-1] ** 2 * unseen @ unseen.T
    ica = blank_ica(size)
    if upright < size * ROUNDING**2:
        head, variances = _principal(head, covariance)
        tail, smaller = _principal(others, covariance + guess)
        ica.pre_whitener_, ica.pca_mean_ = scales[:, None], mean
    else:
        # MNE finds sources by least squares, which these filters are not, as when
        # they drop directions after a scaler. Its slot for a noise whitener takes a
        # map that leaves the maps alone, and sets the dropped part square to them.
        head, variances = _principal(head, kept @ covariance @ kept.T)
        silent = np.linalg.svd(filters).Vh[size:].T
        dropped, smaller = _principal(silent, rest @ (covariance + guess) @ rest.T)
        tail, straighten = others, kept + others @ dropped.T @ rest
        ica.pre_whitener_ = straighten / scales @ projector
        ica.pca_mean_ = straighten @ mean
        ica.noise_cov = require("mne", "mne").Covariance(
            scales**2, info["ch_names"], bads=[], projs=[], nfree=1
        )
    ica.method, ica.fit_params, ica.n_components = "skscore", {}, None
    ica.info, ica.ch_names = info, list(info["ch_names"])
    ica.pca_components_ = np.hstack([head, tail]).T
    ica.pca_explained_variance_ = np.concatenate([variances, smaller])
    ica.mixing_matrix_ = head.T @ mixing
    ica.unmixing_matrix_ = np.linalg.inv(ica.mixing_matrix_)
    return ica
