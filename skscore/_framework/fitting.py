"""What surrounds every fit: callbacks, progress, and leaving no half-fitted model."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial, wraps
from inspect import signature
from itertools import islice
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.callback import CallbackContext, with_callbacks
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import MetadataRouter, process_routing

from skscore._core.optimize.solvers import Point, Progress
from skscore._framework.devices import (
    Arguments,
    Result,
    device_marker,
    full_precision,
    move_state,
)
from skscore._framework.validation import check_number, warn

Attributes = dict[str, Any]

# What the running fit hands to each hook of its callbacks.
_metadata: ContextVar[dict[str, Any]] = ContextVar("metadata")


def _callback_metadata(
    estimator: Any, method: str, weight: Any, extra: dict[str, Any]
) -> dict[str, Any]:
    """Return the metadata for each hook, and empty `extra` if it is routed there."""
    given = {} if weight is None else {"sample_weight": weight}
    routes = get_config()["enable_metadata_routing"]
    # Callbacks take part in routing from scikit-learn 1.10 on.
    if routes and isinstance(estimator.get_metadata_routing(), MetadataRouter):
        routed = process_routing(estimator, method, **given, **extra).callback
        extra.clear()
        return {hook: routed[f"on_fit_task_{hook}"] for hook in ("begin", "end")}
    return {"begin": given, "end": given}


def fit_method(method: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Serve the callbacks, put the result on X's device, and undo a failed fit."""
    managed, names = with_callbacks(method), list(signature(method).parameters)
    caller = method.__name__.removesuffix("_transform")

    @wraps(method)
    def fit(*args: Any, **kwargs: Any) -> Result:
        given = dict(zip(names, args, strict=False)) | kwargs
        estimator, state = args[0], vars(args[0])
        extra = {name: kwargs.pop(name) for name in given if name not in names}
        before = dict(state)
        weight = given.get("sample_weight")
        token = _metadata.set(_callback_metadata(estimator, caller, weight, extra))
        try:
            marker = device_marker(given.get("X"))
            move_state(estimator, None)
            with full_precision(marker):
                result = managed(*args, **kwargs, **extra)
            move_state(estimator, marker)
            return result
        except BaseException:
            state.clear()
            state.update(before)
            raise
        finally:
            _metadata.reset(token)

    return fit


def begin_task(context: CallbackContext, estimator: Any, **data: Any) -> None:
    """Tell the callbacks that a task of the running fit begins."""
    metadata = _metadata.get()["begin"]
    context.call_on_fit_task_begin(estimator=estimator, metadata=metadata, **data)


def end_task(context: CallbackContext, estimator: Any, **data: Any) -> bool:
    """Tell the callbacks that a task ends; return whether one asks to stop."""
    metadata = _metadata.get()["end"]
    return context.call_on_fit_task_end(estimator=estimator, metadata=metadata, **data)


def store(estimator: Any, attributes: Attributes) -> None:
    """Set the fitted attributes."""
    vars(estimator).update(attributes)


@contextmanager
def fit_task(
    estimator: Any, X: ArrayLike, y: Any, max_subtasks: int | None = 0
) -> Iterator[CallbackContext]:
    """Tell the callbacks when a fit begins and ends."""
    context = estimator._init_callback_context(max_subtasks=max_subtasks)
    begin_task(context, estimator, X=X, y=y)
    yield context
    end_task(context, estimator, X=X, y=y, reconstruction_attributes={})


def transformer_tags(tags: Tags) -> Tags:
    """Declare a transformer that keeps float32, and works on any device."""
    tags.transformer_tags.preserves_dtype = ["float64", "float32"]
    tags.array_api_support = True
    return tags


def check_iteration_parameters(estimator: Any) -> None:
    """Check the parameters that all iterative estimators have."""
    check_number("max_iter", estimator.max_iter, Integral, 1)
    check_number("verbose", estimator.verbose, Integral, 0)
    if estimator.tol is not None:
        check_number("tol", estimator.tol, Real, 0)


def run_solver(
    estimator: Any,
    context: CallbackContext,
    solver: Iterator[Progress[Point]],
    attributes: Callable[[Point], Attributes],
    X: ArrayLike,
    y: Any,
) -> Attributes:
    """Iterate until convergence, `max_iter` or a callback's request to stop.

    Return the fitted attributes, which `attributes` makes from an iterate.
    """
    name = type(estimator).__name__
    losses: list[float] = []

    def fitted(progress: Progress[Point]) -> Attributes:
        return {
            "n_iter_": len(losses),
            "converged_": bool(progress.converged),
            "loss_curve_": np.array(losses),
        } | attributes(progress.point)

    for progress in islice(solver, estimator.max_iter):
        losses.append(progress.loss)
        if estimator.verbose:
            norm = progress.gradient_norm
            tail = f", gradient {norm:.2e}" if np.isfinite(norm) else ""
            print(f"[{name}] iteration {len(losses)}: loss {progress.loss:.6f}{tail}")
        step = context.subcontext(task_name="iteration")
        begin_task(step, estimator, X=X, y=y)
        stop = end_task(
            step,
            estimator,
            X=X,
            y=y,
            reconstruction_attributes=partial(fitted, progress),
        )
        if stop or progress.converged:
            return fitted(progress)

    if len(losses) == estimator.max_iter:
        advice = f"in max_iter={estimator.max_iter} iterations. Raise max_iter or tol."
    else:
        advice = (
            "because no step lowers the loss any further. Raise tol above "
            f"{progress.gradient_norm:.0e}."
        )
    if not getattr(estimator, "whiten", True):
        advice += " With whiten=False, X should be well conditioned and of order 1."
    if hasattr(estimator, "init_params"):
        advice += " But first check that init_params is on the scale of X."
    warn(f"{name} did not converge {advice}", ConvergenceWarning)
    return fitted(progress)
