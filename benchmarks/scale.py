"""Memory maps and Dask."""

import tempfile
from functools import partial
from pathlib import Path

import dask.array as da
import numpy as np
from dask import delayed
from distributed import Client, LocalCluster, wait

from benchmarks.data import cut_patches
from benchmarks.harness import duration, peak_bytes, table, timed
from skscore import (
    DCRemover,
    OvercompleteICA,
    ScoreMatchingGaussian,
    ScoreMatchingICA,
    Whitener,
)


def memory_map(real):
    row = table(
        "A memory map of 64 float64 features",
        *["model", "0.4 GB", "4 GB", "ratio", "GB allocated"],
    )
    n_rows, rng = 8 * 10**6, np.random.default_rng(0)
    images = real.images()
    with tempfile.TemporaryDirectory() as folder:
        X = np.lib.format.open_memmap(Path(folder) / "X.npy", "w+", "f8", (n_rows, 64))

        def report(model):
            small, _ = timed(partial(model.fit, X[: n_rows // 10]))
            large, peak = timed(lambda: peak_bytes(partial(model.fit, X)))
            row(
                type(model).__name__,
                duration(small),
                duration(large),
                large / small,
                peak / 1e9,
            )

        mixing = rng.normal(size=(64, 64))
        for part in np.split(X, 20):
            part[:] = rng.laplace(size=part.shape) @ mixing
        for model in [
            DCRemover(),
            Whitener(),
            ScoreMatchingGaussian(),
            ScoreMatchingICA(random_state=0),
        ]:
            report(model)
        for seed, part in enumerate(np.split(X, 20)):
            part[:] = cut_patches(images, 8, len(part), seed)
        report(OvercompleteICA(random_state=0))


def cluster(real):
    row = table(
        "200 filters for 3 million 8×8 patches, on workers of one thread",
        *["workers", "time", "iterations", "score"],
    )
    cut = partial(cut_patches, real.images(), 8, 125_000)
    for n_workers in [1, 2]:
        options = {
            "n_workers": n_workers,
            "threads_per_worker": 1,
            "dashboard_address": "127.0.0.1:0",
        }
        with LocalCluster(host="127.0.0.1", **options) as workers, Client(workers):
            task = delayed(cut)
            parts = [
                da.from_delayed(task(seed), (125_000, 64), "f4") for seed in range(24)
            ]
            X = da.concatenate(parts).persist()
            wait(X)
            model = OvercompleteICA(200, random_state=0)
            seconds, _ = timed(partial(model.fit, X))
            row(n_workers, duration(seconds), model.n_iter_, model.score(cut(99)))


PARTS = [memory_map, cluster]
