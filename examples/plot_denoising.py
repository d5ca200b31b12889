"""
Can a noisy picture clean itself?
=================================

``ImageDenoiser`` sees only the noisy picture, and is not told how much noise there is.
Non-local means is told, and is shown at its best setting for this picture.
"""

from itertools import product

import matplotlib.pyplot as plt
import numpy as np
from skimage import data
from skimage.restoration import denoise_nl_means

from skscore import ImageDenoiser
from skscore.plotting import plot_filters

NOISE = 35
clean = data.astronaut()[20:276, 90:346]
noisy = np.random.default_rng(0).normal(clean, NOISE)

denoiser = ImageDenoiser(channel_axis=-1, random_state=0)
denoised = denoiser.fit_transform(noisy)
print(f"estimated noise: {denoiser.noise_std_:.1f}")

# %%
# The clean picture serves only to measure the results, and to tune the peer.


def psnr(picture):
    return 10 * np.log10(255**2 / np.mean((picture - clean) ** 2))


trials = (
    denoise_nl_means(noisy, size, 6, h * NOISE, sigma=NOISE, channel_axis=-1)
    for size, h in product([3, 5, 7], [0.4, 0.6, 0.8])
)
pictures = {
    "noisy": noisy,
    "non-local means": max(trials, key=psnr),
    "ImageDenoiser": denoised,
}
fig, axes = plt.subplots(1, 3, figsize=(10, 3.7), layout="constrained")
for ax, (name, picture) in zip(axes, pictures.items(), strict=True):
    ax.imshow(picture.clip(0, 255) / 255)
    ax.set_title(f"{name}: PSNR {psnr(picture):.1f} dB")
    ax.set_axis_off()

# %%
# These are the filters that score matching found in the noisy patches. The
# weakest directions hold little but noise, and so do their filters.

fig, ax = plt.subplots(figsize=(8, 4), layout="constrained")
plot_filters(denoiser, ax=ax)
plt.show()
