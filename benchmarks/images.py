"""The three models as priors for photographs, by likelihood."""

from functools import partial

import numpy as np
from sklearn.pipeline import make_pipeline

from benchmarks.data import cut_patches
from benchmarks.harness import duration, table, timed
from skscore import (
    DCRemover,
    OvercompleteICA,
    ScoreMatchingGaussian,
    ScoreMatchingICA,
    Whitener,
)
from skscore.metrics import log_partition


def likelihood(real):
    patches = cut_patches(real.images(), 8, 100_000)
    # Grey levels are rounded; without this noise a flat patch has infinite density.
    patches += np.random.default_rng(0).uniform(-0.5, 0.5, patches.shape)
    train, test = np.split(patches, 2)
    steps = make_pipeline(DCRemover(), Whitener()).fit(train)
    train, test = steps.transform(train), steps.transform(test)
    models = {"Gaussian": ScoreMatchingGaussian()}
    for density in ["logistic", "student_t", "adaptive"]:
        for objective in ["score_matching", "likelihood"]:
            models[f"complete, {density}, {objective}"] = ScoreMatchingICA(
                density=density, objective=objective, random_state=0
            )
    for density in ["logcosh", "student_t", "adaptive"]:
        models[f"200 filters, {density}"] = OvercompleteICA(
            200, density=density, random_state=0
        )

    row = table(
        "Held-out white 8×8 patches", "model", "fit", "score", "log-likelihood, nats"
    )
    for name, model in models.items():
        seconds, _ = timed(partial(model.fit, train))
        constant, error = log_partition(model, random_state=0)
        values = model.score_samples(test) - constant
        error = np.hypot(error, values.std() / len(values) ** 0.5)
        row(
            name,
            duration(seconds),
            model.score(test),
            f"{values.mean():.2f} ± {error:.2f}",
        )


PARTS = [likelihood]
