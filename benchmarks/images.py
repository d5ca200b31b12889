"""The three models as priors for photographs: likelihood and denoising."""

import warnings
from functools import partial

import numpy as np
from skimage import color, data
from sklearn.decomposition import MiniBatchDictionaryLearning
from sklearn.feature_extraction.image import (
    extract_patches_2d,
    reconstruct_from_patches_2d,
)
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


def restore(denoise, images, noise):
    """Denoise every patch, average the overlaps, and return the mean PSNR."""
    rng, ratios = np.random.default_rng(0), []
    for image in images:
        noisy = (image + rng.normal(0, noise, image.shape)).astype(np.float32)
        patches = denoise(extract_patches_2d(noisy, (8, 8)).reshape(-1, 64))
        restored = reconstruct_from_patches_2d(patches.reshape(-1, 8, 8), image.shape)
        ratios.append(10 * np.log10(255**2 / np.mean((restored - image) ** 2)))
    return float(np.mean(ratios))


def pursue(dictionary, patches):
    means = patches.mean(axis=1, keepdims=True)
    with warnings.catch_warnings(action="ignore"):
        return dictionary.transform(patches - means) @ dictionary.components_ + means


def denoising(real):
    train = DCRemover().fit_transform(cut_patches(real.images(), 8, 50_000))
    whole = [
        data.camera(),
        data.coins(),
        data.brick(),
        255 * color.rgb2gray(data.rocket()),
    ]
    images = [image[60:260, 150:350].astype(float) for image in whole]
    row = table(
        "Denoising four photographs of 200×200 pixels, not trained on",
        *["method", "noise", "PSNR, dB", "fit", "denoising"],
    )

    def report(name, fit_seconds, noise, denoise):
        seconds, psnr = timed(partial(restore, denoise, images, noise))
        row(name, noise, psnr, duration(fit_seconds), duration(seconds))

    for density in ["logcosh", "student_t", "adaptive"]:
        model = OvercompleteICA(200, density=density, random_state=0)
        seconds, _ = timed(partial(model.fit, train))
        for noise in [15, 25]:
            report(density, seconds, noise, partial(model.denoise, noise_std=noise))

    dictionary = MiniBatchDictionaryLearning(
        200, transform_algorithm="omp", random_state=0
    )
    seconds, _ = timed(partial(dictionary.fit, train / train.std()))
    for noise in [15, 25]:
        for count in [2, 4]:
            dictionary.set_params(transform_n_nonzero_coefs=count)
            report(
                f"dictionary, {count} atoms",
                seconds,
                noise,
                partial(pursue, dictionary),
            )


PARTS = [likelihood, denoising]
