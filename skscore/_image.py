"""Denoise pictures with nothing but those pictures."""

from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.callback import CallbackContext, CallbackSupportMixin
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted

from skscore._core.data.arrays import Floats, float_type, to_numpy, unmasked
from skscore._core.data.threads import cores
from skscore._core.image.denoiser import Denoiser
from skscore._core.image.filters import Spectrum, white_patches
from skscore._core.image.noise import estimate_noise, known_noise, noise_level
from skscore._core.image.patches import sample_patches
from skscore._framework.fitting import (
    Attributes,
    begin_task,
    end_task,
    fit_method,
    fit_task,
)
from skscore._framework.saving import public
from skscore._framework.validation import RandomState, check_number, make_generator
from skscore._overcomplete import OvercompleteICA

# Twice as many patches gain less than 0.01 dB. Large ones are fewer, to bound memory.
_N_PATCHES, _SAMPLE_SIZE = 40_000, 2**24
# The values in a patch, at which the sample is down to as many patches.
_MAX_PATCH_VALUES = 2**12
# The fit costs the cube of the directions, and the weaker ones gain little from it.
_MAX_DIRECTIONS = 96
# The filters need only point the right way, which they do long before J settles.
_TOL = 1.0


@public
class ImageDenoiser(TransformerMixin, CallbackSupportMixin, BaseEstimator):
    """Remove noise that is independent between pixels, with no clean pictures.

    `fit` learns filters from the noisy patches by score matching. `transform`
    keeps the large responses to them as a draft, and then filters together the
    patches that look alike in it, at three scales.

    Parameters
    ----------
    noise_std : float, default=None
        The deviation of the noise in each channel, in the picture's units. None
        estimates it, along with its correlation between channels.
    patch_size : int, default=8
        The side of a patch in pixels. A patch may hold 4096 values, so more
        than 64 channels need a smaller one.
    n_components : int, default=None
        The number of filters to learn. None takes two for each direction in
        which the patches vary more than noise does, up to 192.
    channel_axis : int, default=None
        The axis of a picture that holds its channels. None is for grey pictures.
    random_state : int, RandomState or Generator, default=None
        Seeds the choice of patches and the filters.

    Attributes
    ----------
    noise_std_ : float
        The level that was given or estimated; the root mean square over the
        channels that have any noise.
    ica_ : OvercompleteICA or None
        The model of the noisy patches, flattened from (rows, columns, channels).
        None if there is no noise to remove, or hardly a patch to learn from.
    n_channels_ : int
        The number of channels seen in `fit`.

    Examples
    --------
    >>> import numpy as np
    >>> from skscore import ImageDenoiser
    >>> clean = 100.0 * (np.hypot(*np.ogrid[-48:48, -48:48]) < 30)
    >>> noisy = np.random.default_rng(0).normal(clean, 20)
    >>> denoiser = ImageDenoiser(random_state=0).fit(noisy)
    >>> round(denoiser.noise_std_)
    20
    >>> bool(np.std(denoiser.transform(noisy) - clean) < 5)
    True
    """

    def __init__(
        self,
        noise_std: float | None = None,
        patch_size: int = 8,
        n_components: int | None = None,
        channel_axis: int | None = None,
        random_state: RandomState = None,
    ):
        self.noise_std = noise_std
        self.patch_size = patch_size
        self.n_components = n_components
        self.channel_axis = channel_axis
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @fit_method
    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Estimate the noise, and learn filters.

        Parameters
        ----------
        X : array-like, or list of them
            A noisy picture, or pictures of any sizes with the same noise.
        y : ignored
            Present for pipelines.

        Returns
        -------
        self
            The fitted denoiser.
        """
        self._check_parameters()
        with fit_task(self, X, y, max_subtasks=1) as context, cores.borrow():
            size, rng = self.patch_size, make_generator(self.random_state)
            pictures = self._pictures(X, size)
            n_channels = pictures[0].shape[2]
            n_values = n_channels * size**2
            if n_values > _MAX_PATCH_VALUES:
                raise ValueError(
                    f"A patch of {size}×{size} pixels in {n_channels} channels has "
                    f"more than {_MAX_PATCH_VALUES} values. Check channel_axis, or "
                    "lower patch_size."
                )
            count = min(_N_PATCHES, _SAMPLE_SIZE // n_values)
            patches = sample_patches(pictures, size, count, rng)
            if self.noise_std is None:
                noise = estimate_noise(pictures)
            else:
                noise = known_noise(patches, self.noise_std)

            ica, frame, thresholds = None, np.empty((0, 0)), np.empty(0)
            if noise.size:
                noise, patches = white_patches(patches, noise)
                spectrum = Spectrum.of(patches, size)
                ica, filters = self._learn(context, patches, spectrum, noise, rng)
                frame, thresholds = spectrum.frame(filters)
            self._denoiser: Attributes = {
                "noise": noise,
                "frame": frame,
                "thresholds": thresholds,
                "size": size,
            }
            self.ica_, self.n_channels_ = ica, n_channels
            self.noise_std_ = float(self.noise_std or noise_level(noise))
        return self

    def _learn(
        self,
        context: CallbackContext,
        patches: Floats,
        spectrum: Spectrum,
        noise: Floats,
        rng: np.random.Generator,
    ) -> tuple[OvercompleteICA | None, Floats]:
        """Fit ICA on the leading axes; also return its filters in their coordinates."""
        most = min(self.n_components or _MAX_DIRECTIONS, _MAX_DIRECTIONS)
        rank = min(spectrum.n_signal, most)
        if not rank:
            return None, np.empty((0, 0))
        axes = spectrum.axes[:rank]
        to_pixels = (axes.reshape(rank, *patches.shape[1:]).mT @ noise.T).reshape(
            rank, -1
        )
        ica = OvercompleteICA(
            self.n_components or 2 * rank,
            density="student_t",
            tol=_TOL,
            random_state=int(rng.integers(2**31)),
        )
        step = context.subcontext(task_name="filters")
        with step.propagate_callback_context(ica):
            begin_task(step, self)
            ica.fit(patches.reshape(len(patches), -1) @ axes.T @ to_pixels)
            end_task(step, self)
        # An expert's curvature at zero is in proportion to α scale².
        strengths = ica.scales_ * np.sqrt(ica.weights_)
        return ica, strengths[:, None] * ica.components_ @ to_pixels.T

    def transform(self, X: ArrayLike) -> Floats | list[Floats]:
        """Denoise pictures whose noise is like that in `fit`.

        Parameters
        ----------
        X : array-like, or list of them
            A noisy picture, or pictures of any sizes.

        Returns
        -------
        ndarray, or list of them
            The pictures in their own units and shapes, and not clipped; float32
            where they were, and otherwise float64.
        """
        denoiser, pictures = self._fitted(X)
        results = []
        for picture in pictures:
            shape = self._as_given(picture).shape
            results.append(np.empty(shape, float_type(picture)))
            denoiser.apply(picture, self._channels_last(results[-1]))
        return results if self._is_list(X) else results[0]

    def score(self, X: ArrayLike, y: Any = None) -> float:
        """Estimate the share of the noise's variance that `transform` removes.

        This is Stein's estimate, so it needs no clean picture. It measures the
        noise in `X` anew, which lets it compare values of `noise_std` too.

        Parameters
        ----------
        X : array-like, or list of them
            A noisy picture, or pictures of any sizes with the same noise.
        y : ignored
            Present for pipelines.

        Returns
        -------
        float
            The score: 0 for leaving `X` alone, and 1 for the clean picture.
        """
        denoiser, pictures = self._fitted(X)
        return denoiser.share_removed(pictures, estimate_noise(pictures))

    def _check_parameters(self) -> None:
        if self.noise_std is not None:
            check_number("noise_std", self.noise_std, Real, 0)
        check_number("patch_size", self.patch_size, Integral, 2)
        if self.n_components is not None:
            check_number("n_components", self.n_components, Integral, 1)
        if self.channel_axis is not None:
            check_number("channel_axis", self.channel_axis, Integral, -3, 2)

    def _fitted(self, X: ArrayLike) -> tuple[Denoiser, list[Floats]]:
        check_is_fitted(self)
        denoiser = Denoiser(**self._denoiser)
        return denoiser, self._pictures(X, denoiser.size, self.n_channels_)

    @property
    def _ndim(self) -> int:
        return 2 if self.channel_axis is None else 3

    def _is_list(self, X: Any) -> bool:
        """Tell a list of pictures from a picture that is written as nested lists."""
        return (
            isinstance(X, list | tuple) and len(X) > 0 and np.ndim(X[0]) >= self._ndim
        )

    def _channels_last(self, picture: Floats) -> Floats:
        if self.channel_axis is None:
            return picture[:, :, None]
        return np.moveaxis(picture, self.channel_axis, 2)

    def _as_given(self, picture: Floats) -> Floats:
        if self.channel_axis is None:
            return picture[:, :, 0]
        return np.moveaxis(picture, 2, self.channel_axis)

    def _pictures(self, X: Any, size: int, n_channels: int = 0) -> list[Floats]:
        """Check the pictures, and return views of them with their channels last."""
        pictures = []
        for given in X if self._is_list(X) else [X]:
            array = check_array(
                to_numpy(unmasked(given)),
                allow_nd=True,
                ensure_2d=False,
                input_name="X",
            )
            if array.ndim != self._ndim:
                raise ValueError(
                    f"With channel_axis={self.channel_axis} a picture has {self._ndim} "
                    f"axes; got shape {array.shape}. Set channel_axis to the axis of "
                    "the colours, or to None for grey, and pass a series as a list."
                )
            picture = self._channels_last(array)
            height, width, own = picture.shape
            n_channels = n_channels or own
            if own != n_channels or not own:
                raise ValueError(
                    f"A picture has {own} channels, not {n_channels or 'one'}."
                )
            if min(height, width) < size:
                raise ValueError(
                    f"A picture of {height}×{width} pixels is smaller than a patch of "
                    f"{size}×{size}. Check channel_axis, or lower patch_size."
                )
            pictures.append(picture)
        return pictures
