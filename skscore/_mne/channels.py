"""Ask MNE what its own ICA would do with some channels.

MNE decides these things in private. Running its public classes on a few made-up
samples gives its answers, errors and warnings, in whichever version is installed.
"""

import logging
from typing import Any

import numpy as np

from skscore._core.data.arrays import Floats
from skscore._framework.extras import require

# No amplifier resolves so small a share of the other channels' deviation.
_FLAT = 1e-6
# MNE's ICA leaves out the directions that hold this share of the variance. Rounding
# also lies below all others by this ratio of variances.
_NEGLIGIBLE, _GAP = 1e-6, 100
# No sensor is as quiet as this, in tesla, tesla a metre, or otherwise volts. So what
# lies below huge artefacts is not taken for rounding.
_QUIETEST, _QUIETEST_VOLTS = {"mag": 1e-15, "ref_meg": 1e-15, "grad": 1e-13}, 3e-7


def quiet() -> int:
    """Return MNE's log level, less the messages that only report progress."""
    return max(logging.getLogger("mne").getEffectiveLevel(), logging.WARNING)


def _stand_in_fit(samples: Floats, info: Any, picks: Any, level: int) -> Any:
    mne = require("mne", "mne")
    with mne.use_log_level(level):
        # No step of FastICA changes it by more than 1, so its first is its last.
        ica = mne.preprocessing.ICA(fit_params={"tol": 2}, random_state=0)
        return ica.fit(mne.io.RawArray(samples, info), picks)


def picked_info(info: Any, picks: Any) -> Any:
    """Return the info of the channels that ``ICA.fit`` would use."""
    samples = np.random.default_rng(0).normal(size=(info["nchan"], 2))
    return _stand_in_fit(samples, info, picks, quiet()).info


def blank_ica(n_components: int) -> Any:
    """Return a fitted ICA of this size, whose matrices are to be replaced."""
    info = require("mne", "mne").create_info(n_components, 1, "eeg")
    samples = np.random.default_rng(0).laplace(size=(n_components, 4 * n_components))
    return _stand_in_fit(samples, info, None, logging.ERROR)


def projector(info: Any) -> Floats:
    """Return the matrix by which an ICA applies the active projectors."""
    mne, info = require("mne", "mne"), info.copy()
    info["bads"] = []
    info["projs"][:] = [own for own in info["projs"] if own["active"]]
    if not info["projs"]:
        return np.eye(info["nchan"])
    for own in info["projs"]:
        own["active"] = False
    with mne.use_log_level(quiet()):
        return mne.EvokedArray(np.eye(info["nchan"]), info).apply_proj().data


def type_scales(info: Any, mean: Floats, variance: Floats) -> Floats:
    """Return for each channel the deviation of all the values of its type."""
    types, scales = np.array(info.get_channel_types()), np.ones(len(mean))
    for own in types == np.unique(types)[:, None]:
        scales[own] = np.sqrt(variance[own].mean() + mean[own].var()) or 1
    return scales


def are_flat(info: Any, variance: Floats) -> Floats:
    """Mark the channels that hold only rounding, as a dead one does once filtered.

    skscore takes no unit for granted, but channels of one type share theirs.
    """
    scales = type_scales(info, np.zeros_like(variance), variance)
    return variance <= (_FLAT * scales) ** 2


def live_directions(info: Any, covariance: Floats, scales: Floats) -> Floats:
    """Return the projection that drops flat channels, and directions of mere rounding.

    A filter removes the offsets under which a file was rounded, so that rounding shows
    only by its size. `covariance` is that of the channels over their `scales`.
    """
    live = ~are_flat(info, covariance.diagonal())
    variances, axes = np.linalg.eigh(covariance[np.ix_(live, live)])
    floors = [_QUIETEST.get(own, _QUIETEST_VOLTS) for own in info.get_channel_types()]
    small = variances < (floors / scales)[live] ** 2 @ axes**2
    small &= np.cumsum(variances) < _NEGLIGIBLE * variances.sum()
    gaps = np.flatnonzero(small[:-1] & (variances[1:] > _GAP * variances[:-1]))
    ghosts, keep = axes[:, : gaps.max(initial=-1) + 1], np.diag(1.0 * live)
    keep[np.ix_(live, live)] -= ghosts @ ghosts.T
    return keep
