"""Measures of fit and of separation."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment
from sklearn.base import BaseEstimator, clone
from sklearn.utils import check_array
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted

from skscore._base import DensityModel
from skscore._core.data.arrays import Floats, is_dask, to_numpy
from skscore._core.data.chunks import sized
from skscore._core.linear.moments import reciprocal
from skscore._density import ScoreMatchingDensity
from skscore._framework import scoring
from skscore._framework.steps import steps_of
from skscore._framework.validation import RandomState, check_number, make_generator
from skscore._jacobians import through_linear_steps

__all__ = [
    "amari_distance",
    "component_stability",
    "log_likelihood",
    "log_partition",
    "score_matching_loss",
]

# Neighbouring rows of a recording are alike, so they are drawn in so many long blocks.
_N_BLOCKS = 20
# On so many rows, a correlation is known to two digits.
_COMPARED_ROWS = 20_000


class LogPartition(NamedTuple):
    """An estimate of a log normalising constant."""

    value: float
    standard_error: float


def _model_of(estimator: BaseEstimator) -> DensityModel | ScoreMatchingDensity:
    model = steps_of(estimator)[-1]
    if not isinstance(model, DensityModel | ScoreMatchingDensity):
        raise TypeError(
            "Expected a skscore density model, or a Pipeline that ends in one; got "
            f"{type(model).__name__}."
        )
    check_is_fitted(model)
    return model


def score_matching_loss(estimator: BaseEstimator, X: ArrayLike) -> float:
    """Return the score-matching loss J, equation (4) of the paper.

    J is the mean over rows of Σ_i ∂_i ψ_i + ½ ψ_i², where ψ is
    ``grad_log_density``. It scales with 1/unit², so compare models by their
    ``score`` instead.

    Parameters
    ----------
    estimator : estimator or Pipeline
        A fitted skscore model, or a pipeline that ends in one. J is then in the
        coordinates of the last step's input.
    X : array-like of shape (n_samples, n_features)
        The data.

    Returns
    -------
    float
        The loss; lower is better.

    Examples
    --------
    >>> from skscore import ScoreMatchingGaussian
    >>> from skscore.metrics import score_matching_loss
    >>> X = [[-1.0], [1.0]]
    >>> score_matching_loss(ScoreMatchingGaussian().fit(X), X)
    -0.5
    """
    model = _model_of(estimator)
    for step in steps_of(estimator)[:-1]:
        X = step.transform(X)
    return scoring.score_matching_loss(model, X)


def log_partition(
    estimator: BaseEstimator, random_state: RandomState = None
) -> LogPartition:
    """Estimate the constant that ``score_samples`` lacks.

    ``score_samples(X) - value`` is the normalised log-density, so that all models
    compare in nats. For :class:`~skscore.OvercompleteICA` this runs annealed
    importance sampling, which can take some seconds. The other models are
    normalised already, and give zero.

    Parameters
    ----------
    estimator : estimator or Pipeline
        A fitted skscore model, or a pipeline that ends in one.
    random_state : int, RandomState or Generator, default=None
        Seeds the chains.

    Returns
    -------
    value : float
        The log of the integral of ``exp(score_samples)``.
    standard_error : float
        Its standard error, with room for the chains' lag behind heavy tails. One
        above about 0.5 means that a few chains carry all the weight, and that
        `value` is probably too low.

    Examples
    --------
    >>> import numpy as np
    >>> from skscore import OvercompleteICA
    >>> from skscore.metrics import log_partition
    >>> X = np.random.default_rng(0).logistic(size=(2000, 2))
    >>> model = OvercompleteICA(random_state=0).fit(X)
    >>> value, standard_error = log_partition(model, random_state=0)
    >>> print(f"{model.score_samples(X).mean() - value:.1f} nats")
    -4.0 nats
    """
    model = _model_of(estimator)
    if not isinstance(model, DensityModel):
        raise TypeError(f"log_partition cannot sample a {type(model).__name__}.")
    return LogPartition(*model._log_partition(make_generator(random_state)))


def log_likelihood(estimator: BaseEstimator, X: ArrayLike, y: Any = None) -> float:
    """Return the mean log-density of the rows, in nats and in the units of `X`.

    Pass this function as ``scoring=``. Unlike ``score``, it compares pipelines
    whose linear steps differ. For :class:`~skscore.OvercompleteICA` it runs
    `log_partition`, with a fixed seed.

    Parameters
    ----------
    estimator : estimator or Pipeline
        A fitted skscore model, or a pipeline that ends in one. Earlier steps must
        be linear and lose nothing, as scalers and a full `Whitener` do. With a
        `DCRemover`, the density is that of the rows less their means.
    X : array-like of shape (n_samples, n_features)
        The data, best held out from the fit.
    y : ignored
        Present for scorers.

    Returns
    -------
    float
        The log-likelihood; higher is better.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.pipeline import make_pipeline
    >>> from skscore import ScoreMatchingGaussian, Whitener
    >>> from skscore.metrics import log_likelihood
    >>> X = np.random.default_rng(0).normal(0, 10, size=(1000, 2))
    >>> model = ScoreMatchingGaussian()
    >>> round(log_likelihood(model.fit(X), X), 2)
    -7.44
    >>> round(log_likelihood(make_pipeline(Whitener(), model).fit(X), X), 2)
    -7.44
    """
    model = _model_of(estimator)
    if not isinstance(model, DensityModel):
        raise TypeError(
            f"A {type(model).__name__} has no known normaliser; use its score."
        )
    X, gain = through_linear_steps(steps_of(estimator)[:-1], model, X)
    mean = float(to_numpy(model.score_samples(X)).mean(dtype=np.float64))
    return mean + gain - log_partition(model, random_state=0).value


def _standard_sources(estimator: Any, X: ArrayLike) -> Floats:
    """Return centred outputs of unit length, whose products are correlations."""
    sources = to_numpy(estimator.transform(X)).astype(np.float64)
    sources -= sources.mean(axis=0)
    return sources * reciprocal(np.linalg.norm(sources, axis=0))


def component_stability(
    estimator: BaseEstimator,
    X: ArrayLike,
    *,
    n_resamples: int = 10,
    random_state: RandomState = None,
    n_jobs: int | None = None,
) -> Floats:
    """Return for each component how well it would recur in more data, from 0 to 1.

    The rows are cut into 20 blocks, and the model is fitted anew, from another
    start, on random halves of them. Components are paired one to one, and each gets
    the mean absolute correlation of its source with theirs.

    Parameters
    ----------
    estimator : estimator or Pipeline
        A fitted ICA, or a pipeline that ends in one. It is not changed.
    X : array-like of shape (n_samples, n_features)
        The data that it was fitted on, in the order of recording.
    n_resamples : int, default=10
        How many times to refit.
    random_state : int, RandomState or Generator, default=None
        Seeds the choice of blocks, and the starts.
    n_jobs : int, default=None
        How many refits to run at once.

    Returns
    -------
    ndarray of shape (n_components,)
        Above 0.9, these rows settle a component. Noise gets more the fewer dimensions
        it has to turn in: about 0.5 in twenty, 0.8 in five, and over 0.9 in two.

    Examples
    --------
    >>> import numpy as np
    >>> from skscore import ScoreMatchingICA
    >>> from skscore.metrics import component_stability
    >>> rng = np.random.default_rng(0)
    >>> X = np.c_[10 * rng.laplace(size=3000), rng.normal(size=(3000, 5))]
    >>> ica = ScoreMatchingICA(random_state=0).fit(X)
    >>> component_stability(ica, X, random_state=0) > 0.9
    array([ True, False, False, False, False, False])
    """
    if not isinstance(estimator, BaseEstimator):
        raise TypeError(
            f"Expected a fitted estimator; got {type(estimator).__name__}. For a "
            "recording, fit a ScoreMatchingICA, and export it with to_mne_ica."
        )
    check_is_fitted(estimator)
    check_number("n_resamples", n_resamples, Integral, 1)
    rng = make_generator(random_state)
    X = sized(X) if is_dask(X) else X
    # A frame stays one, as the estimator may know its columns by name.
    table: Any = getattr(X, "iloc", X) if hasattr(X, "shape") else np.asarray(X)
    blocks = np.array_split(np.arange(np.shape(X)[0]), _N_BLOCKS)
    seeded = [name for name in estimator.get_params() if name.endswith("random_state")]
    starts = {name: None for name in estimator.get_params() if name.endswith("w_init")}

    def likeness(seed: int) -> Floats:
        # Half of the blocks vary as much as a bootstrap does, and repeat no row.
        chosen = np.random.default_rng(seed).permutation(_N_BLOCKS)[: _N_BLOCKS // 2]
        rows = np.concatenate([blocks[index] for index in np.sort(chosen)])
        refit = clone(estimator).set_params(**dict.fromkeys(seeded, seed), **starts)
        refit.fit(table[rows])
        # On all rows, a burst that the refit never saw would make any source agree.
        compared = table[rows[:: 1 + len(rows) // _COMPARED_ROWS]]
        first, second = (_standard_sources(m, compared) for m in (estimator, refit))
        correlations = np.abs(first.T @ second)
        own, partners = linear_sum_assignment(correlations, maximize=True)
        return np.bincount(own, correlations[own, partners], len(correlations))

    seeds = rng.integers(2**31, size=n_resamples).tolist()
    found = Parallel(n_jobs)(delayed(likeness)(seed) for seed in seeds)
    return np.minimum(np.mean(found, axis=0), 1)


def amari_distance(unmixing: ArrayLike, mixing: ArrayLike) -> float:
    """Return how far ``unmixing @ mixing`` is from a scaled permutation.

    Each row and column of the absolute product is divided by its largest
    entry. The result is the mean of all the other entries, so it runs from 0,
    for perfect separation in any order and scale, to 1.

    Parameters
    ----------
    unmixing : array-like of shape (n_components, n_features)
        The estimate, such as ``components_``.
    mixing : array-like of shape (n_features, n_components)
        The true mixing matrix.

    Returns
    -------
    float
        The distance.

    Examples
    --------
    >>> from skscore.metrics import amari_distance
    >>> amari_distance([[0, 2], [-1, 0]], [[1, 0], [0, 1]])
    0.0
    """
    left = check_array(to_numpy(unmixing), dtype=np.float64, input_name="unmixing")
    right = check_array(to_numpy(mixing), dtype=np.float64, input_name="mixing")
    if left.shape != right.T.shape:
        raise ValueError(
            "unmixing must have shape (n_components, n_features) and mixing the "
            f"reverse; got {left.shape} and {right.shape}."
        )
    product = np.abs(left @ right)
    if not (product.any(axis=0).all() and product.any(axis=1).all()):
        raise ValueError("unmixing @ mixing has a row or a column of zeros.")
    size = len(product)
    excess = sum(np.sum(product.sum(axis) / product.max(axis) - 1) for axis in (0, 1))
    return float(excess / (2 * size * max(size - 1, 1)))
