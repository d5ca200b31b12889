"""Whitener and ScoreMatchingGaussian beside PCA and EmpiricalCovariance."""

from functools import partial
from itertools import product

from sklearn.covariance import EmpiricalCovariance
from sklearn.decomposition import PCA

from benchmarks.data import laplace_mixture
from benchmarks.harness import duration, race, table
from skscore import ScoreMatchingGaussian, Whitener

SHAPES = [(200, 4), (2000, 16), (50_000, 64), (300, 1000), (20_000, 500), (10**6, 64)]


def speed(real):
    row = table(
        "Whitening and the Gaussian",
        *["input", "Whitener.fit_transform", "times PCA's speed"],
        *["Gaussian fit", "times EmpiricalCovariance's speed"],
    )
    for shape, dtype in product(SHAPES, ["float32", "float64"]):
        X = laplace_mixture(*shape, dtype)
        methods = [
            Whitener().fit_transform,
            PCA(whiten=True).fit_transform,
            ScoreMatchingGaussian().fit,
            EmpiricalCovariance().fit,
        ]
        white, pca, gaussian, empirical = race(*(partial(m, X) for m in methods))
        row(
            f"{shape[0]}×{shape[1]} {dtype}",
            *[duration(white), pca / white, duration(gaussian), empirical / gaussian],
        )


PARTS = [speed]
