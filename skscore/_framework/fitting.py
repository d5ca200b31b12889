"""What surrounds every fit: callbacks, progress, and leaving no half-fitted model."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, wraps
from itertools import islice
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.callback import CallbackContext, with_callbacks
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from skscore._core.optimize.solvers import Point, Progress
from skscore._framework.devices import Arguments, Result, device_marker, move_state
from skscore._framework.validation import check_number, warn

Attributes = dict[str, Any]


def fit_method(method: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Tear down callbacks, put the result on X's device, and undo a failed fit."""
    managed = with_callbacks(method)

    @wraps(method)
    def fit(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        estimator, X = args[0], args[1] if len(args) > 1 else kwargs.get("X")
        state = vars(estimator)
        before = dict(state)
        try:
            marker = device_marker(X)
            move_state(estimator, None)
            result = managed(*args, **kwargs)
            move_state(estimator, marker)
            return result
        except BaseException:
            state.clear()
            state.update(before)
            raise

    return fit


def store(estimator: Any, attributes: Attributes) -> None:
    """Set the fitted attributes."""
    vars(estimator).update(attributes)


@contextmanager
def fit_task(
    estimator: Any, X: ArrayLike, y: Any, max_subtasks: int | None = 0
) -> Iterator[CallbackContext]:
    """Tell the callbacks when a fit begins and ends."""
    context = estimator._init_callback_context(max_subtasks=max_subtasks)
    context.call_on_fit_task_begin(estimator=estimator, X=X, y=y)
    yield context
    context.call_on_fit_task_end(
        estimator=estimator, X=X, y=y, reconstruction_attributes={}
    )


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
        step.call_on_fit_task_begin(estimator=estimator, X=X, y=y)
        stop = step.call_on_fit_task_end(
            estimator=estimator,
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
    warn(f"{name} did not converge {advice}", ConvergenceWarning)
    return fitted(progress)
