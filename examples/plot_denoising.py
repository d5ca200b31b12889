"""
Can the model clean a noisy photograph?
=======================================

A model of clean patches is a prior for noisy ones. It is fitted on other
photographs, applied to every patch of this one, and the overlaps are averaged.
"""

import matplotlib.pyplot as plt
import numpy as np
from skimage import color, data
from sklearn.feature_extraction.image import (
    extract_patches_2d,
    reconstruct_from_patches_2d,
)

from skscore import DCRemover, OvercompleteICA, ScoreMatchingGaussian

NOISE = 25
others = [
    data.grass(),
    data.gravel(),
    data.coins(),
    255 * color.rgb2gray(data.coffee()),
]
train = [
    extract_patches_2d(image, (8, 8), max_patches=12_000, random_state=0)
    for image in others
]
train = DCRemover().fit_transform(np.concatenate(train).reshape(-1, 64))

clean = data.camera()[60:260, 150:350]
noisy = clean + np.random.default_rng(0).normal(0, NOISE, clean.shape)
patches = extract_patches_2d(noisy.astype(np.float32), (8, 8)).reshape(-1, 64)

# %%
# The noise is white in pixel space, so no ``Whitener`` comes first. Each patch's mean
# lies outside the model, and passes through.

pictures = {"noisy": noisy}
for name, model in [
    ("Gaussian", ScoreMatchingGaussian()),
    ("overcomplete", OvercompleteICA(density="student_t", random_state=0)),
]:
    denoised = model.fit(train).denoise(patches, noise_std=NOISE)
    pictures[name] = reconstruct_from_patches_2d(
        denoised.reshape(-1, 8, 8), clean.shape
    )

fig, axes = plt.subplots(1, 3, figsize=(10, 3.7), layout="constrained")
for ax, (name, picture) in zip(axes, pictures.items(), strict=True):
    psnr = 10 * np.log10(255**2 / np.mean((picture - clean) ** 2))
    ax.imshow(picture, cmap="gray", vmin=0, vmax=255)
    ax.set_title(f"{name}: PSNR {psnr:.1f} dB")
    ax.set_axis_off()
plt.show()
