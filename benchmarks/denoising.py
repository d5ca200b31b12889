"""ImageDenoiser beside BM3D and scikit-image, which are told the noise's level."""

from functools import partial
from itertools import product

import bm3d
import numpy as np
from skimage import color, data, restoration
from sklearn.datasets import load_sample_images

from benchmarks.harness import duration, geometric_mean, peak_bytes, table, timed
from skscore import ImageDenoiser

SIDE = 320
LEVELS = [10, 25, 50]


def middle(picture):
    top, left = (max(side - SIDE, 0) // 2 for side in picture.shape[:2])
    return picture[top : top + SIDE, left : left + SIDE].astype(float)


def pictures(real):
    colour = [data.astronaut(), data.chelsea(), data.coffee(), data.rocket()]
    colour += [data.hubble_deep_field(), data.immunohistochemistry(), data.retina()]
    colour += [data.stereo_motorcycle()[0], *load_sample_images().images]
    grey = [data.brick(), data.camera(), data.cell(), data.coins(), data.grass()]
    grey += [data.gravel(), data.moon(), data.page()]
    grey += [255 * color.rgb2gray(picture) for picture in colour[:4]]
    if hoyer := real.load("images_hoyer"):
        grey += list(hoyer["images"][::3])
    return {"grey": list(map(middle, grey)), "colour": list(map(middle, colour))}


def psnr(estimate, clean):
    return float(10 * np.log10(255**2 / np.mean((estimate - clean) ** 2)))


def scikit_image(noisy, level, axis):
    """Return each method's results at all of its settings."""
    means = (
        restoration.denoise_nl_means(
            noisy, size, 6, h * level, sigma=level, channel_axis=axis
        )
        for size, h in product([3, 5, 7], [0.4, 0.6, 0.8])
    )
    shrink = {"sigma": level, "channel_axis": axis, "convert2ycbcr": axis is not None}
    wavelets = (
        restoration.cycle_spin(
            noisy,
            restoration.denoise_wavelet,
            max_shifts=3,
            func_kw=shrink | {"wavelet": wavelet},
            channel_axis=axis,
            workers=1,
        )
        for wavelet in ["db1", "sym4"]
    )
    variation = (
        restoration.denoise_tv_chambolle(noisy, weight * level, channel_axis=axis)
        for weight in [0.3, 0.5, 0.7, 1.0, 1.4]
    )
    return means, wavelets, variation


def measure(clean, level, rng):
    noisy, axis = rng.normal(clean, level), -1 if clean.ndim == 3 else None
    model = ImageDenoiser(channel_axis=axis, random_state=0)
    fit, _ = timed(partial(model.fit, noisy))
    transform, ours = timed(partial(model.transform, noisy))
    peer = bm3d.bm3d if axis is None else bm3d.bm3d_rgb
    seconds, theirs = timed(partial(peer, noisy / 255, level / 255))
    others = scikit_image(noisy, level, axis)
    ratios = [psnr(ours, clean), psnr(255 * theirs, clean)]
    ratios += [max(psnr(result, clean) for result in results) for results in others]
    speeds = [seconds / (fit + transform), seconds / transform]
    return [*ratios, *speeds, abs(model.noise_std_ / level - 1)]


def quality(real):
    row = table(
        "Mean PSNR in dB, and speed as a multiple of BM3D's",
        *["pictures", "noise", "skscore", "BM3D", "non-local means", "wavelets"],
        *["total variation", "skscore − BM3D: median, worst", "speed with fit"],
        *["transform alone", "level: worst error"],
    )
    rng, everything = np.random.default_rng(0), []

    def report(name, level, found):
        gaps = found[:, 0] - found[:, 1]
        row(
            *[name, level, *found[:, :5].mean(axis=0)],
            f"{np.median(gaps):+.2f}, {gaps.min():+.2f}",
            *(f"{geometric_mean(speeds):.1f}" for speeds in found[:, 5:7].T),
            f"{found[:, 7].max():.0%}",
        )

    for (kind, cleans), level in product(pictures(real).items(), LEVELS):
        everything.append(np.array([measure(clean, level, rng) for clean in cleans]))
        report(f"{len(cleans)} {kind}", level, everything[-1])
    report("all", "all", np.vstack(everything))


def size(real):
    row = table(
        "Large pictures", "picture", "fit", "transform", "memory beyond the pictures"
    )
    rng = np.random.default_rng(0)
    grey, colour = data.camera(), data.astronaut()
    for clean, repeats in [(grey, 2), (grey, 14), (colour, 2)]:
        noisy = rng.normal(clean, 25).clip(0, 255).astype(np.uint8)
        noisy = np.tile(noisy, (repeats, repeats, 1)[: noisy.ndim])
        model = ImageDenoiser(channel_axis=-1 if noisy.ndim == 3 else None)
        fit, most = timed(partial(peak_bytes, partial(model.fit, noisy)))
        seconds, peak = timed(partial(peak_bytes, partial(model.transform, noisy)))
        row(
            "×".join(map(str, noisy.shape)),
            *map(duration, (fit, seconds)),
            f"{max(most, peak - 8 * noisy.size) / 1e6:.0f} MB",
        )


PARTS = [quality, size]
