"""Read the samples that MNE's ``ICA.fit`` would use, as rows, with one copy."""

from math import ceil
from typing import Any

import numpy as np

from skscore._core.data.arrays import Floats
from skscore._framework.extras import require
from skscore._mne.channels import quiet

# So many values are read at a time, so that a file is never in memory twice.
_CHUNK = 2**21
# Beyond so many, they are held in float32, which is as fine as a FIF file's own.
_MOST_DOUBLES = 2**24
# MNE judges stretches of so many seconds by their peak-to-peak amplitude.
_STRETCH = 2.0


def _empty(n_rows: int, n_channels: int) -> Floats:
    dtype = np.float32 if n_rows * n_channels > _MOST_DOUBLES else np.float64
    return np.empty((n_rows, n_channels), dtype)


def raw_rows(raw: Any, picks: list[int], decim: int, omit_bad: bool) -> Floats:
    """Return every `decim`-th sample, counted after any bad spans are left out."""
    rows, n_seen = _empty(ceil(raw.n_times / decim), len(picks)), 0
    length = max(_CHUNK // len(picks), 1)
    for start in range(0, raw.n_times, length):
        chunk = raw.get_data(
            picks, start, start + length, "omit" if omit_bad else None, verbose=quiet()
        ).T
        kept = chunk[-n_seen % decim :: decim]
        rows[ceil(n_seen / decim) :][: len(kept)] = kept
        n_seen += len(chunk)
    return rows[: ceil(n_seen / decim)]


def epochs_rows(epochs: Any, picks: list[int], decim: int) -> Floats:
    """Return every `decim`-th sample of each epoch, one epoch after another."""
    data = epochs.get_data(picks, verbose=quiet())[:, :, ::decim].transpose(0, 2, 1)
    rows = _empty(data.shape[0] * data.shape[1], len(picks))
    rows.reshape(data.shape)[:] = data
    return rows


def drop_artefacts(
    rows: Floats, info: Any, reject: dict[str, float], decim: int
) -> tuple[Floats, list[tuple[int, int]]]:
    """Close up `rows` over the stretches that swing too far; return those too."""
    by_type = require("mne", "mne").channel_indices_by_type(info)
    limits = np.full(rows.shape[1], np.inf)
    for kind, limit in reject.items():
        if kind not in by_type:
            raise ValueError(f"reject has the key {kind!r}, which is no channel type.")
        limits[by_type[kind]] = limit
    limits[np.isin(info["ch_names"], info["bads"])] = np.inf
    length = ceil(ceil(_STRETCH * info["sfreq"]) / decim)
    n_kept, dropped = 0, []
    for start in range(0, len(rows) - length + 1, length):
        stretch = rows[start : start + length]
        if np.any(np.ptp(stretch, axis=0) > limits):
            dropped.append((start, start + length))
        else:
            rows[n_kept : n_kept + length] = stretch
            n_kept += length
    return rows[:n_kept], dropped


def apply_in_place(rows: Floats, matrix: Floats) -> None:
    """Multiply each row by a square matrix."""
    for chunk in np.array_split(rows, ceil(rows.size / _CHUNK)):
        chunk[:] = chunk @ matrix.T
