"""Score matching for unnormalised models, as scikit-learn estimators."""

from skscore import densities, domains, metrics
from skscore._density import ScoreMatchingDensity
from skscore._gaussian import ScoreMatchingGaussian
from skscore._gaussian_cv import ScoreMatchingGaussianCV
from skscore._ica import ScoreMatchingICA
from skscore._image import ImageDenoiser
from skscore._overcomplete import OvercompleteICA
from skscore._preprocessing import DCRemover, Whitener

__version__ = "0.2.0"

__all__ = [
    "DCRemover",
    "ImageDenoiser",
    "OvercompleteICA",
    "ScoreMatchingDensity",
    "ScoreMatchingGaussian",
    "ScoreMatchingGaussianCV",
    "ScoreMatchingICA",
    "Whitener",
    "densities",
    "domains",
    "metrics",
]
