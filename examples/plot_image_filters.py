"""
What filters do photographs teach?
==================================

Figures 3 and 4 of the paper: 200 filters are learnt from 50,000 patches of
8 × 8 pixels. That is three times as many filters as dimensions, so the model's
normalising constant is unknown. The filters come out localised and oriented,
and the histogram shows how near each comes to another.

To learn from your own pictures, name them::

    python examples/plot_image_filters.py --output filters.png photos/*.jpg
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.backend_bases import FigureCanvasBase
from PIL import Image
from skimage import data
from sklearn.feature_extraction.image import extract_patches_2d
from sklearn.pipeline import make_pipeline

from skscore import DCRemover, OvercompleteICA, Whitener
from skscore.plotting import plot_filters

parser = argparse.ArgumentParser(description="Learn 200 filters from photographs.")
parser.add_argument("images", nargs="*", help="image files (default: scikit-image's)")
parser.add_argument("--output", help="save the figure here instead of showing it")
args = parser.parse_args()
if args.output and not Path(args.output).parent.is_dir():
    parser.error(f"the folder of {args.output} does not exist")
formats = FigureCanvasBase.get_supported_filetypes()
if args.output and Path(args.output).suffix[1:].lower() not in formats:
    parser.error(f"--output must end in one of: {', '.join(formats)}")

# %%
# Cut patches at random places. Each picture is scaled to unit contrast, so that
# 8-bit and 16-bit files count alike.


def read_grey(path):
    try:
        grey = np.asarray(Image.open(path).convert("F"))
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        parser.error(f"cannot read {path}: {error}")
    if min(grey.shape) < 64:
        parser.error(f"{path} is smaller than 64 x 64 pixels")
    shades = np.unique(grey).astype(float)
    if not np.isfinite(shades).all():
        parser.error(f"{path} has missing values; fill them or crop them away")
    if len(shades) < 4:
        parser.error(f"{path} has too few shades for a photograph")
    # A mark for "no data" lies further from all shades than they do from each other.
    for mark, shade in (shades[:2], shades[:-3:-1]):
        if abs(mark - shade) > shades[-2] - shades[1]:
            parser.error(f"{path} has missing data or hot pixels, of value {mark:g}")
    return grey


shipped = data.grass, data.gravel, data.chelsea, data.coffee, data.astronaut
images = [read_grey(path) for path in args.images] or [
    np.asarray(Image.fromarray(load()).convert("F")) for load in shipped
]
count = -(-50_000 // len(images))
patches = np.concatenate(
    [
        extract_patches_2d(
            image / image.std(dtype=float), (8, 8), max_patches=count, random_state=0
        )
        for image in images
    ]
).reshape(-1, 64)

# %%
# Remove each patch's brightness, whiten, and fit.

model = make_pipeline(
    DCRemover(), Whitener(), OvercompleteICA(n_components=200, random_state=0)
).fit(patches)
ica = model[-1]

overlaps = np.abs(ica.components_ @ ica.components_.T)
np.fill_diagonal(overlaps, 0)
nearest = overlaps.max(axis=1)
print(f"{len(patches)} patches, {ica.n_components_} filters")
print(f"weights α: {ica.weights_.min():.2f} to {ica.weights_.max():.2f}")
print(
    f"largest dot products: median {np.median(nearest):.2f}, most {nearest.max():.2f}"
)

# %%
# The filters are drawn in pixel space, and compared in the whitened space.

fig, (left, right) = plt.subplots(
    1, 2, figsize=(13, 4.8), width_ratios=[2.3, 1], layout="constrained"
)
plot_filters(model, ax=left)
left.set_title("Figure 3: the filters")
right.hist(nearest, bins=20)
right.set(
    title=f"Figure 4: overlaps reach {nearest.max():.2f}",
    xlabel="largest |dot product| with another filter",
    ylabel="number of filters",
)
if args.output:
    fig.savefig(args.output, dpi=110)
    print(f"saved {args.output}")
else:
    plt.show()
